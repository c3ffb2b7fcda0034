"""An answer is given again only while nothing that it rests on has changed."""

import json
import threading

import pytest

from profsync.bucket.tokens import Token
from profsync.reads.flame import FlameRead
from profsync.reads.read import Read
from profsync.reads.top import TopRead
from profsync.server import reading
from profsync.server.limits import Limits
from tests.support.uploads import uploads

REPO = Token(id="0", kind="repo", account="default", repo="acme/api")


@pytest.fixture
def shop(memory, monkeypatch):
    monkeypatch.setattr(reading, "_bucket", lambda _: memory.bucket)
    shop = memory.connect(uploads(2) + uploads(3, "w", target="web"))
    shop.sync()
    memory.run("scope", "add", shop.name, "api", "--target", "api")
    memory.run("repo", "assign", REPO.repo, shop.name, "api")
    shop.computed = 0

    class Count(Read):
        def run(self, query):
            shop.computed += 1
            return len(list(query.rows()))

        answer = run

    shop.read = lambda token=REPO, **asked: reading.read(
        None, Limits(), token, reading.Asked(Count, asked)
    )
    return shop


def test_the_same_question_is_computed_once_and_for_its_own_reach_alone(shop):
    account = Token(id="1", kind="account", account="default")

    assert [shop.read(token).value for token in (account, REPO, account, REPO)] == [5, 2, 5, 2]
    assert shop.computed == 2
    assert shop.read(latest=1).value == 1


def test_a_sync_or_an_edit_shows_at_once(memory, shop):
    first = shop.read()
    memory.let_time_pass(seconds=5)
    shop.sync()
    assert (shop.read().synced_at > first.synced_at, shop.computed) == (True, 1)

    shop.project.add(uploads(1, "new"))
    shop.sync()
    assert shop.read().value == 3
    memory.run("repo", "unassign", REPO.repo)
    assert shop.read().value == 0


def test_a_remote_archive_is_answered_from_the_same_cache(memory, shop):
    asked = reading.Asked(TopRead, {"no_index": True}, reading.Form.REMOTE_ARCHIVE)
    first = reading.read(None, Limits(), REPO, asked)
    memory.store.requests.clear()

    assert reading.read(None, Limits(), REPO, asked) == first
    assert not [each for each in memory.store.requests if "/profiles/" in each]


def test_zooms_share_one_sum_until_an_edit_and_for_one_reach_alone(memory, shop, monkeypatch):
    sums, run = [], FlameRead.run
    monkeypatch.setattr(FlameRead, "run", lambda *each: sums.append(1) or run(*each))

    def profiles(token=REPO, **detail):
        answer = reading.read(None, Limits(), token, reading.Asked(FlameRead, detail))
        return json.loads(bytes(answer.value.fields["flame"]))["profiles"], len(sums)

    assert [profiles(zoom=zoom) for zoom in (None, 1)] == [(2, 1), (2, 1)]
    assert profiles(zoom=2, latest=1) == (1, 2)
    assert profiles(Token(id="1", kind="account", account="default"), zoom=2) == (5, 3)
    assert profiles(zoom=3) == (2, 4)
    memory.run("scope", "add", shop.name, "web", "--target", "web")
    memory.run("repo", "assign", REPO.repo, shop.name, "web")
    assert profiles(zoom=4) == (5, 5)


def test_a_reader_who_comes_again_has_the_catalog_listed_while_its_reach_is_looked_up(memory, shop):
    shop.read()
    is_listed, waits = threading.Event(), []
    with (
        memory.store.before("LIST .*/catalog/", is_listed.set),
        memory.store.before("LIST connections/", lambda: waits.append(is_listed.wait(30))),
    ):
        assert shop.read(latest=1).value == 1

    assert waits == [True]


@pytest.mark.parametrize("read", [TopRead, FlameRead])
def test_a_first_listing_that_missed_a_file_is_not_believed(memory, shop, read):
    """As when a compaction's output is written behind the listing, and its input then deleted."""
    held, folder = memory.store.held, f"data/{shop.name}/catalog/"
    missed = {key: held.pop(key) for key in list(held) if key.startswith(folder)}

    with memory.store.before("LIST .*/catalog/", lambda: held.update(missed), after=1):
        value = reading.read(None, Limits(), REPO, reading.Asked(read, {})).value

    about = value.beside if read is TopRead else json.loads(bytes(value.fields["flame"]))
    assert about["profiles"] == 2

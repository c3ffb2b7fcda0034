"""Which files a read opens, and what it says about that."""

import re
from pathlib import Path

import duckdb
import pytest

from profsync import Archive
from profsync.analysis.flame import differential_drawing
from profsync.errors import UsageError
from profsync.profiles.times import day_of, format_timestamp
from tests.support.notes import Notes
from tests.support.samples import ROOT
from tests.support.stacks import profile_of
from tests.support.uploads import DAY, HOUR, NOW, real_cpu_profile, upload

CASES = ROOT / "tests/data/cases"
MIDNIGHT = NOW - NOW % DAY


def daily(days, data, **fields):
    """Two zones a day, until yesterday."""
    return [
        upload(
            f"d{day}{zone}",
            start_nanos=MIDNIGHT - day * DAY + hour * HOUR,
            data=data,
            deployment_labels={"zone": zone, "instance": f"{zone}-1"},
            **fields,
        )
        for day in range(1, days + 1)
        for hour, zone in ((3, "a"), (15, "b"))
    ]


def indexed(memory, uploads, notes=None):
    shop = memory.connect(uploads, page_size=200)
    shop.sync()
    memory.drain()
    return shop, Archive("never-made", notes).connection(shop.name)


def opened(memory, read):
    memory.store.requests.clear()
    read()
    kinds = r"GET .*/(catalog|packs|lines|sums|listings|manifests|profiles)/"
    return {found[1] for each in memory.store.requests if (found := re.match(kinds, each))}


def test_whole_days_come_from_sums_and_a_repeated_question_from_memory(memory):
    _, selection = indexed(memory, daily(4, profile_of({"main;work": 5})))
    closed = selection.select(until=format_timestamp(MIDNIGHT - DAY), labels="zone=a")

    assert opened(memory, closed.top) == {"manifests", "sums"}
    assert opened(memory, closed.top) == set()
    assert opened(memory, lambda: closed.top(by="own")) == set()
    assert opened(memory, lambda: closed.top(by="line")) == {"catalog", "lines"}
    assert opened(memory, lambda: closed.top(focus="work")) == {"catalog", "packs"}
    assert opened(memory, closed.select(no_index=True).top) == {"catalog", "profiles"}


def test_a_long_summary_opens_no_catalog_file_of_a_finished_day(memory):
    _, selection = indexed(memory, daily(25, profile_of({"main;work": 5})))
    closed = selection.select(until=format_timestamp(MIDNIGHT - DAY - HOUR), labels="instance=a-1")

    assert opened(memory, closed.summary) == {"manifests", "listings"}
    assert opened(memory, closed.select(no_index=True).summary) == {"catalog"}
    assert opened(memory, closed.select(since="3d").summary) == {"catalog"}
    assert closed.summary() == closed.select(no_index=True).summary()
    assert [(each.profiles, each.gaps) for each in closed.summary()] == [(24, [])]


def test_a_sample_of_a_long_range_opens_the_catalog_only_for_the_days_it_picks(memory):
    data = profile_of({"main;work": 5})
    undated = [upload(f"u{n}", overrides={"startTime": None}, data=data) for n in range(20)]
    unreadable = upload("bad", start_nanos=MIDNIGHT - 9 * DAY, data=b"not a profile")
    _, selection = indexed(memory, [*daily(40, data), *undated, unreadable])

    def rows(**options):
        return list(selection.select(sample=5, **options).query.rows())

    memory.store.requests.clear()
    picked = rows()
    requests = [each for each in memory.store.requests if re.match("GET .*/catalog/", each)]

    assert len(requests) < 20
    assert picked == rows(no_index=True)
    assert [each.start_nanos is None for each in picked] == [True, *[False] * 4]


def test_what_needs_blobs_says_how_many(memory):
    notes = Notes()
    _, selection = indexed(memory, daily(2, real_cpu_profile()), notes)

    selection.top(by="label:zone")
    selection.top(by="line")
    assert notes.text == ""
    selection.select(latest=3).top(by="label:route")
    selection.select(latest=2).merge()
    assert re.findall(r"blobs: reading (\d)", notes.text) == ["3", "2"]


def test_a_long_flame_graph_joins_its_smallest_calls_and_says_so(memory, monkeypatch):
    monkeypatch.setattr("profsync.query.index_plan._MOST_DAYS_OF_AN_EXACT_TREE", 2)
    notes, stacks = Notes(), {"main;work": 50_000, "main;work;rare;rarer": 1, "main;odd": 6}
    _, selection = indexed(memory, daily(4, profile_of(stacks)), notes)
    closed = selection.select(until=format_timestamp(MIDNIGHT - DAY))

    joined, exact = closed.flame(every="1d"), closed.select(no_index=True).flame(every="1d")

    assert list(joined.folded()) == [
        "main;odd 36\n",
        "main;work 300000\n",
        "main;work;(smaller calls) 6\n",
    ]
    assert (joined.top, joined.history) == (exact.top, exact.history)
    lines = [
        {data["names"][line.pop("name")]: line for line in data["history"]["lines"]}
        for data in (joined.as_json(), exact.as_json())
    ]
    assert lines[0] == lines[1]
    assert "rarer" in lines[0]
    assert notes.text.count("(smaller calls)") == 1
    assert "rarer" in "".join(closed.select(since="3d").flame().folded())


class _AtMostFive(Notes):
    def check(self, profiles, doing):
        if profiles > 5:
            raise UsageError("too_much_work", f"It takes {profiles}.", "Narrow it.")


def test_a_flame_graph_past_a_limit_comes_from_sums(memory):
    notes = _AtMostFive()
    _, selection = indexed(memory, daily(4, profile_of({"main;work": 5})), notes)

    assert list(selection.flame().folded()) == ["main;work 40\n"]
    assert "(smaller calls)" in notes.text


@pytest.mark.parametrize("read", ["merge", "top"])
def test_a_read_past_a_limit_is_refused_before_all_its_rows_are_read(memory, read):
    _, selection = indexed(memory, daily(8, profile_of({"main": 1})), _AtMostFive())

    with pytest.raises(UsageError, match="It takes 6"):
        getattr(selection.select(sample=16), read)()


def test_a_comparison_names_its_service_and_what_narrows_both_sides(memory):
    _, selection = indexed(memory, daily(2, profile_of({"main": 1}), target="api"))

    comparison = selection.select(since="2020-01-02").diff("zone=a", "zone=b", hide="gc")

    drawn = differential_drawing(comparison).whole()
    assert drawn["title"] == "api: zone=a → zone=b"
    assert drawn["filters"] == (("Since", "2020-01-02T00:00:00Z"), ("Hide frames", "gc"))


@pytest.mark.parametrize(
    "case", sorted(path.name for path in CASES.iterdir() if path.name != "mixed-folder")
)
def test_awkward_profiles_get_the_same_answer_or_refusal(memory, case):
    files = sorted((CASES / case).rglob("*.pb*")) or [CASES / case]
    uploads = [
        upload(f"p{n}-{day}", age=day * DAY + n, data=Path.read_bytes(file))
        for n, file in enumerate(files[:4])
        for day in (1, 2)
    ]
    shop, _ = indexed(memory, uploads)
    words = ("top", "--connection", shop.name, "--json")

    assert memory.run(*words, expect=None) == memory.run(*words, "--no-index", expect=None)
    assert shop.status()["unindexed"] == 0


def test_the_documented_query_gives_a_functions_cost_by_day(memory, tmp_path):
    shop, selection = indexed(memory, daily(3, real_cpu_profile(), target="checkout"))
    for key in memory.objects(f"data/{shop.name}/"):
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_bytes(memory.read(key))
    page = (ROOT / "docs/reference/bucket-format.md").read_text()
    sql = re.search(r"```sql\n(with packs .*?)```", page, re.DOTALL)[1]

    found = duckdb.sql(sql.replace("profsync-data/data/demo-shop", f"{tmp_path}/data/{shop.name}"))

    history = selection.select(no_index=True).history("1d", limit=1_000, cumulative=True)
    assert found.fetchall() == [
        (day_of(period.start_nanos), cost.flat, cost.cum)
        for period in history.periods
        for cost in period.costs
        if cost.function == "runtime.mallocgc"
    ]
    assert len(found) == 3

import os
import subprocess
import sys

import pytest

from profsync.blame.git import Repo
from profsync.errors import UsageError
from tests.support.checkouts import CASES, Checkout

LEDGER = "--base", CASES / "ledger/v1.1.0", "--head", CASES / "ledger/v1.2.0"


@pytest.mark.parametrize(
    ("version", "tag"),
    [
        ("1.4.0", "v1.4.0"),
        ("v1.5.0", "1.5.0"),
        ("cart-1-4-0", "v1.4.0"),
        ("1.4.0+build.7", "v1.4.0"),
        ("2.0.0", "services/cart/v2.0.0"),
        ("3.0.0", "release-3.0.0"),
        ("{hash}", "1.5.0"),
        ("1.4.0-1-g{hash}", "1.5.0"),
        ("20270102-{hash}-amd64", "1.5.0"),
        ("1.4.0-rc1", None),
        ("4.0.0", None),  # only another service has it
        ("main", None),
        ("--output=written", None),
        ("v1.4.0^", None),
    ],
)
def test_a_version_names_its_commit(repo, version, tag):
    tags = "v1.4.0 1.5.0 v2.0.0 services/cart/v2.0.0 search@2.0.0 release-3.0.0 search/v4.0.0"
    commits = {}
    for name in tags.split():
        commits[name] = repo.commit(name)
        repo.git("tag", name)

    found = Repo(repo.folder).commit_of_version(version.format(hash=commits["1.5.0"][:9]), "cart")

    assert found == commits.get(tag)


@pytest.mark.parametrize("ref", ["--output=written", "-h", "--all", "^main", ""])
def test_a_ref_is_never_an_option(repo, ref):
    repo.commit()
    with pytest.raises(UsageError, match="has no commit"):
        Repo(repo.folder).commit_of(ref)


def test_a_shallow_clone_is_told_what_to_fetch(ledger, tmp_path):
    shallow = Checkout(tmp_path / "shallow", f"file://{ledger.folder}", "--depth=1")
    assert "git fetch --unshallow --tags" in shallow.run("blame", *LEDGER, expect=2).err

    # With both tags, the commits between them are still missing.
    shallow.git("fetch", "-q", "--depth=1", "origin", "tag", "v1.1.0", "tag", "v1.2.0")
    assert "[shallow_clone]" in shallow.run("blame", *LEDGER, expect=2).err

    shallow.git("fetch", "-q", "--unshallow", "--tags")
    assert "points to d83bf82" in shallow.run("blame", *LEDGER).out


def test_a_partial_clone_keeps_nothing_of_what_is_fetched(ledger, tmp_path):
    ledger.git("config", "uploadpack.allowFilter", "true")
    partial = Checkout(tmp_path / "partial", f"file://{ledger.folder}", "--filter=blob:none")
    before = partial.fingerprint()

    assert "points to d83bf82" in partial.run("blame", *LEDGER).out
    assert "[no_profile]" in partial.run("gate", "--base-ref", "v1.0.0", "--", "true", expect=3).err
    assert partial.fingerprint() == before


@pytest.mark.slow
def test_what_was_fetched_is_removed_by_a_command_that_leaves_a_request_behind(ledger, tmp_path):
    ledger.git("config", "uploadpack.allowFilter", "true")
    partial = Checkout(tmp_path / "partial", f"file://{ledger.folder}", "--filter=blob:none")
    (temporary := tmp_path / "temporary").mkdir()
    program = (
        "import threading, profsync.cli, storage.base\n"
        "storage.base.in_the_background(threading.Event().wait)\n"
        "profsync.cli.main()"
    )

    subprocess.run(
        [sys.executable, "-c", program, "blame", *LEDGER, "--git", partial.folder],
        env=os.environ | {"TMPDIR": str(temporary)},
        check=True,
        timeout=120,
    )

    assert list(temporary.iterdir()) == []


def test_a_folder_that_is_no_checkout_is_refused(repo, tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        assert "[no_checkout]" in repo.run("blame", *LEDGER, "--git", folder, expect=2).err


def test_the_log_survives_odd_names_and_empty_subjects(repo):
    base = repo.commit()
    repo.write({":a b\n.py": "x = 1\n"})
    repo.git("add", "-A")
    repo.git("commit", "-q", "--allow-empty-message", "-m", "")
    head = repo.commit(":100644 not a file")

    first, second = Repo(repo.folder).commits(base, head)

    assert (first.subject, [each.path for each in first.changes]) == ("", [":a b\n.py"])
    assert (second.subject, second.changes) == (":100644 not a file", [])

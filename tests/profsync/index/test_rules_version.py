"""Files that were built under other rules must never be read."""

import hashlib

from profsync.analysis.batch import Frame
from profsync.analysis.frames import frames_of
from profsync.analysis.functions.table import FrameTable
from profsync.analysis.view import View
from profsync.index.records import RULES_VERSION, STACKS_VERSION
from profsync.profiles import pprof
from tests.support.indexed import Indexed
from tests.support.random_reads import FRAMES
from tests.support.samples import OWN_CORPUS


def _stacks():
    for path in sorted(OWN_CORPUS.glob("*.pb.gz")):
        yield frames_of(pprof.decode(path.read_bytes()), with_lines=True)


def test_the_version_is_raised_when_stacks_come_out_differently():
    digest = hashlib.sha256()
    for frames, stacks in _stacks():
        named = [frames[row][:4] for row in stacks.items.tolist()]
        digest.update(repr((named, stacks.bounds.tolist())).encode())

    advice = "Raise STACKS_VERSION, and then put both new values here."
    assert (STACKS_VERSION, digest.hexdigest()[:12]) == (1, "1cdda73b23db"), advice


def test_the_version_is_raised_when_functions_or_own_code_come_out_differently():
    frames = [frame for frames, _ in _stacks() for frame in frames]
    frames += [Frame(*each) for each in FRAMES]
    table = FrameTable(View(by="own"), with_origins=True)
    rows = table.rows_of(frames)
    functions = [column[rows].tolist() for column in table.columns]

    digest = hashlib.sha256(repr(functions).encode())
    advice = "Raise RULES_VERSION, and then put both new values here."
    assert (RULES_VERSION, digest.hexdigest()[:12]) == (3, "22cd2deda12f"), advice


def test_packs_go_on_answering_when_functions_change_and_are_summed_again(memory, monkeypatch):
    indexed = Indexed(memory, seed=3, profiles=12, days=3)
    packs, sums = indexed.files("/packs/"), set(indexed.files("/sums/"))
    monkeypatch.setattr("profsync.index.records.RULES_VERSION", RULES_VERSION + 1)

    memory.store.requests.clear()
    memory.run("top", "--connection", indexed.name, "--type", "cpu")
    assert not any("/sums/" in each or "/overviews/" in each for each in memory.store.requests)
    indexed.build()

    assert not any("/profiles/" in each for each in memory.store.requests)
    indexed.assert_whole()
    assert indexed.files("/packs/") == packs
    assert sums
    assert not sums & set(indexed.files())


def test_an_index_of_another_version_is_passed_over_and_replaced(memory, monkeypatch):
    indexed = Indexed(memory, seed=3, profiles=12, days=3)
    old = set(indexed.files())
    monkeypatch.setattr("profsync.index.records.STACKS_VERSION", STACKS_VERSION + 1)

    memory.store.requests.clear()
    memory.run("top", "--connection", indexed.name, "--type", "cpu")
    assert any("/profiles/" in each for each in memory.store.requests)
    assert indexed.shop.status()["unindexed"] == indexed.shop.status()["profiles"]

    indexed.build()
    indexed.assert_whole()
    assert not old & set(indexed.files())

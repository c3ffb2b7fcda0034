"""The call tree, against a count of each stack."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from profsync.analysis import distinct_stacks
from profsync.analysis.stacks import Stacks
from profsync.analysis.tree import TreeBuilder
from profsync.profiles.pprof.ragged import Ragged


@pytest.mark.parametrize(
    ("count", "names"), [(0, 1), (50, 1), (3_000, 5), (9_000, 2**16), (90_000, 2**31 - 1)]
)
def test_each_path_is_one_node_and_holds_its_stacks_values(count, names):
    random, builder = np.random.default_rng(count), TreeBuilder()
    lengths, values = random.integers(1, 5, (2, count))
    stacks = Ragged.from_lengths(random.integers(0, names, lengths.sum(), np.int32), lengths)
    expected = Counter()
    for end, length, value in zip(stacks.bounds[1:], lengths, values, strict=True):
        expected[tuple(stacks.items[end - length : end][::-1].tolist())] += value

    narrow = np.flatnonzero(np.maximum.reduceat(stacks.items, stacks.bounds[:-1]) < 2**15)
    builder.add(Stacks(stacks[narrow], values[narrow], 0))  # before the names outgrow 16 bits
    builder.add(Stacks(stacks, values, 0))
    builder.add(Stacks(stacks[narrow], -values[narrow], 0))
    tree = builder.build()

    paths = [()]
    for parent, name in zip(tree.parent[1:].tolist(), tree.name[1:].tolist(), strict=True):
        paths.append((*paths[parent], name))
    assert paths == sorted(set(paths), key=lambda path: (len(path), path))
    sampled = zip(tree.sampled.tolist(), tree.values[:, 0].tolist(), strict=True)
    assert {paths[node]: value for node, value in sampled} == expected
    assert tree.total[0, 0] == values.sum()


def test_stacks_with_one_hash_stay_apart(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(distinct_stacks, "_random_weights", lambda count: np.zeros(count, np.uint64))
        distinct, bounds = distinct_stacks.DistinctStacks(), np.array([0, 2, 4])
        assert distinct.numbers_of(Ragged(np.array([1, 2, 1, 2]), bounds)).tolist() == [0, 0]

    assert distinct.numbers_of(Ragged(np.array([7, 7, 2, 1]), bounds)).tolist() == [1, 2]
    assert distinct.stacks.items.tolist() == [1, 2, 7, 7, 2, 1]


def test_stacks_of_any_depth_are_numbered_as_they_first_come():
    random, distinct, numbers = np.random.default_rng(1), distinct_stacks.DistinctStacks(), {}
    for count in (1, 0, 40, 3_000, 5, 20_000):
        lengths = random.choice([1, 7, 8, 9, 15, 16, 17, 32, 33, 70], count)
        stacks = Ragged.from_lengths((random.random(lengths.sum()) < 0.03) * 2**14, lengths)
        lists = [tuple(stacks.items[start:end].tolist()) for start, end in pairwise(stacks.bounds)]
        expected = [numbers.setdefault(each, len(numbers)) for each in lists]
        assert distinct.numbers_of(stacks).tolist() == expected

    assert distinct.stacks.lengths.tolist() == list(map(len, numbers))
    assert distinct.stacks.items.tolist() == [frame for stack in numbers for frame in stack]


def test_stacks_keep_their_numbers_when_names_outgrow_16_bits():
    distinct = distinct_stacks.DistinctStacks()
    narrow = Ragged.from_lengths(np.array([0, 0, 0, 0, 0, 0, 0, 0, 0, 5]), np.array([4, 5, 1]))
    wide = Ragged.from_lengths(np.array([2**20, 0, 5, 0]), np.array([2, 1, 1]))

    assert distinct.numbers_of(narrow).tolist() == [0, 1, 2]
    assert distinct.numbers_of(wide).tolist() == [3, 2, 4]
    assert distinct.numbers_of(narrow).tolist() == [0, 1, 2]
    assert distinct.stacks.lengths.tolist() == [4, 5, 1, 2, 1]
    assert distinct.stacks.items.tolist() == [*narrow.items, 2**20, 0, 0]

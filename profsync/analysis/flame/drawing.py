"""The data that the viewer draws from: a whole call tree, or as much of it as a view can show.

The calls that are left out are joined under their caller, so every total that is sent is exact.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from isal.isal_zlib import crc32

from profsync.analysis.batch import SMALLER_CALLS
from profsync.analysis.flame.growth import first_lines
from profsync.analysis.functions import Function
from profsync.analysis.lists import numbered
from profsync.analysis.tree import ROOT, Tree
from profsync.analysis.view import Caption, Detail
from profsync.profiles.pprof import ValueType
from profsync.profiles.pprof.ragged import Array, rows_in_use

MOST_NODES = 300_000
NODES_OF_A_SMALL_TREE = 5_000  # which is always sent whole
_NARROWEST = 1 / 5_000  # of the graph's width. detail.js has the same figure.


@dataclass(frozen=True)
class Drawing:
    tree: Tree
    names: Sequence[str]  # The data refers to a name by its place here.
    beside: Mapping[str, Any]  # all the data but the nodes

    @classmethod
    def of(
        cls,
        subject: Caption,
        metric: ValueType,
        tree: Tree,
        names: Sequence[str],
        functions: Sequence[Function],
    ) -> Self:
        """Makes what both kinds of graph share."""
        all_names = names if SMALLER_CALLS in names else [*names, SMALLER_CALLS]
        uses = Counter(each.name for each in functions)
        pairs = enumerate(zip(names, functions, strict=True))
        beside = {
            "title": subject.title,
            "filters": subject.filters,
            "by": subject.by,
            "metric": metric.type,
            "unit": metric.unit,
            "names": all_names,
            # A filter names a function as it is shown, but for a namesake that has no file.
            "filtered_as": {
                str(n): f"{name} ()" for n, (name, f) in pairs if name == f.name and uses[name] > 1
            },
            "framed": rows_in_use(tree.name[1:], len(all_names)).tolist(),
        }
        return cls(tree, all_names, beside)

    def with_fields(self, **fields: Any) -> Self:
        return replace(self, beside={**self.beside, **fields})

    def whole(self) -> dict[str, Any]:
        """Returns the data of a file, which can fetch nothing more."""
        is_kept, is_capped = self._widest(None, 0)
        return {**self.beside, **self._nodes(is_kept), "lacks_calls": is_capped or self._has_gaps}

    def seen(self, detail: Detail) -> dict[str, Any]:
        """Returns the outline, which is all that shows before a zoom, and the detail asked for.

        The detail's numbers are those of an earlier answer. If the tree is still the same, only
        the nodes are sent. If not, they mean nothing, and the answer is that to a first request.
        """
        tree, is_known = self.tree, detail.known == self._contents
        detail = detail if is_known else Detail(whole=detail.whole)
        is_whole = detail.whole or len(tree.parent) <= NODES_OF_A_SMALL_TREE
        is_kept, is_capped = self._widest(None, 0 if is_whole else _NARROWEST)
        if detail.through is not None:
            is_on_its_stacks, is_capped = self._widest(tree.name == detail.through, 0)
            is_kept |= is_on_its_stacks
        if detail.zoom:
            is_kept |= self._widest(np.arange(len(is_kept)) == detail.zoom, _NARROWEST)[0]
        matches = None
        if detail.matches:
            bits = np.frombuffer(base64.urlsafe_b64decode(detail.matches), np.uint8)
            matches = np.unpackbits(bits, count=len(self.names)).astype(bool)
        beside = {} if is_known else dict(self.beside)
        if history := self.beside.get("history"):
            if detail.all_lines or detail.whole:
                beside["history"] = history
            elif not is_known:
                beside["history"] = first_lines(history, self.beside.get("leaks", ()))
        return {
            **beside,
            **self._nodes(is_kept, matches),
            "lacks_calls": is_capped or self._has_gaps,
            "contents": self._contents,
            "id_steps": np.diff(np.flatnonzero(is_kept), prepend=0).tolist(),  # which gzip well
        }

    @cached_property
    def _contents(self) -> str:
        """Tells this tree from any in which a node's or a name's number means something else."""
        digest = hashlib.sha256(ascii(list(self.names)).encode())
        for column in (self.tree.parent, self.tree.name, self.tree.sampled, *self.tree.values.T):
            digest.update(crc32(np.ascontiguousarray(column).data).to_bytes(4))
        return digest.hexdigest()[:16]

    @property
    def _has_gaps(self) -> bool:
        """Whether the tree itself has joined calls, as one from the index's daily sums does."""
        return self.names.index(SMALLER_CALLS) in self.beside["framed"]

    def _widest(self, is_top: Array | None, narrowest: float) -> tuple[Array, bool]:
        """Flags the nodes that are wide enough, among those on the stacks through some top nodes.

        Also returns whether there were too many to flag them all.
        """
        tree, sizes = self.tree, abs(self.tree.values.T)
        own = (sizes / sizes.sum(axis=1, keepdims=True).clip(min=1)).sum(
            axis=0
        )  # Sides count alike.
        widths = tree.summed_up(own if is_top is None else own * self._within(is_top)[tree.sampled])
        is_kept = widths > narrowest * widths[ROOT]
        if is_capped := bool(np.count_nonzero(is_kept) > MOST_NODES):
            # Ties go to the earlier node, so a parent beats its children.
            least = np.partition(widths, -MOST_NODES)[-MOST_NODES]
            is_kept = widths > least
            is_kept[np.flatnonzero(widths == least)[: MOST_NODES - is_kept.sum()]] = True
        is_kept[ROOT] = True
        return is_kept, is_capped

    def _within(self, is_top: Array) -> Array:
        """Flags the top nodes, and all that lie under them."""
        flags = is_top.copy()
        for level in self.tree.levels:
            flags[level] |= flags.take(self.tree.parent[level])
        return flags

    def _nodes(self, is_kept: Array, matches: Array | None = None) -> dict[str, Any]:
        """Lists the kept nodes, and then those that stand for the calls left out under them.

        What grew and what shrank are joined apart, or they would cancel and lose their width.
        """
        tree, joined = self.tree, self.names.index(SMALLER_CALLS)
        kept = np.flatnonzero(is_kept)
        holders = np.full(len(is_kept), -1, np.int32)  # the place of the nearest node that is kept
        holders[kept] = np.arange(len(kept))
        for level in tree.levels:
            np.maximum(holders[level], holders.take(tree.parent[level]), out=holders[level])
        sides, is_shown = tree.values.shape[1], is_kept[tree.sampled]
        own = np.zeros((len(kept), sides), np.int64)
        own[holders[tree.sampled[is_shown]]] = tree.values[is_shown]
        rows, side = np.nonzero((tree.values != 0) & ~is_shown[:, None])
        cut, values = tree.sampled[rows], tree.values[rows, side]
        keys, places = numbered(2 * holders[cut].astype(np.int64) + (values < 0))

        def columns(of_kept: Array, of_cut: Array) -> list[list[int]]:
            sums = np.zeros(len(keys) * sides, np.int64)
            np.add.at(sums, places * sides + side, of_cut)
            return list(np.concatenate([of_kept, sums.reshape(-1, sides)]).T.tolist())

        name = np.append(tree.name[kept], np.full(len(keys), joined))
        nodes = {
            "parent": np.append(holders[tree.parent[kept]], keys // 2).tolist(),
            "name": name.tolist(),
            "own": columns(own, values),
            "joined": joined if (name == joined).any() else None,
            "matched": None,
        }
        if matches is not None:  # Of each joined node, this is the part that the search finds.
            is_matched = self._within(matches[tree.name] & ~is_kept)
            nodes["matched"] = columns(0 * own, values * is_matched[cut])
        return nodes

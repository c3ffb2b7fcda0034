"""A month's sums for one stream: what each function cost, by day, version and zone."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import msgspec
import numpy as np
import pyarrow as pa

from profsync.index.listings import Listings
from profsync.index.parquet import ColumnFile, encode_columns
from profsync.index.records import Group, fingerprint_of, inputs_of
from profsync.index.stack_table import StackTable, StackTableBuilder, can_be_added

_PREFIXES = FUNCTIONS, OWN, TREE = "functions_", "own_", "tree_"


@dataclass(frozen=True)
class Sums:
    """The costs of some groups of profiles. Each table has a member for each group."""

    groups: list[Group]
    functions: StackTable  # its stacks are single frames; see `function_columns`
    own: StackTable  # the same by own code; see `own_columns`
    tree: StackTable  # with the smallest calls joined
    listings: Listings  # of all their profiles. These have a file of their own.

    @classmethod
    def join(cls, parts: Iterable["Sums"]) -> "Sums":
        groups, listings = [], [Listings.of([])]
        builders = [StackTableBuilder() for _ in _PREFIXES]
        for part in parts:
            groups += part.groups
            listings.append(part.listings)
            for builder, table in zip(builders, part.tables, strict=True):
                builder.add(table)
        functions, own, tree = (builder.build() for builder in builders)
        return cls(groups, functions, own, tree, Listings.concatenate(listings))

    @property
    def tables(self) -> tuple[StackTable, ...]:
        return self.functions, self.own, self.tree

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(
            f"{day}={rows}" for day, rows in sorted(inputs_of(self.groups).items())
        )

    def of_days(self, inputs: dict[date, str]) -> "Sums":
        """Returns the groups whose day still has the fingerprint that `inputs` gives."""
        places = np.flatnonzero([inputs.get(each.day) == each.inputs for each in self.groups])
        groups = [self.groups[place] for place in places.tolist()]
        functions, own, tree = (table.take(places) for table in self.tables)
        listings = self.listings.only(self.listings.is_of(inputs_of(groups)))
        return Sums(groups, functions, own, tree, listings)

    def encode(self) -> bytes:
        return self._encode(dict(zip(_PREFIXES, self.tables, strict=True)))

    def overview(self) -> bytes | None:
        """Encodes what most reads need: the functions by day, and one tree for all the days.

        Returns None for a single day, and for groups that do not add up.
        """
        places = np.flatnonzero([each.state == "summed" for each in self.groups])
        groups = [self.groups[place] for place in places.tolist()]
        days, of_group = np.unique([each.day.toordinal() for each in groups], return_inverse=True)
        tree = self.tree.take(places)
        adds_up = all(can_be_added(tree.values[column]) for column in range(len(tree.values)))
        if len(days) < 2 or len({each.header for each in groups}) > 1 or not adds_up:
            return None
        functions = self.functions.take(places).summed(of_group, len(days))
        return self._encode({FUNCTIONS: functions, TREE: tree.summed(0 * of_group, 1)})

    def _encode(self, tables: dict[str, StackTable]) -> bytes:
        columns = {"group": pa.array(map(msgspec.json.encode, self.groups), pa.string())}
        for prefix, table in tables.items():
            columns |= table.columns(prefix)
        return encode_columns(columns)

    @classmethod
    def decode(cls, data: bytes, listings: Listings) -> "Sums":
        file = ColumnFile(data)
        functions, own, tree = (StackTable.read(file, prefix) for prefix in _PREFIXES)
        return cls(groups_in(data), functions, own, tree, listings)


def function_columns(metric: int) -> range:
    """Where a metric's flat cost, its cumulative cost and whether the frame was seen are.

    Of the frames that are one function, only a stack's innermost gets its cumulative cost. So the
    frames of a function can be added up, but not grouped in any other way.
    """
    return range(3 * metric, 3 * metric + 3)


def own_columns(metric: int) -> range:
    """Like `function_columns`, for the frames that are own code.

    A fourth column has the stacks without own code, which are charged to the frame's library.
    """
    return range(4 * metric, 4 * metric + 4)


def groups_in(data: bytes) -> list[Group]:
    return [msgspec.json.decode(text, type=Group) for text in ColumnFile(data).texts("group")]

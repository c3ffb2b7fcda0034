"""What every analysis takes as its input, whether it comes from blobs or from the index."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from profsync.analysis.view import TARGET_KEY
from profsync.errors import UsageError
from profsync.messages import Flag, Message
from profsync.profiles.pprof import ValueType
from profsync.profiles.pprof.ragged import Array, Ragged

# The index's daily trees join the calls below this share of the day under this name.
SMALLEST_SHARE = 0.0001
SMALLER_CALLS = "(smaller calls)"

SAME_LENGTH = 1.05  # profiles whose durations differ by a smaller factor count as equally long
FROM_START_NOTE = (
    "These counts run from the start of each process: they include start-up, and each profile "
    "counts the earlier ones again. Record with ?seconds=30 to see a span of time."
)
_SNAPSHOTS = ("inuse", "live", "heap", "retained", "goroutine", "thread", "space", "objects")
_COUNTERS = ("alloc_space", "alloc_objects", "contentions", "delay")


class Frame(NamedTuple):
    """A frame as the profile recorded it. A location without symbols has only a binary."""

    name: str
    file: str = ""
    binary: str = ""
    line: int = 0


class Member(NamedTuple):
    """One profile of a batch, or the sum of several."""

    labels: Mapping[str, str]
    start_nanos: int | None
    duration_nanos: int
    total: int  # what shares are of: see `totals_for_shares`
    profiles: int = 1
    target: str = ""

    def label(self, key: str) -> str | None:
        return (self.target or None) if key == TARGET_KEY else self.labels.get(key)


class SampleLabels(NamedTuple):
    """The values that samples have for the one label that a view groups by."""

    texts: Sequence[str]
    of_stacks: Ragged  # rows of `texts`; no row is empty


class Batch(NamedTuple):
    """One metric of some profiles. Frames and stacks that no value refers to reach no answer."""

    metric: ValueType
    frames: Sequence[Frame]
    stacks: Ragged  # rows of `frames`, leaf first
    members: Sequence[Member]
    entries: Ragged  # for each member, rows of `stacks`
    values: Array  # int64, one for each item of `entries`
    sample_labels: SampleLabels | None = None
    is_trimmed: bool = False  # Every stack and frame is known to be in use.


class SummedBatch(NamedTuple):
    """Costs by frame, which can only be shown with no filter, and by function or by own code.

    Where a stack has several frames of one function, only one of them gets its cumulative cost.
    """

    metric: ValueType
    frames: Sequence[Frame]
    members: Sequence[Member]
    entries: Ragged  # for each member, rows of `frames`
    flat: Array
    cum: Array
    tree: Batch | None = None  # of the same profiles, perhaps with their smallest calls joined
    library: Array | None = None  # by own code: what each frame's library pays, beside `flat`


def is_snapshot(metric: ValueType) -> bool:
    """Whether it is what a process holds at one moment, and so does not grow with a duration."""
    return metric.type.startswith(_SNAPSHOTS)


def counts_from_start(metric: ValueType, duration_nanos: int) -> bool:
    """Whether these are Go's counters, with no duration to show that they are differences."""
    return metric.type in _COUNTERS and not duration_nanos


def column_of(columns: Sequence[ValueType], default: int, asked: str | None) -> int:
    """Returns the column of the metric that was asked for, as `type` or `type/unit`."""
    if asked is None:
        return default
    for place, column in enumerate(columns):
        if asked.lower() in (column.type, "/".join(column)):
            return place
    raise UsageError(
        "no_such_metric",
        f"A profile has no metric {asked!r}.",
        Message("Give ", Flag("metric"), f" one of: {', '.join(each.type for each in columns)}."),
    )

"""Draws one profile from a service's call tree, as a sampling profiler would."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloudprofiler.emulator.synthetic.agents import GO, PYTHON, ProfileFormat, object_size
from cloudprofiler.emulator.synthetic.call_tree import CallSite, Path, paths_of
from cloudprofiler.emulator.synthetic.pprof_writer import PprofWriter, Stack
from cloudprofiler.emulator.synthetic.services import PLANTED_LEAK, PLANTED_REGRESSION, Service
from cloudprofiler.emulator.upload import DAY, SECOND

Floats = NDArray[np.float64]

_SNAPSHOTS = ("HEAP", "PEAK_HEAP", "THREADS")
_COSTS_SEEN = {
    "CPU": {"cpu"},
    "WALL": {"cpu", "wait"},
    "HEAP": {"live", "alloc"},
    "PEAK_HEAP": {"live", "alloc"},
    "HEAP_ALLOC": {"alloc"},
    "THREADS": {"wait"},
    "CONTENTION": {"lock"},
}
# Python's wall profiler books the ticks that it missed to this frame.
_MISSED_TICKS = Path((CallSite("unknown", "unknown", inlined=False),), {"cpu": 2}, ())
_BUSIEST_HOUR = 18  # of each day since the history began
_MEGABYTE = 1024 * 1024
_NANOS_IN = {"nanoseconds": 1, "microseconds": 1000}


@dataclass(frozen=True, slots=True)
class ProfileRecipe:
    """All that decides one profile. Calling it gives the bytes."""

    service: Service
    type: str
    version: str
    instance: int
    start_nanos: int
    seed: int
    age_nanos: int = 0  # of the version
    elapsed_nanos: int = 0  # since the history began
    region: str = ""  # if each has its own mix of requests

    @property
    def duration_nanos(self) -> int:
        return 0 if self.type in _SNAPSHOTS else 10 * SECOND

    @property
    def format(self) -> ProfileFormat:
        return self.service.agent.formats[self.type]

    def __call__(self) -> bytes:
        random = np.random.default_rng(self.seed)
        expected = self._expected_counts(self._traffic() * random.lognormal(0, 0.08))
        expected = expected * random.lognormal(0, 0.2, len(expected))
        if self.region:
            mix = np.random.default_rng(list(self.region.encode()))
            expected *= mix.lognormal(-0.08, 0.4, len(expected))
        counts = random.poisson(expected + self._leaked()).tolist()
        values = map(self._values, _paths(self.service, self.type), counts)
        stamps = {"start": self.start_nanos, "end": self.start_nanos + self.duration_nanos}
        time_nanos = stamps.get(self.format.stamps, 0)
        return _writer(self.service, self.type).write(values, time_nanos, self.duration_nanos)

    def _traffic(self) -> float:
        """About 1: it rises and falls each day, and some instances get more than others."""
        angle = 2 * math.pi * (self.elapsed_nanos % DAY / DAY - _BUSIEST_HOUR / 24)
        return (1 + 0.4 * math.cos(angle)) * (0.91 + 0.06 * self.instance)

    def _expected_counts(self, traffic: float) -> Floats:
        """How many samples should fall on each stack."""
        service = self.service
        shares = functools.partial(_shares, service, self.type)
        heap_samples = service.heap_megabytes * _MEGABYTE / self.format.period
        match self.type:
            case "CPU":
                busy = self._ticks() * service.cores * traffic
                return _cpu_shares(service, self.version) * busy
            case "WALL":
                busy = min(service.cores * traffic, service.threads)
                idle = service.threads - busy
                mix = shares("cpu") * busy + shares("wait") * idle
                return mix * self._ticks()
            case "HEAP":
                return shares("live") * heap_samples * (0.8 + 0.2 * traffic)
            case "PEAK_HEAP":
                mix = shares("live") + shares("alloc") * 0.6 * traffic
                return mix * heap_samples
            case "HEAP_ALLOC":
                return shares("alloc") * 1500 * service.cores * traffic
            case "THREADS":
                return shares("wait") * service.threads * traffic
            case _:
                # Locks are fought over only when there is a crowd.
                return shares("lock") * 400 * traffic**2

    def _leaked(self) -> Floats | float:
        leak = PLANTED_LEAK
        if (self.service.target, self.type, self.version) != (leak.target, "HEAP", leak.version):
            return 0
        paths = _paths(self.service, self.type)
        heap_samples = self.service.heap_megabytes * _MEGABYTE / self.format.period
        leaked = heap_samples * leak.a_day * self.age_nanos / DAY
        return np.array([leaked * (path.frames[-1].function == leak.function) for path in paths])

    def _ticks(self) -> float:
        unit = self.format.period_type.partition("/")[2]
        return self.duration_nanos / (self.format.period * _NANOS_IN[unit])

    def _values(self, path: Path, count: int) -> tuple[int, ...] | None:
        # Go's agent zeroes the allocation columns, and keeps rows that are then all zero.
        is_go_heap = self.service.agent is GO and self.type == "HEAP"
        if not count and not is_go_heap:
            return None
        match self.type:
            case "CPU" | "WALL":
                return count, count * self.format.period
            case "THREADS":
                return (count,)
            case "CONTENTION":
                return count, round(count**1.2 * 180_000)
            case _:
                size = object_size(path.frames[-1].function)
                objects = count * self.format.period // size
                return (0, 0, objects, objects * size) if is_go_heap else (objects, objects * size)


@functools.cache
def _paths(service: Service, profile_type: str) -> list[Path]:
    paths = paths_of(service.target, service.agent.language)
    seen = [path for path in paths if path.costs.keys() & _COSTS_SEEN[profile_type]]
    return [*seen, _MISSED_TICKS] if (service.agent, profile_type) == (PYTHON, "WALL") else seen


@functools.cache
def _shares(service: Service, profile_type: str, cost: str) -> Floats:
    weights: Floats = np.array(
        [path.costs.get(cost, 0.0) for path in _paths(service, profile_type)]
    )
    return weights / float(weights.sum())


@functools.cache
def _cpu_shares(service: Service, version: str) -> Floats:
    """Of the total without the planted regression, which only one version has."""
    planted, shares = PLANTED_REGRESSION, _shares(service, "CPU", "cpu")
    if service.target != planted.target:
        return shares
    stacks = [{frame.function for frame in path.frames} for path in _paths(service, "CPU")]
    is_new = np.array([planted.callee in stack for stack in stacks])
    before: Floats = np.where(is_new, 0, shares) / shares[~is_new].sum()
    if version != planted.head_version:
        return before
    added = (planted.factor - 1) * before[[planted.function in stack for stack in stacks]].sum()
    return np.where(is_new, shares * added / shares[is_new].sum(), before)


@functools.cache
def _writer(service: Service, profile_type: str) -> PprofWriter:
    def stack(path: Path) -> Stack:
        locations = service.agent.locate(path.frames, service.target)
        if service.agent is GO and profile_type in ("HEAP", "HEAP_ALLOC"):
            return Stack(locations, [("bytes", object_size(path.frames[-1].function))])
        return Stack(locations, path.labels if profile_type in ("CPU", "THREADS") else ())

    columns = service.agent.formats[profile_type]
    stacks = map(stack, _paths(service, profile_type))
    return PprofWriter(columns.sample_types.split(), columns.period_type, columns.period, stacks)

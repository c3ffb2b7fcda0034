"""Draws one profile from a service's call tree, as a sampling profiler would."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cloudprofiler.emulator.synthetic.agents import GO, Format, object_size
from cloudprofiler.emulator.synthetic.call_tree import Path, paths_of
from cloudprofiler.emulator.synthetic.pprof_writer import Header, Location, Sample, write_profile
from cloudprofiler.emulator.synthetic.services import PLANTED_REGRESSION, Service
from cloudprofiler.emulator.upload import DAY, SECOND

Floats = NDArray[np.float64]

_SNAPSHOTS = ("HEAP", "PEAK_HEAP", "THREADS")
_BUSIEST_HOUR = 18  # UTC
_MEGABYTE = 1024 * 1024
_NANOS_IN = {"nanoseconds": 1, "microseconds": 1000}


@dataclass(frozen=True, slots=True)
class Recording:
    """All that decides one profile. Calling it gives the bytes."""

    service: Service
    type: str
    version: str
    instance: int
    start_nanos: int
    seed: int

    @property
    def duration_nanos(self) -> int:
        return 0 if self.type in _SNAPSHOTS else 10 * SECOND

    @property
    def format(self) -> Format:
        return self.service.agent.formats[self.type]

    def __call__(self) -> bytes:
        random = np.random.default_rng(self.seed)
        expected = self._expected_counts(self._traffic() * random.lognormal(0, 0.08))
        counts = random.poisson(expected * random.lognormal(0, 0.2, len(expected))).tolist()
        samples = [
            self._sample(path, stack, count)
            for (path, stack), count in zip(_stacks(self.service), counts, strict=True)
            if count or self._lists_when_freed(path)
        ]
        stamps = {"start": self.start_nanos, "end": self.start_nanos + self.duration_nanos}
        header = Header(
            self.format.sample_types.split(),
            self.format.period_type,
            self.format.period,
            stamps.get(self.format.stamps, 0),
            self.duration_nanos,
        )
        return write_profile(header, samples)

    def _traffic(self) -> float:
        """About 1: it follows the time of day, and some instances get more than others."""
        angle = 2 * math.pi * (self.start_nanos % DAY / DAY - _BUSIEST_HOUR / 24)
        return (1 + 0.4 * math.cos(angle)) * (0.91 + 0.06 * self.instance)

    def _expected_counts(self, traffic: float) -> Floats:
        """How many samples should fall on each stack."""
        service = self.service
        heap_samples = service.heap_megabytes * _MEGABYTE / self.format.period
        match self.type:
            case "CPU":
                busy = self._ticks() * service.cores * traffic
                return _shares(service, "cpu") * self._slowdown() * busy
            case "WALL":
                busy = min(service.cores * traffic, service.threads)
                idle = service.threads - busy
                mix = _shares(service, "cpu") * busy + _shares(service, "wait") * idle
                return mix * self._ticks()
            case "HEAP":
                return _shares(service, "live") * heap_samples * (0.8 + 0.2 * traffic)
            case "PEAK_HEAP":
                mix = _shares(service, "live") + _shares(service, "alloc") * 0.6 * traffic
                return mix * heap_samples
            case "HEAP_ALLOC":
                return _shares(service, "alloc") * 1500 * service.cores * traffic
            case "THREADS":
                return _shares(service, "wait") * service.threads * traffic
            case _:
                # Locks are fought over only when there is a crowd.
                return _shares(service, "lock") * 400 * traffic**2

    def _ticks(self) -> float:
        unit = self.format.period_type.partition("/")[2]
        return self.duration_nanos / (self.format.period * _NANOS_IN[unit])

    def _slowdown(self) -> Floats | float:
        planted = PLANTED_REGRESSION
        if (self.service.target, self.version) != (planted.target, planted.head_version):
            return 1
        leaves = [path.frames[-1].function for path, _ in _stacks(self.service)]
        return np.array([planted.factor if leaf == planted.function else 1.0 for leaf in leaves])

    def _lists_when_freed(self, path: Path) -> bool:
        """Go's heap profile keeps a row of zeros for a stack whose memory has all been freed."""
        return self.service.agent is GO and self.type == "HEAP" and "alloc" in path.costs

    def _sample(self, path: Path, stack: list[Location], count: int) -> Sample:
        amount = count * self.format.period
        if self.type in ("CPU", "WALL"):
            return Sample(stack, (count, amount), path.labels)
        if self.type == "THREADS":
            return Sample(stack, (count,), path.labels)
        if self.type == "CONTENTION":
            return Sample(stack, (count, round(count**1.2 * 180_000)))
        size = object_size(path.frames[-1].function)
        values = amount // size, amount // size * size
        if self.service.agent is not GO:
            return Sample(stack, values)
        zeroed = (0, 0) if self.type == "HEAP" else ()
        return Sample(stack, (*zeroed, *values), [("bytes", size)])


@functools.cache
def _stacks(service: Service) -> list[tuple[Path, list[Location]]]:
    paths = paths_of(service.target, service.agent.language)
    return [(path, service.agent.locate(path.frames, service.target)) for path in paths]


@functools.cache
def _shares(service: Service, cost: str) -> Floats:
    weights: Floats = np.array([path.costs.get(cost, 0.0) for path, _ in _stacks(service)])
    return weights / float(weights.sum())

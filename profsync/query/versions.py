"""Orders a service's versions, and says which one each of them replaced.

`order_versions` is the one rule behind `@latest`, `@previous`, findings, the pages and MCP.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from profsync.profiles.pprof.ragged import Array, highest
from profsync.profiles.times import SECOND

_MINUTE = 60 * SECOND
_HOUR = 60 * _MINUTE

# Until a deployment has this many profiles, it is taken to send one in so long.
_FEWEST_FOR_A_PACE, _SLOW_PACE = 6, 45 * _MINUTE
_REMEMBERED = 100  # deployments that have ended, among which a predecessor is looked for
_ZONE_OF_A_REGION = re.compile(r"([a-z]+-[a-z]+\d+)-\w+")
_NUMBERED = re.compile(r"(|.*?[-_v])(\d{1,18}(?:\.\d{1,18})*)(?:[-+].*)?")


class Deployment(Struct, array_like=True):
    """An unbroken run of one version in one zone. A label that is missing is empty."""

    zone: str
    version: str
    first: int  # the start of its first profile
    last: int
    profiles: int = 1

    @property
    def pace(self) -> int:
        """The usual time from one of its profiles to the next."""
        if self.profiles < _FEWEST_FOR_A_PACE:
            return _SLOW_PACE
        return (self.last - self.first) // (self.profiles - 1)

    def runs_at(self, nanos: int) -> bool:
        """Whether it had begun by then, and had not been silent for long."""
        return self.first <= nanos <= self.last + max(_HOUR, 8 * self.pace)

    def outlasts(self, other: "Deployment") -> bool:
        return self.last > other.last + max(10 * _MINUTE, 4 * other.pace)


class Predecessor(NamedTuple):
    """What a version replaced in one zone."""

    deployment: Deployment  # in that zone, or else in its region
    # Unrelated versions that ran there too, as two regions do if the zone label is missing
    beside: tuple[Deployment, ...] = ()


class Version(NamedTuple):
    name: str
    first: int
    zones: frozenset[str]
    replaced: dict[str, Predecessor]  # by zone, for the zones in which that is known

    @property
    def previous(self) -> str | None:
        """The version that it replaced in most zones."""
        counts = Counter(each.deployment.version for each in self.replaced.values())
        return max(sorted(counts), key=counts.__getitem__, default=None)


def order_versions(deployments: Iterable[Deployment]) -> list[Version]:
    """Returns one service's versions, oldest first, each with what it replaced in each zone.

    A version is as old as its first profile, so a rollback changes no order. It replaces the one
    that was in service in the same zone: not a canary that was withdrawn, nor another region's.
    """
    in_order = sorted(deployments, key=lambda each: (each.first, each.version, each.zone))
    by_version: dict[str, list[Deployment]] = defaultdict(list)
    for each in in_order:
        by_version[each.version].append(each)
    founders = _founders(in_order)
    is_numbered = _are_numbered_alike(founders)
    names = sorted(founders, key=_numbers) if is_numbered else founders
    versions: dict[str, Version] = {}
    older: list[Deployment] = []
    for name in dict.fromkeys([*names, *by_version]):
        own, replaced = by_version[name], {}
        if is_numbered or name not in founders:
            for new in {each.zone: each for each in reversed(own)}.values():
                if predecessor := _predecessor(new, older, versions, name in founders):
                    replaced[new.zone] = predecessor
        versions[name] = Version(name, own[0].first, frozenset(e.zone for e in own), replaced)
        older += own
        if len(older) > 2 * _REMEMBERED:
            ancient, older = older[:-_REMEMBERED], older[-_REMEMBERED:]
            older[:0] = (each for each in ancient if each.last >= own[0].first)
    return list(versions.values())


def previous_of(version: Version, versions: Sequence[Version]) -> Version | None:
    """Returns what `@previous` means. Where nothing shows what was replaced, the order decides."""
    earlier = reversed(versions[: next(n for n, e in enumerate(versions) if e is version)])
    if (name := version.previous) is not None:
        return next(each for each in earlier if each.name == name)
    regions = set(map(region_of, version.zones))
    return next((e for e in earlier if not regions.isdisjoint(map(region_of, e.zones))), None)


def still_running(deployments: Sequence[Deployment]) -> set[str]:
    """Returns the versions that one service ran at the end of these deployments."""
    newest = max(deployments, key=lambda each: each.last)
    return {each.version for each in deployments if not newest.outlasts(each)}


def region_of(zone: str) -> str:
    found = _ZONE_OF_A_REGION.fullmatch(zone)
    return found[1] if found else zone


def runs_in(starts: Array, places: Array) -> Iterator[tuple[int, int, int, int]]:
    """Cuts the profiles of each place into runs without a long pause, which `joined` takes.

    It yields the place, the run's first and last start, and its number of profiles.
    """
    # Two stable sorts beat one by both: starts are mostly in order, and small numbers are counted.
    places = places.astype(np.min_scalar_type(highest(places)))
    if (starts[1:] < starts[:-1]).any():
        by_start = starts.argsort(kind="stable")
        starts, places = starts[by_start], places[by_start]
    order = places.argsort(kind="stable")
    starts, places, is_new = starts.take(order), places.take(order), np.ones(len(starts), bool)
    is_new[1:] = (places[1:] != places[:-1]) | (np.diff(starts) > _HOUR)
    for first, end in pairwise([*np.flatnonzero(is_new).tolist(), len(starts)]):
        yield int(places[first]), int(starts[first]), int(starts[end - 1]), end - first


def joined(runs: Iterable[Deployment]) -> list[Deployment]:
    """Joins each run to the one before it, unless the version had left the zone in between."""
    deployments: list[Deployment] = []
    latest: dict[tuple[str, str], Deployment] = {}
    for run in sorted(runs, key=lambda each: each.first):
        known = latest.get((run.zone, run.version))
        if known and known.runs_at(run.first):
            known.last, known.profiles = max(known.last, run.last), known.profiles + run.profiles
        else:
            deployments.append(copy(run))
            latest[run.zone, run.version] = deployments[-1]
    return deployments


def _founders(in_order: Sequence[Deployment]) -> list[str]:
    """Returns the versions that ran side by side from the start, which time cannot order."""
    if not in_order:
        return []
    first = in_order[0]
    limit = min(first.first + max(10 * _MINUTE, min(2 * first.pace, _HOUR - 1)), first.last)
    return list(dict.fromkeys(each.version for each in in_order if each.first <= limit))


def _are_numbered_alike(names: Sequence[str]) -> bool:
    found = list(map(_NUMBERED.fullmatch, names))
    if not all(found) or len({each[1] for each in found if each}) != 1:
        return False
    # Cloud Run counts revisions for each region, so their numbers say nothing of one another.
    return not any(re.search(r"-\d{5}-\w{3}$", name) for name in names)


def _numbers(name: str) -> tuple[int, ...]:
    found = _NUMBERED.fullmatch(name)
    return tuple(map(int, found[2].split("."))) if found else ()


def _predecessor(
    new: Deployment, older: Sequence[Deployment], versions: dict[str, Version], is_founder: bool
) -> Predecessor | None:
    came = new.last if is_founder else new.first
    there = [each for each in older if each.zone == new.zone and each.first <= came]
    if not any(each.runs_at(came) for each in there):
        # A small service's next version may be scheduled in another zone of its region.
        region = region_of(new.zone)
        near = [each for each in older if each.first <= came and region_of(each.zone) == region]
        there = [each for each in near if each.runs_at(came)] or there or near
    if not there:
        return None
    moment = min(came, max(each.last for each in there))
    running = {each.version: each for each in there if each.runs_at(moment)}
    in_service, guessed = dict(running), []
    for name, each in running.items():
        parent = versions[name].replaced.get(each.zone)
        if parent and (base := running.get(parent.deployment.version)):
            # Either it was withdrawn, or it has taken over.
            in_service.pop(name if base.outlasts(each) else base.version, None)
            guessed += [base] if parent.beside else []
    candidates = sorted(in_service.values(), key=lambda each: -each.first)
    # The one that gave way is the first to end once the new one is there.
    lasting = [each for each in candidates if each.last + 4 * each.pace >= moment] or candidates
    if all(each.last <= came for each in lasting):
        best = max(lasting, key=lambda each: each.last)
    else:
        best = min(lasting, key=lambda each: abs(each.last - came))
    # A version that was only guessed to have given way to another may still be the one.
    others = {each.version: each for each in (*lasting, *guessed) if each is not best}
    return Predecessor(best, tuple(others.values()))

"""Metered processes, paired runs, and the rows of the report."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

Measured = TypeVar("Measured")
Word = str | Path | int

PROFSYNC = Path(sys.executable).with_name("profsync")


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # of the largest process

    @classmethod
    def read(cls, report: Path) -> "Usage":
        return cls(**json.loads(report.read_text()))


@dataclass(frozen=True)
class Bench:
    folder: Path
    pairs: int
    scale: float  # below 1, a trial of the benchmarks themselves

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def paired(self, *sides: Callable[[], Measured], times: int = 1) -> list[list[Measured]]:
        """Each side's results. The order turns round, so that a drift favours neither."""
        results: list[list[Measured]] = [[] for _ in sides]
        for turn in range(self.pairs * times):
            for side, found in list(zip(sides, results, strict=True))[:: -1 if turn % 2 else 1]:
                found.append(side())
        return results


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    result: str = ""
    target: str = ""
    is_met: bool | None = None


class Ratio(NamedTuple):
    median: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, above: Iterable[float], below: Iterable[float]) -> "Ratio":
        ratios = [top / bottom for top, bottom in zip(above, below, strict=True)]
        return cls(median(ratios), min(ratios), max(ratios))

    def __str__(self) -> str:
        times = "\N{MULTIPLICATION SIGN}"
        return f"{self.median:.2f}{times} ({self.lowest:.2f} to {self.highest:.2f})"


def metered(command: Sequence[Word], report: Path, cores: int) -> list[str]:
    meter = Path(__file__).with_name("meter.py")
    return list(map(str, [sys.executable, "-S", meter, report, cores, *command]))


def run(
    *command: Word, cores: int = 1, environment: Mapping[str, str] | None = None, prints: str = ""
) -> Usage:
    with tempfile.TemporaryDirectory() as folder:  # where no .env file lies
        report = Path(folder, "usage.json")
        done = subprocess.run(
            metered(command, report, cores),
            env={**os.environ, **(environment or {})},
            cwd=folder,
            capture_output=True,
            text=True,
        )
        require(done.returncode == 0, f"{command[:3]} failed: {done.stderr[-2000:]}")
        require(prints in done.stdout, f"{command[:3]} did not print {prints!r}.")
        return Usage.read(report)


def require(condition: object, complaint: str) -> None:
    """A run that did not do the whole work must not become a figure."""
    if not condition:
        raise SystemExit(complaint)


def seconds(amounts: Iterable[float]) -> str:
    return f"{median(amounts):.3g} s"


def size(amount: float) -> str:
    unit, factor = next(
        pair for pair in [("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 0)] if amount >= pair[1]
    )
    return f"{amount / (factor or 1):.3g} {unit}"

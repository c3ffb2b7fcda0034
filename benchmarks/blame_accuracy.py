"""Prints how often `blame` names the guilty commit, on cases that are already recorded.

    python -m benchmarks.blame_accuracy FOLDER

FOLDER/cases.tsv has a header, and these columns. A relative path starts at FOLDER.

    case                the case's name
    clone               the path of a clone
    base_ref, head_ref  the commits that were profiled
    guilty              the guilty commit; empty if nothing got slower
    base, head          the folders of their profiles
    own                 a pattern for own code, as `--own` takes; may be empty or left out
"""

import argparse
import csv
import logging
import random
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from profsync import Archive
from profsync.blame.blaming import Blame
from profsync.blame.git import Repo

# A harmless case is tried many times, each with some of its profiles.
_DRAWS, _DRAWN = 20, 8


def score(folder: Path, case: Mapping[str, str]) -> Counter[str]:
    sides = [sorted((folder / case[each]).iterdir()) for each in ("base", "head")]

    def blame(base: list[Path], head: list[Path]) -> Blame:
        return Archive.files().blame(
            base=base,
            head=head,
            git=folder / case["clone"],
            base_ref=case["base_ref"],
            head_ref=case["head_ref"],
            own=case.get("own") or None,
        )

    if not case["guilty"]:
        luck = random.Random(case["case"])
        draws = ([luck.sample(e, min(_DRAWN, len(e))) for e in sides] for _ in range(_DRAWS))
        return Counter(harmless=_DRAWS, blamed=sum(bool(blame(*e).suspects) for e in draws))

    result, guilty = blame(*sides), Repo(folder / case["clone"]).commit_of(case["guilty"])
    rank = next((each.rank for each in result.suspects if each.commit == guilty), 0)
    print(f"{case['case']}: rank {rank or '-'}. {result.conclusion}", flush=True)
    counts = Counter(cases=1, regressed=int(bool(result.head_commit)))
    counts.update({"first": int(rank == 1), "in three": int(0 < rank <= 3)})
    counts.update(each.confidence for each in result.suspects)
    counts.update(f"wrong {each.confidence}" for each in result.suspects if each.commit != guilty)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    logging.disable(logging.WARNING)
    counts: Counter[str] = Counter()
    lines = (folder / "cases.tsv").read_text().splitlines()
    for case in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
        counts += score(folder, case)
    for what in ("regressed", "first", "in three"):
        print(f"{what}: {counts[what]} of {counts['cases']}")
    print(f"blamed where nothing got slower: {counts['blamed']} of {counts['harmless']}")
    for level in ("high", "medium", "low"):
        wrong = counts[f"wrong {level}"]
        print(f"{level} confidence: {wrong} of {counts[level]} name another commit")


if __name__ == "__main__":
    main()

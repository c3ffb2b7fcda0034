"""Ties a selection of profiles to the commit that they were built from."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

from profsync.analysis.view import View
from profsync.blame.costs import LineStacks, line_stacks
from profsync.blame.git import Repo
from profsync.errors import UsageError
from profsync.messages import Flag, Message
from profsync.profiles.selector import Selector, literal_glob
from profsync.query.metrics import require_one_type, with_shared_metric
from profsync.query.query import Query
from profsync.query.versions import joined, still_running

# More profiles than this hardly move the cost of a line, and a server has to send each one.
_MOST_PROFILES = 400


class Build(NamedTuple):
    """Profiles of one version, since lines move from one version to the next."""

    queries: Sequence[Query]
    version: str | None
    target: str
    folders: Sequence[str]  # of local files, the innermost first
    others: int  # the versions that were left out

    @classmethod
    def of(cls, queries: Sequence[Query]) -> "Build":
        """Takes the version that most of the profiles have."""
        rows = [row for query in queries for row in _sampled(query).rows()]
        versions = Counter(row.labels.get("version") for row in rows)
        version = max(versions, key=versions.__getitem__, default=None)
        if version and len(versions) > 1:
            queries = [_of_version(each, version) for each in queries]
        shared = [set(PurePath(row.id).parent.parts) for row in rows if not row.connection]
        parts = PurePath(rows[0].id).parent.parts[::-1] if shared else ()
        folders = [part for part in parts if all(part in each for each in shared)]
        return cls(queries, version, rows[0].target if rows else "", folders[:3], len(versions) - 1)

    @classmethod
    def running(cls, query: Query) -> "Build":
        """Takes the latest version that still runs, and so none that was rolled back."""
        if query.picks and (picked := cls.of([query])).others <= 0:
            return picked
        runs = list(query.runs("version", with_unlabelled=True))
        _require_one_target(target for target, _ in runs)
        deployments = joined(run for _, run in runs)
        if not (named := [each for each in deployments if each.version]):
            return cls.of([query])
        if not (versions := sorted(still_running(deployments) - {""})):  # The label was dropped.
            return cls.of([query.where(Selector(since_nanos=max(e.last for e in named) + 1))])
        query = _of_version(query, *versions)
        return cls.of(query.diff_side(["version=@latest"]).queries if versions[1:] else [query])

    @classmethod
    def built_from(cls, query: Query, repo: Repo, ref: str | None) -> "Build":
        """Takes the version that a ref is of, or else the latest."""
        if ref is not None:
            commit, rows = repo.commit_of(ref), list(_sampled(query).rows())
            versions = {(row.labels.get("version"), row.target) for row in rows}
            for version, target in versions if len(versions) > 1 else ():
                if version and repo.commit_of_version(version, target) == commit:
                    return cls.of([_of_version(query, version)])
        return cls.running(query)

    @property
    def stated_version(self) -> str | None:
        """Returns the label, or else a folder's name that is plainly a version."""
        return self.version or next((e for e in self.folders if re.match(r"v?\d+\.\d", e)), None)

    def find_commit(self, repo: Repo, ref: str | None) -> str | None:
        """Without a `version` label, the name of the files' folder may be one."""
        if ref is not None:
            return repo.commit_of(ref)
        names = [self.version] if self.version else self.folders
        return next(
            filter(None, (repo.commit_of_version(each, self.target) for each in names)), None
        )

    def commit(self, repo: Repo, ref: str | None, flag: str) -> str:
        if commit := self.find_commit(repo, ref):
            return commit
        side, naming = flag.partition("_")[0], ("its commit with ", Flag(flag), ".")
        if not (version := self.stated_version):
            cause = f"The {side}'s profiles do not say which version they are of."
            raise UsageError("no_version", cause, Message("Name ", *naming))
        cause = f"No tag or commit in {repo.root} fits the version {version!r}."
        raise UsageError(
            "no_ref_for_version", cause, Message(repo.how_to_fetch(), " Or name ", *naming)
        )

    def stacks(self, view: View) -> LineStacks:
        by_line = replace(view, by="line")
        plans = [_sampled(query).plan() for query in self.queries]
        cohorts = [cohort for plan in plans for cohort in plan.cohorts]
        require_one_type(cohorts)
        _require_one_target(each.target for each in cohorts)
        samplings = [
            each for q, plan in zip(self.queries, plans, strict=True) for each in q.samplings(plan)
        ]
        by_line = with_shared_metric(by_line, cohorts, samplings, self.queries[0].reporter)
        return line_stacks(chain.from_iterable(plan.profiles(by_line) for plan in plans), by_line)


def _require_one_target(names: Iterable[str]) -> None:
    if len(targets := sorted(set(names) - {""})) > 1:
        cause = f"These profiles are of several services: {', '.join(targets)}."
        raise UsageError("several_targets", cause, Message("Choose one with ", Flag("target"), "."))


def _of_version(query: Query, *versions: str) -> Query:
    return query.where(Selector(labels={"version": tuple(map(literal_glob, versions))}))


def _sampled(query: Query) -> Query:
    return query if query.picks else query.select(sample=_MOST_PROFILES)

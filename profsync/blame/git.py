"""Reads a checkout's history through git itself, and writes nothing in it."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from profsync.errors import UsageError
from profsync.scratch import scratch_folder

_HASH = re.compile(r"(?<![0-9a-z])g?([0-9a-f]{7,40})(?![0-9a-z])")
_RELEASE = re.compile(r"\D*(\d+(?:[.-]\d+)+)(?:\+.*)?")
_FETCH = "Run `git fetch --unshallow --tags`. In GitHub Actions, check out with `fetch-depth: 0`."
_SUBMODULE = "160000"


class FileChange(NamedTuple):
    """The object ids are empty where the file does not exist."""

    path: str
    old_path: str
    after: str
    befores: tuple[str, ...]  # one for each parent
    is_submodule: bool


class Commit(NamedTuple):
    hash: str
    subject: str
    author: str
    changes: list[FileChange]  # of a merge, only the files that differ from every parent

    def __hash__(self) -> int:
        return hash(self.hash)


class Repo:
    def __init__(self, folder: str | os.PathLike[str] = ".") -> None:
        self.folder = self.root = Path(folder).expanduser().resolve()
        self._variables = {"GIT_OPTIONAL_LOCKS": "0"}
        found = self._try("rev-parse", "--is-bare-repository", "--show-cdup")
        if found.returncode:
            reason = found.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise UsageError(
                "no_checkout",
                f"{self.folder} is not a git checkout ({reason}).",
                "Run this in the service's repo, or name it with --git.",
            )
        self.root = (self.folder / "".join(found.stdout.decode().split()[1:])).resolve()
        self._trees: dict[str, dict[str, str]] = {}
        self._blobs: dict[str, bytes] = {"": b""}
        self._fetch_elsewhere()

    def commit_of(self, ref: str) -> str:
        """Returns the full hash of a ref that a person gave."""
        if commit := self._resolve(ref):
            return commit
        raise UsageError("no_such_ref", f"{self.root} has no commit {ref!r}.", self.how_to_fetch())

    def commit_of_version(self, version: str, target: str = "") -> str | None:
        """Finds the commit that a version names: by a tag, or by a hash within the version.

        A branch never counts, since it has moved on since the build.
        """
        tags = self._text("for-each-ref", "--format=%(refname:strip=2)", "refs/tags").split("\n")
        # Such as `orders-1-4-0`. But `1.4.0-rc1` and `1.4.0-3-g37072d4` are not that release.
        release = _RELEASE.fullmatch(version)
        numbers = _tags(release[1].replace("-", "."), target, tags) if release else []
        refs = (
            *(f"refs/tags/{tag}" for tag in _tags(version, target, tags)),
            *_HASH.findall(version.lower()),
            *(f"refs/tags/{tag}" for tag in numbers),
        )
        return next(filter(None, map(self._resolve, refs)), None)

    def how_to_fetch(self) -> str:
        return _FETCH if self._is_shallow() else "If it was pushed, run `git fetch --tags`."

    def commits(self, base: str, head: str) -> list[Commit]:
        """Lists what the head has and the base lacks, parents first, but no shared cherry-pick."""
        self._require_history(base, head)
        log = self._text(
            *("log", "--topo-order", "--reverse", "--cherry-pick", "--right-only", "--root"),
            *("-c", "--raw", "-z", "--no-abbrev", "--find-renames", "--no-show-signature"),
            *("--no-relative", "--encoding=UTF-8", "--format=%H%x00%s%x00%aN"),
            *(f"{base}...{head}", "--"),
        )
        return list(_parse_log(iter(log.split("\0"))))

    def tree(self, commit: str) -> dict[str, str]:
        """Maps each file's path to its object id."""
        if commit not in self._trees:
            entries = self._text("ls-tree", "-r", "-z", commit).split("\0")[:-1]
            split = (entry.split("\t", 1) for entry in entries)
            self._trees[commit] = {
                path: about.rpartition(" ")[2] for about, path in split if " blob " in about
            }
        return self._trees[commit]

    def working_files(self) -> list[str]:
        """Lists the tracked files that exist, and the new ones that are not ignored."""
        listed = self._text("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        paths = dict.fromkeys(listed.split("\0")[:-1])
        return [path for path in paths if os.path.lexists(self.root / path)]

    def changed_since(self, commit: str) -> list[str]:
        """Lists a commit's files that may differ in the working tree. `git diff` would write."""
        return self._text("diff-index", "--name-only", "-z", "--diff-filter=M", commit, "--").split(
            "\0"
        )[:-1]

    def submodules(self, commit: str) -> dict[str, str]:
        entries = self._text("ls-tree", "-r", "-d", "-z", commit).split("\0")[:-1]
        split = (entry.split("\t", 1) for entry in entries if entry.startswith(_SUBMODULE))
        return {path: about.rpartition(" ")[2] for about, path in split}

    def load(self, object_ids: Iterable[str]) -> None:
        """Reads many files in one run of git, ahead of `blob`."""
        wanted = list(set(object_ids) - self._blobs.keys())
        if not wanted:
            return
        output, start = self._run("cat-file", "--batch", stdin="\n".join(wanted).encode()), 0
        for object_id in wanted:
            end = output.index(b"\n", start)
            size = output[start:end].rpartition(b" ")[2]
            if not size.isdigit():
                cause = f"{self.root} lacks the contents of some files in its history."
                raise UsageError("missing_objects", cause, "Clone it without --filter.")
            self._blobs[object_id] = output[end + 1 : end + 1 + int(size)]
            start = end + 2 + int(size)

    def blob(self, object_id: str) -> bytes:
        self.load([object_id])
        return self._blobs[object_id]

    def file(self, ref: str, path: str) -> bytes:
        """Returns one file without listing the tree, or nothing if the ref lacks it."""
        return self._try("cat-file", "blob", "--end-of-options", f"{ref}:{path}").stdout

    def copy(self, commit: str, folder: Path) -> None:
        """Writes a commit's files. `git archive` would leave out those marked export-ignore."""
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            whole = "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"
            self._run(*whole, "read-tree", commit, variables=index)
            self._run(*whole, "checkout-index", "--all", f"--prefix={folder}/", variables=index)
        for path, pinned in self.submodules(commit).items():
            if (self.root / path / ".git").exists():
                Repo(self.root / path).copy(pinned, folder / path)

    def _fetch_elsewhere(self) -> None:
        """A partial clone fetches files as they are read, and would keep them in `.git`."""
        objects = self.root / self._text("rev-parse", "--git-path", "objects").removesuffix("\n")
        if any(objects.glob("pack/*.promisor")):
            scratch = scratch_folder(self, "profsync-objects-")
            (scratch / "info").mkdir()
            (scratch / "info/alternates").write_bytes(os.fsencode(objects))
            # Housekeeping after a fetch would write in `.git` too.
            settings = f"{os.environ.get('GIT_CONFIG_PARAMETERS', '')} 'maintenance.auto=false'"
            self._variables |= {
                "GIT_OBJECT_DIRECTORY": str(scratch),
                "GIT_CONFIG_PARAMETERS": settings.strip(),
            }

    def _resolve(self, ref: str) -> str | None:
        if "\0" in ref or ref.startswith(("-", "^")):
            return None
        found = self._try("rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")
        return None if found.returncode else found.stdout.decode().strip()

    def _is_shallow(self) -> bool:
        return self._text("rev-parse", "--is-shallow-repository").strip() == "true"

    def _require_history(self, base: str, head: str) -> None:
        """In a shallow clone, a commit whose parents were cut off seems to have none."""
        if self._is_shallow() and self._text("rev-list", "--max-parents=0", f"{base}...{head}"):
            cause = f"{self.root} is a shallow clone, and lacks commits between the two versions."
            raise UsageError("shallow_clone", cause, _FETCH)

    def _text(self, *arguments: str) -> str:
        return self._run(*arguments).decode(errors="surrogateescape")

    def _run(
        self, *arguments: str, stdin: bytes = b"", variables: dict[str, str] | None = None
    ) -> bytes:
        done = self._try(*arguments, stdin=stdin, variables=variables)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            raise UsageError("git_failed", f"git could not read {self.root}: {reason}")
        return done.stdout

    def _try(
        self, *arguments: str, stdin: bytes = b"", variables: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        env = os.environ | self._variables | (variables or {})
        command = ["git", "-C", str(self.root), *arguments]
        try:
            return subprocess.run(command, input=stdin, capture_output=True, env=env, check=False)
        except FileNotFoundError:
            raise UsageError("no_git", "git is not installed.", "Install it.") from None


def _tags(name: str, target: str, tags: list[str]) -> list[str]:
    """Lists the tags for a version. A monorepo puts the service's name before it."""
    bare = re.escape(name.removeprefix("v"))
    pattern = re.compile(rf"(?:(.*\D)[/@_-])?v?{bare}")
    prefixes = {tag: found[1] or "" for tag in tags if (found := pattern.fullmatch(tag))}
    if own := [tag for tag, prefix in prefixes.items() if target and prefix.endswith(target)]:
        return own
    plain = sorted((tag for tag, prefix in prefixes.items() if not prefix), key=name.__ne__)
    is_neutral = len(prefixes) == 1 and (not target or re.match(r"rel|ver|prod", min(prefixes)))
    return plain or (list(prefixes) if is_neutral else [])


def _parse_log(fields: Iterator[str]) -> Iterator[Commit]:
    commit = None
    for field in filter(None, (each.lstrip("\n") for each in fields)):
        if not field.startswith(":"):
            if commit:
                yield commit
            commit = Commit(field, next(fields), next(fields), [])
            continue
        assert commit
        *words, status = field.lstrip(":").split()
        modes, objects = words[: len(words) // 2], words[len(words) // 2 :]
        *befores, after = (each if each.strip("0") else "" for each in objects)
        old_path = next(fields)
        path = next(fields) if len(befores) == 1 and status[0] in "RC" else old_path
        commit.changes.append(
            FileChange(path, old_path, after, tuple(befores), _SUBMODULE in modes)
        )
    if commit:
        yield commit

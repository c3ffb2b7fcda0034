"""Finds the file, the function and the statement that a frame stands for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple, Self

from profsync.analysis.batch import Frame
from profsync.analysis.functions import Kind, origin_of
from profsync.analysis.functions.paths import installed_path, standard_path
from profsync.analysis.functions.repo_paths import recorded_path
from profsync.blame.costs import Name, name_of
from profsync.blame.git import Repo
from profsync.blame.syntax import Role, Scope, Source, Statement, is_parsed
from profsync.profiles.symbols import Language, symbol_of

_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_MOST_NAMESAKES = 30  # files of one name that are opened to see which has the function
_MOST_MODULES = 200
_MODULE = re.compile(rb'(?m)(?:^module\s+"?|"name"\s*:\s*")([^\s"]+)')


def own_pattern(repo: Repo, ref: str) -> str | None:
    """Returns a pattern for own code, if profiles alone show the repo's Go module as a library."""
    if not (found := _MODULE.search(repo.file(ref, "go.mod"))):
        return None
    module = found[1].decode(errors="replace")
    if origin_of(Frame(f"{module}/a.F", f"{module}/a/a.go")).kind is not Kind.DEPENDENCY:
        return None
    return rf"^main\.|^{re.escape(module)}[./]"


class Place(NamedTuple):
    scope: Scope
    statements: list[Statement]  # the one at the frame's line, or else all that it may be at
    is_exact: bool


class Files:
    """The files of one commit, or of the working tree."""

    def __init__(
        self,
        paths: Collection[str],
        read: Callable[[str], bytes],
        hint: str = "",
        load: Callable[[Iterable[str]], None] = lambda _: None,
    ) -> None:
        """`hint` holds words, such as the service's name, that choose among a monorepo's files."""
        self.paths, self.read, self.load = paths, read, load
        self._hint = set(_parts(hint))
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._by_name[_name_of_file(path)].append(path)
        self._sources: dict[str, Source] = {}
        self._paths: dict[str, str] = {}
        self._places: dict[Frame, Place | None] = {}
        self._roots: dict[str, str] = {}  # where a recorded folder lies in the repo
        self._modules = cache(self._find_modules)

    @classmethod
    def at(cls, repo: Repo, commit: str, target: str = "") -> Self:
        tree = repo.tree(commit)
        return cls(
            tree,
            lambda path: repo.blob(tree[path]),
            _hint(repo, target),
            lambda paths: repo.load(map(tree.__getitem__, paths)),
        )

    @classmethod
    def of_working_tree(cls, repo: Repo, target: str = "") -> Self:
        paths = {path for path in repo.working_files() if (repo.root / path).is_file()}
        return cls(paths, lambda path: (repo.root / path).read_bytes(), _hint(repo, target))

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(path, self.read(path))
        return self._sources[path]

    def named(self, *stems: str, near: str, most: int = 3) -> list[str]:
        """Lists the files of those names, in the language of another, that lie nearest to it."""
        suffix = posixpath.splitext(near)[1]
        paths = (
            path for stem in stems for path in self._by_name.get(_name_of_file(stem + suffix), ())
        )
        return sorted(paths, key=lambda e: (-len(posixpath.commonprefix([e, near])), e))[:most]

    def beside(self, path: str) -> list[str]:
        return self._by_folder[posixpath.dirname(path)]

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        folders = defaultdict(list)
        for path in self.paths:
            folders[path.rpartition("/")[0]].append(path)
        return folders

    def namesakes(self, path: str) -> list[str]:
        return self._by_name.get(_name_of_file(path), [])

    def prepare(self, frames: Sequence[Frame]) -> None:
        """Reads their files at once. Those that leave no doubt show where the others lie."""
        wanted = []
        for frame in {frame.file: frame for frame in frames}.values():
            recorded, fitting = self._fitting(frame)
            wanted += [path for path, _ in fitting[:_MOST_NAMESAKES]]
            best = [path for path, shared in fitting if shared == fitting[0][1]]
            if len(best) == 1 and (fitting[0][1] > 1 or (len(fitting) == 1 and "/" not in best[0])):
                shared = fitting[0][1]
                self._roots.setdefault(_above(recorded, shared), _above(best[0], shared))
        self.load(wanted)
        for frame in frames:  # A closure has no name to check its file by, and follows these.
            if name_of(frame).name:
                self.path_of(frame)

    def path_of(self, frame: Frame) -> str | None:
        """Returns the path in the repo, or None for code that is not in it."""
        key = recorded_path(frame) or frame.name
        if key not in self._paths and (path := self._choose(frame)):
            self._paths[key] = path
        return self._paths.get(key)

    def place_of(self, frame: Frame) -> Place | None:
        if frame not in self._places:
            path = self.path_of(frame)
            self._places[frame] = _place_in(self.source(path), frame) if path else None
        return self._places[frame]

    def _fitting(self, frame: Frame) -> tuple[str, list[tuple[str, int]]]:
        """Lists the files that share the end of the frame's path, with how much, the most first."""
        recorded = _recorded(frame)
        namesakes = self._by_name.get(_name_of_file(recorded))
        if not namesakes:
            return recorded, []
        if path := self._by_module(recorded):
            if path in self.paths:
                return recorded, [(path, path.count("/") + 2)]
            if path.endswith(".go") and not any(e.endswith(recorded) for e in namesakes):
                return recorded, []
        least, kind = 1, origin_of(frame).kind
        if kind < Kind.UNSURE:
            # A library's file is in the repo only if it is vendored, or is the repo's own package.
            if kind is Kind.RUNTIME or (standard_path(recorded) and not installed_path(recorded)):
                return recorded, []
            least = max(2, (installed_path(recorded) or recorded.lstrip("/")).count("/") + 1)
        parts = re.sub(r"@v\d[^/]*", "", recorded).split("/")[-2::-1]
        shared = {
            path: 1 + len(posixpath.commonprefix([parts, path.split("/")[-2::-1]]))
            for path in namesakes
        }
        fitting = [(path, count) for path, count in shared.items() if count >= least]
        return recorded, sorted(fitting, key=lambda each: -each[1])

    def _by_module(self, recorded: str) -> str | None:
        """Places a path that has the name of one of the repo's modules, though as a library's."""
        if recorded.endswith(".go"):
            manifest = "go.mod"
        elif "/node_modules/" in recorded:
            manifest, recorded = "package.json", recorded.rpartition("/node_modules/")[2]
        else:
            return None
        for name, folder in self._modules(manifest):
            if recorded.startswith(f"{name}/"):
                return posixpath.join(folder, recorded.removeprefix(f"{name}/"))
        return None

    def _find_modules(self, manifest: str) -> list[tuple[str, str]]:
        """Lists each module's name and folder, the longest name first."""
        paths = self._by_name.get(manifest, [])[:_MOST_MODULES]
        self.load(paths)
        found = ((_MODULE.search(self.read(each)), posixpath.dirname(each)) for each in paths)
        names = [(name[1].decode(errors="replace"), folder) for name, folder in found if name]
        return sorted(names, key=lambda each: -len(each[0]))

    def _choose(self, frame: Frame) -> str | None:
        recorded, fitting = self._fitting(frame)
        name = name_of(frame)
        word = name.called_as.encode(errors="replace")
        words = self._hint | set(_parts(posixpath.dirname(recorded)))

        def likelihood(each: tuple[str, int]) -> tuple[int, bool, int, int]:
            path, shared = each
            is_under_root = self._roots.get(_above(recorded, shared)) == _above(path, shared)
            return shared, is_under_root, len(words.intersection(_parts(path))), -len(path)

        likeliest = sorted(fitting, key=likelihood, reverse=True)[:_MOST_NAMESAKES]

        def holds(path: str, shared: int) -> bool:
            if (
                shared > 1
                or "/" not in path
                or likelihood((path, shared))[1]
                or not is_parsed(path)
            ):
                return word in self.read(path)
            # A file's name alone says too little.
            return (
                bool(word)
                and word in self.read(path)
                and _place_in(self.source(path), frame._replace(line=0)) is not None
            )

        holding = [each for each in likeliest if holds(*each)]
        if not holding:
            is_whole = likeliest and likeliest[0][1] > max(1, likeliest[0][0].count("/"))
            return likeliest[0][0] if is_whole else None
        tied = [each[0] for each in holding if likelihood(each)[:2] == likelihood(holding[0])[:2]]
        if len(tied) > 1 and frame.line:
            tied = [path for path in tied if _at_line(self.source(path), frame, name)] or tied
        return tied[0]


def _place_in(source: Source, frame: Frame) -> Place | None:
    name = name_of(frame)
    if statement := _at_line(source, frame, name):
        if symbol_of(frame).language is not Language.NODE or not _starts_function(statement):
            return Place(statement.scope, [statement], True)
        # Node's agent gives a function only the line where it starts.
        inside = [each for each in statement.scope.statements if statement in each.ancestors()]
        return Place(statement.scope, inside or [statement], False)
    scopes = source.functions(name.name) or source.functions(name.called_as)
    if not scopes and symbol_of(frame).language is Language.NODE:  # which names it by its class
        scopes = [each for each in source.functions("constructor") if each.owner == name.name]
    scopes = [each for each in scopes if each.owner == name.owner] or scopes
    statements = [each for scope in scopes for each in scope.statements]
    return Place(scopes[0], statements, False) if scopes else None


def _at_line(source: Source, frame: Frame, name: Name) -> Statement | None:
    """Returns None unless the line lies in a function of the frame's name."""
    is_compiled = posixpath.splitext(source.path)[1] != posixpath.splitext(_recorded(frame))[1]
    statement = source.at(frame.line) if frame.line > 0 and not is_compiled else None
    if not statement:
        return None
    scope = statement.scope
    if symbol_of(frame).language is Language.NODE and name.name not in (scope.name, scope.owner):
        on_line = (
            each for each in source.functions(name.name) if each.statements[0].line == frame.line
        )
        return next(
            (each.statements[0] for each in on_line),
            None if name.name and scope.name else statement,
        )
    fits = scope.name in ("", name.name, name.called_as) or name.name == scope.owner
    return statement if fits or name.is_closure or not is_parsed(source.path) else None


def _starts_function(statement: Statement) -> bool:
    return statement.role is Role.HEADER or bool({"=>", "function"} & set(statement.tokens))


def _recorded(frame: Frame) -> str:
    """Without a file, a Java class still says where it lies."""
    symbol = symbol_of(frame)
    if not symbol.file and symbol.language is Language.JAVA:
        found = re.search(
            r"((?:[a-z_]\w*[./])*[A-Z]\w*)", symbol.name.partition("(")[0].split()[-1]
        )
        return f"{found[1].replace('.', '/')}.java" if found else ""
    return posixpath.normpath(recorded_path(frame).removeprefix("file://"))


def _name_of_file(path: str) -> str:
    """TypeScript runs as JavaScript of the same name."""
    return _SCRIPT.sub(".js", path.rpartition("/")[2])


def _above(path: str, parts: int) -> str:
    return "/".join(path.split("/")[:-parts])


def _parts(text: str) -> list[str]:
    return re.findall(r"[a-z\d]+", text.lower())


def _hint(repo: Repo, target: str) -> str:
    return f"{target} {repo.folder.relative_to(repo.root)}"

"""What a statement depends on: its function's variables, and names that are defined elsewhere."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

from profsync.blame.costs import Name
from profsync.blame.edits import EMPTIES, MEMO, is_memo, stem_of
from profsync.blame.places import Files
from profsync.blame.syntax import Role, Statement, guards_of, is_check, is_parsed

CHECK = 0.4  # the weight of a guard that only ends its function with an error

_HOPS = 4
_SHORTEST_SHARED = 2  # letters of a name that is followed to another file
_FAINT = 0.2  # the weight below which a name is not followed
_FEW_PLACES = 2  # A name that is set in more places says less about each.
_WORDS_APART = bytes(each if each > 127 or chr(each).isalnum() else ord(" ") for each in range(256))
_MOST_RELATED = 40  # files in which a name is looked for, if no changed file defines it
_MOST_NAMES = 200
_LONGEST = 400  # tokens of a statement, and entries of a table; the rest is data
_LARGEST_RELATED = 100_000  # bytes
_MOST_DEFINITIONS = 12  # a name that is set more often than this says nothing
_CONFIGURATION = re.compile(
    r"\.(?:ya?ml|json|toml|ini|cfg|conf|properties|env|tfvars)$|(?:^|/)(?:Dockerfile|\.env)"
)
_NOT_DEPLOYED = re.compile(
    r"(?:^|/)(?:tests?|__tests__|testdata|docs?|examples?|\.github)/|(?:^|/)test_[^/]*$|(?:_test|\.test|\.spec|Test)\.\w+$|-lock\."
    r"|(?:^|/)(?:\.(?!env)[^/]*|package\.json|pyproject\.toml|tox\.ini|setup\.cfg)$"
)
_EVERYONE_S = frozenset(
    ["self", "this", "cls", "length", "prototype", "module", "exports", "require"]
)
_SETTINGS = re.compile(r"(?i)conf|cfg|setting|env$|flags")
# As in getenv("SIZE"), in Spring's "${cache.size:8}", and in Go's tag yaml:"size"
_KEY = re.compile(r'"(?:\w+:"|[${]*)(?:[\w-]+\.)*([\w-]{4,})(?:[:},"].*)?')
_DISTINCTIVE = re.compile(r"[A-Z][A-Z\d]*_[A-Z\d_]+|(?=.{10})\w*(?:[a-z]_[a-z]|[a-z][A-Z])\w*")


class Reading(NamedTuple):
    name: str
    weight: float  # 1 if the statement or a guard of it reads the name, and less with each step
    path: str  # of the file that reads it
    is_key: bool  # as in `config["size"]` and `config.size`


class Reached(NamedTuple):
    names: dict[str, Reading]
    feeders: dict[Statement, Reading]  # that give one of those its value, as an argument does
    members: set[str]  # those of the names that may be a field or a key
    caches: dict[str, Reading]  # by their own names, and by those of the functions that set them

    def key(self, key: str) -> Reading | None:
        """Finds the reading of a configuration's key, which code may spell in another way."""
        alike = (each for name, each in self.names.items() if spelling(name) == spelling(key))
        return max(alike, key=lambda each: (each.is_key, each.weight), default=None)


class _Reader(NamedTuple):
    statement: Statement
    weight: float
    unread: set[str]  # its names that are beside the point


def inputs_of(statement: Statement, unread: Collection[str] = ()) -> list[Statement]:
    """Lists the statements of its function that give a value to what it or its guards read."""
    guards = (each for each in guards_of(statement) if not is_check(each, statement))
    readers, found = [statement, *guards], []
    seen = set(readers)
    loops = {each for each in readers if each.role is Role.LOOP}
    for _ in range(2):
        names = {name for each in readers for name in each.names - each.binds}.difference(unread)
        readers = [
            each
            for each in statement.scope.statements
            if each not in seen
            and each.role is not Role.HEADER
            and (
                each.line <= statement.line
                or (each.sets and not each.binds and loops.intersection(each.ancestors()))
            )
            and names & (each.binds | each.sets)
        ]
        seen.update(readers)
        found += readers
    return found


def may_set(statement: Statement, name: str, is_member: bool) -> bool:
    """Tells a namesake from what other code reads. `is_member` says that it reads `x.name`."""
    if name in statement.keys or not statement.is_in_function or statement.role is Role.HEADER:
        return True
    if (".", name) in pairwise(statement.tokens):
        return is_member or statement.path.endswith(".java")  # which reads fields by bare names
    # A variable that its function fills is mostly handed on, but then under any name.
    is_global = any(each.tokens[:1] == ("global",) for each in statement.scope.statements)
    return is_global or name not in statement.scope.locals


def users_of(statement: Statement) -> list[Statement]:
    """Lists the later statements of its function that hand on or store what it made."""
    names, found = statement.binds | statement.sets, []
    for each in statement.scope.statements:
        if (
            each.line > statement.line
            and names & each.names
            and (each.calls or each.sets or each.binds)
        ):
            names = names | each.binds
            found.append(each)
    return found


def stores_of(statement: Statement) -> list[Statement]:
    """Lists the statements that keep its result where its guards look for it, as a cache does."""
    guards = [each for each in guards_of(statement) if each.role is Role.BRANCH]
    guards = [each for each in guards if not is_check(each, statement)]
    tested = {name for each in guards for name in each.names}
    earlier = (each for each in statement.scope.statements if each.line < statement.line)
    tested.update(*(each.names for each in earlier if each.binds & tested))
    kept = tested - statement.scope.locals
    return [each for each in users_of(statement) if each.sets & kept]


class Reach:
    """Follows names through the head's files. It knows no types, so files have to be connected."""

    def __init__(self, files: Files, changed: Collection[str]) -> None:
        self._files = files
        self._changed = {
            path
            for path in changed
            if path in files.paths
            and not _NOT_DEPLOYED.search(path)
            and (is_parsed(path) or _CONFIGURATION.search(path))
        }
        files.load(self._changed)
        self._words = cache(self._words_of)
        self._holders: dict[str, list[str]] = defaultdict(list)
        for path in sorted(self._changed):
            for word in self._words(path):
                self._holders[word].append(path)
        self._definitions = cache(self._find_definitions)
        self._calls, self._related = cache(self._find_calls), cache(self._find_related)
        self._inputs, self._outside = cache(inputs_of), cache(_outside_names)
        self.names: set[str] = set()  # that were followed
        self._is_another_service_s = cache(self._has_nearer_twin)
        self.paths: set[str] = set()  # the changed files that mention a name that was followed

    def of(
        self, statements: Mapping[Statement, float], follows_value: bool, callee: str
    ) -> Reached:
        """Starts from the statements that a site may be, each with its weight.

        `follows_value` adds what takes their results. A `callee` narrows them to that one call.
        """
        reached = Reached({}, {}, set(), {})
        level = [
            reader._replace(weight=reader.weight * weight)
            for statement, weight in statements.items()
            for reader in self._readers(statement, follows_value, callee)
        ]
        for path, owner in dict.fromkeys((each.path, each.scope.owner) for each in statements):
            for each in self._files.source(path).mentioning(owner) if owner else ():
                if each.role is Role.CLASS and owner in each.sets:
                    self._feed(reached, each, Reading(owner, 0.5, each.path, False))
        for _ in range(_HOPS):
            level = self._step(level, reached)
        return reached

    def _readers(self, statement: Statement, follows_value: bool, callee: str) -> list[_Reader]:
        head = [each for each in statement.ancestors() if each.role is Role.HEADER]
        readers = [(each, 1.0) for each in (statement, *head)]
        readers += [
            (each, CHECK if is_check(each, statement) else 1) for each in guards_of(statement)
        ]
        near = self._inputs(statement) + (users_of(statement) if follows_value else [])
        if any(is_memo(each) for each in near + guards_of(statement)):
            # How a cache is filled decides how often the code behind it runs.
            near += filter(is_memo, statement.scope.statements)
        readers += [(each, 0.9) for each in near]
        # What takes a call's result has no say in its cost, and the callee has sites of its own.
        later = {callee, *statement.takers.get(callee, ()), *statement.sets} if callee else set()
        return [
            _Reader(each, weight, later if each is statement and not follows_value else set())
            for each, weight in readers
        ]

    def is_deployed(self, path: str) -> bool:
        """Says whether a changed file is code or configuration, and not a test or a manual."""
        return path in self._changed

    def nearest(self, paths: Collection[str], most: int) -> list[str]:
        """Lists the changed files that share most of their folders with one of these."""
        folders = {tuple(each.split("/")[:-1]) for each in paths}
        above = {each[:depth] for each in folders for depth in range(len(each) + 1)}

        def distance(path: str) -> tuple[int, int, str]:
            parts = tuple(path.split("/")[:-1])
            shared = max(
                depth for depth in range(len(parts) + 1) if not depth or parts[:depth] in above
            )
            return len(parts) - shared, -shared, path

        return sorted(self._changed, key=distance)[:most]

    def is_used(self, statement: Statement) -> bool:
        """Says whether other code may read the constant that it defines. Anything else is."""
        is_entry = statement.parent and statement.parent.sets
        if statement.is_in_function or is_entry or not is_parsed(statement.path):
            return True
        path, source = statement.path, self._files.source(statement.path)
        others = {*self._related(path), *self._files.beside(path)[:_MOST_RELATED]}
        return not statement.sets or any(
            any(each is not statement and name in each.names for each in source.mentioning(name))
            or len(self._holders.get(spelling(name), ())) > 1
            or any(spelling(name) in self._words(e) for e in others - {path} if is_parsed(e))
            for name in statement.sets
        )

    def mention(self, words: Iterable[str]) -> None:
        """Adds the changed files that hold any of the words to `paths`."""
        for word in words:
            self.paths.update(self._holders.get(spelling(word), [])[: _MOST_DEFINITIONS * 4])

    def _step(self, readers: list[_Reader], reached: Reached) -> list[_Reader]:
        """Notes what the statements read, and returns the statements that define it."""
        new, of_caches = [], set()
        for reader, weight, unread in sorted(readers, key=lambda each: -each.weight):
            for name, is_key, is_member in self._outside(reader):
                if is_member:
                    reached.members.add(name)
                if known := reached.names.get(name):
                    if is_key:
                        reached.names[name] = known._replace(is_key=True)
                elif name not in unread and weight >= _FAINT and len(reached.names) < _MOST_NAMES:
                    new.append(Reading(name, weight, reader.path, is_key))
                    reached.names[name] = new[-1]
                    of_caches |= {name} if is_memo(reader) else set()
        self.names.update(each.name for each in new)
        found: list[_Reader] = []
        fed: dict[Statement, float] = {}  # In a long function most names have the same feeders.
        for reading in new:
            definitions = [
                each
                for each in self._definitions(reading.name, reading.path)
                if may_set(each, reading.name, reading.name in reached.members)
            ]
            places = len({e.scope for e in definitions if e.scope.name and _gives_value(e)})
            if places > _FEW_PLACES and not MEMO.search(reading.name):
                reading = reading._replace(weight=reading.weight * (_FEW_PLACES / places) ** 0.35)
                reached.names[reading.name] = reached.names[reading.name]._replace(
                    weight=reading.weight
                )
            if len(definitions) > _MOST_DEFINITIONS:
                definitions = [each for each in definitions if each.path == reading.path]
            for each in definitions[:_MOST_DEFINITIONS]:
                if MEMO.search(reading.name) and each.role is not Role.HEADER:
                    self._note_cache(reached, reading, each)
                if each.role is Role.HEADER:
                    weight = reading.weight * (0.95 if reading.name in of_caches else 0.6)
                    found += (_Reader(part, weight, set()) for part in each.scope.statements)
                    continue
                value = each.keys.get(reading.name) if reading.name not in each.sets else None
                unread = each.names.difference(value) if value is not None else set()
                found.append(_Reader(each, 0.85 * reading.weight, unread))
                for feeder, weight in self._feeders(each, unread, reached):
                    if (part := weight * reading.weight) > fed.get(feeder, 0):
                        fed[feeder] = part
                        self._feed(reached, feeder, reading._replace(weight=part))
                        found.append(_Reader(feeder, 0.85 * part, set()))
        return found

    def _feeders(
        self, definition: Statement, unread: set[str], reached: Reached
    ) -> Iterator[tuple[Statement, float]]:
        """Yields what gives a definition its value under another name, with its weight."""
        scope = definition.scope
        if not scope.name:
            entries = [each for each in scope.statements[:_LONGEST] if each.parent is definition]
            is_looked_up = any(key in reached.names for e in entries for key in e.sets)
            if "type" not in definition.tokens[:1] and not is_looked_up:
                yield from ((each, 0.8) for each in entries)
            return
        if is_memo(definition):  # These decide whether a cache is filled.
            yield from ((each, 0.9) for each in definition.ancestors() if each.role is Role.BRANCH)
        inputs = self._inputs(definition, frozenset(unread))
        yield from ((each, 0.8) for each in inputs)
        header = scope.statements[0]
        read = (definition.names - unread).union(*(each.names for each in inputs))
        parameters = _given(definition, header)
        if used := [place for place, each in enumerate(parameters) if each in read]:
            yield header, 0.85
            name = Name(scope.name, scope.owner, False).called_as
            for each in self._calls(name, definition.path):
                if each.arguments > used[0] or read.intersection(each.keys):
                    yield each, 0.8
                    handed = (e for e in self._inputs(each) if e.binds & each.names)
                    yield from ((e, 0.7) for e in handed)

    def _note_cache(self, reached: Reached, cache: Reading, definition: Statement) -> None:
        for name in filter(None, (cache.name, definition.scope.name)):
            reached.caches.setdefault(name, cache)
            if EMPTIES.search(name):
                self.mention([name])

    def _feed(self, reached: Reached, statement: Statement, reading: Reading) -> None:
        reached.feeders.setdefault(statement, reading)
        if statement.path in self._changed:
            self.paths.add(statement.path)

    def _find_calls(self, name: str, home: str) -> list[Statement]:
        holders = self._holders.get(spelling(name), [])[: _MOST_DEFINITIONS * 4]
        # The code that hands a setting to a constructor has seldom changed itself.
        wiring = self._files.named("main", "app", "server", near=home)
        found = [
            each
            for path in dict.fromkeys([home, *holders, *wiring])
            if is_parsed(path) and self.is_connected(Reading(name, 1, path, False), home)
            for each in self._files.source(path).mentioning(name)
            if any(name == called for called, _ in each.calls)
        ]
        return found if len(found) <= _MOST_DEFINITIONS else []

    def is_connected(self, reading: Reading, path: str) -> bool:
        """Says whether a name in one file may mean something that another defines."""
        if self._is_another_service_s(reading.name, reading.path, path):
            return False
        if not is_parsed(path):
            # A configuration has many a `name` and `version` that mean something else.
            return reading.is_key or bool(
                re.search(r"[a-zA-Z][_-][a-zA-Z]|[a-z][A-Z]", reading.name)
            )
        if len(reading.name) < _SHORTEST_SHARED:
            return path == reading.path
        folder = posixpath.dirname(path)
        is_one_package = folder == posixpath.dirname(reading.path) and path.endswith(
            (".go", ".java")
        )
        return (
            path == reading.path
            or is_one_package
            or spelling(stem_of(path)) in self._words(reading.path)
            or (
                _is_package(path)
                and spelling(posixpath.basename(folder)) in self._words(reading.path)
            )
            or bool(_DISTINCTIVE.fullmatch(reading.name))
        )

    def may_mean(self, reader: str, name: str, path: str) -> bool:
        return not is_parsed(reader) or self.is_connected(Reading(name, 1, reader, False), path)

    def _has_nearer_twin(self, name: str, reader: str, path: str) -> bool:
        """In a monorepo, each service may have a `config.py` that sets the same name."""
        ours, theirs = reader.split("/")[:-1], path.split("/")[:-1]
        depth = len(posixpath.commonprefix([ours, theirs]))
        if depth == min(len(ours), len(theirs)):
            return False
        own, other = ("/".join(each[: depth + 1]) + "/" for each in (ours, theirs))
        twins = [
            each
            for each in self._files.namesakes(path)
            if each.startswith(own) and not _NOT_DEPLOYED.search(each)
        ]
        if not twins or spelling(theirs[depth]) in self._words(reader):  # as in an import
            return False
        if not is_parsed(path):
            # A folder without code, such as `deploy`, may override the service's own file.
            return any(spelling(name) in self._words(each) for each in twins) and any(
                each.startswith(other) and is_parsed(each) for each in self._files.paths
            )
        return any(
            name in each.sets and each.role is not Role.IMPORT and each.tokens.count(name) == 1
            for twin in twins
            for each in self._files.source(twin).mentioning(name)
        )

    def _find_definitions(self, name: str, reader: str) -> list[Statement]:
        reading = Reading(name, 1, reader, True)
        changed = [
            each
            for each in self._holders.get(spelling(name), ())
            if self.is_connected(reading, each)
        ]
        self.paths.update(changed[: _MOST_DEFINITIONS * 4])
        paths = dict.fromkeys(
            [
                reader,
                *changed[: _MOST_DEFINITIONS * 4],
                *self._files.named("settings", "config", near=reader),
            ]
        )

        def defining(paths: Iterable[str]) -> list[Statement]:
            return [
                each
                for path in paths
                if is_parsed(path)
                for each in self._files.source(path).mentioning(name)
                if (name in each.sets or name in each.keys) and self.is_connected(reading, path)
            ]

        found = defining(paths)
        if not any(map(_gives_value, found)):
            found += defining(each for each in self._related(reader) if each not in paths)
        return found

    def _find_related(self, path: str) -> list[str]:
        """Lists the files of its package, and those that it names."""
        package = self._files.beside(path) if path.endswith(".go") else []
        words = set(re.findall(r"\w+", self._files.read(path).decode(errors="replace")))
        named = self._files.named(*words, near=path, most=_MOST_RELATED)
        related = [each for each in (*package, *named) if not _NOT_DEPLOYED.search(each)]
        self._files.load(related[:_MOST_RELATED])
        return [e for e in related[:_MOST_RELATED] if len(self._files.read(e)) < _LARGEST_RELATED]

    def _words_of(self, path: str) -> set[str]:
        """Returns the `spelling` of each word, all at once, which is many times as quick."""
        text = self._files.read(path).translate(_WORDS_APART, b"_" if is_parsed(path) else b"_-")
        return set(text.decode(errors="replace").lower().split())


@lru_cache(maxsize=1 << 16)
def spelling(name: str) -> str:
    """Makes `cache-size` in a configuration equal to `CacheSize` in the code."""
    return name.replace("_", "").replace("-", "").lower()


def _is_package(path: str) -> bool:
    return path.endswith(".go") or stem_of(path) in ("__init__", "index")


def _gives_value(definition: Statement) -> bool:
    """A field's declaration does not, and nor does a call that changes what the field holds."""
    return "=" in definition.tokens or bool(definition.keys) or definition.role is Role.HEADER


def _given(definition: Statement, header: Statement) -> list[str]:
    """Names the parameters of its function, but for the object that it is called on."""
    receiver = header.tokens[1:2] if header.path.endswith(".go") and definition.scope.owner else ()
    names = header.binds - {"self", "cls", *receiver}
    return [each for each in dict.fromkeys(header.tokens) if each in names]


def _outside_names(statement: Statement) -> list[tuple[str, bool, bool]]:
    """Lists each name with whether it is read as a configuration's key, and as a field."""
    variables = statement.scope.locals | {statement.scope.name}
    tokens, found = ("", "", *statement.tokens[:_LONGEST]), []
    for of, previous, token in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token in statement.names and (previous == "." or token not in variables):
            if token not in _EVERYONE_S:
                is_key = previous == "." and bool(_SETTINGS.search(of))
                found.append((token, is_key, previous == "."))
        elif key := _KEY.fullmatch(token):
            found.append((key[1], True, True))
    return list(dict.fromkeys(found))

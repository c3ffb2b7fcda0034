"""The `fields=` parameter: `a,b/c,d(e,f)`, with `.` for `/`, and `*` for everything."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Path = tuple[str, ...]

# The response's fields. Those of a map, whose keys are free, are written as "*".
_SCHEMA: dict[str, Any] = {
    "profiles": {
        "name": {},
        "profileType": {},
        "deployment": {"projectId": {}, "target": {}, "labels": {"*": {}}},
        "duration": {},
        "profileBytes": {},
        "labels": {"*": {}},
        "startTime": {},
    },
    "nextPageToken": {},
    "skippedProfiles": {},
}


@dataclass(frozen=True)
class Mask:
    children: dict[str, "Mask"] | None = None
    """The fields to keep; None keeps them all."""

    @classmethod
    def parse(cls, fields: str) -> "Mask":
        """Raises ValueError for bad syntax or an unknown field."""
        if not fields:
            return cls()
        words = deque(re.findall(r"[\w-]+|\S", fields))
        paths = [_resolve(path) for path in _read_list(words, ())]
        if words:
            raise ValueError(f"unexpected '{words[0]}'")
        return cls._of(paths)

    @classmethod
    def _of(cls, paths: list[Path]) -> "Mask":
        if () in paths:
            return cls()
        names = {path[0] for path in paths}
        return cls({name: cls._of([p[1:] for p in paths if p[0] == name]) for name in names})

    def within(self, name: str) -> "Mask | None":
        """The mask for what lies under a field, or None if that field is left out."""
        return self if self.children is None else self.children.get(name)

    def keeps(self, name: str, *rest: str) -> bool:
        inner = self.within(name)
        return inner is not None and (not rest or inner.keeps(*rest))

    def apply(self, value: object) -> object:
        keep = self.children
        if keep is None or not isinstance(value, dict):
            return value
        return {name: keep[name].apply(inner) for name, inner in value.items() if name in keep}


def _read_list(words: deque[str], prefix: Path) -> Iterator[Path]:
    while True:
        path = (*prefix, _read_name(words))
        while _take(words, "/") or _take(words, "."):
            path = (*path, _read_name(words))
        if _take(words, "("):
            yield from _read_list(words, path)
            if not _take(words, ")"):
                raise ValueError("')' is missing")
        else:
            yield path
        if not _take(words, ","):
            return


def _read_name(words: deque[str]) -> str:
    if not words or not re.fullmatch(r"[\w-]+|\*", words[0]):
        raise ValueError("a field name is missing")
    return words.popleft()


def _take(words: deque[str], word: str) -> bool:
    found = bool(words) and words[0] == word
    if found:
        words.popleft()
    return found


def _resolve(path: Path) -> Path:
    """Checks a path against the schema, and spells it as the JSON does."""
    resolved: list[str] = []
    schema = _SCHEMA
    for name in path[:-1] if path[-1] == "*" else path:
        camel_case = re.sub(r"_([a-z])", lambda match: match[1].upper(), name)
        if "*" in schema:
            resolved.append(name)
            schema = schema["*"]
        elif camel_case in schema:
            resolved.append(camel_case)
            schema = schema[camel_case]
        else:
            raise ValueError(f"cannot find matching fields for path '{'.'.join(path)}'")
    return tuple(resolved)

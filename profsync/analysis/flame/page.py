"""Puts the viewer and its data into one HTML file."""

import base64
import hashlib
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from string import Template

import msgspec

_IMPORT = re.compile(r'^import \{[^}]*\} from "([\w./]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_OF_NODES = ("parent", "name", "own")


def render(flame: Mapping[str, object]) -> str:
    script = "".join(_modules("viewer/file.js", set()))
    # msgspec is far quicker with the nodes, but refuses the name of a file that is not UTF-8.
    fields = {
        name: value if name in _OF_NODES else msgspec.Raw(json.dumps(value, separators=(",", ":")))
        for name, value in flame.items()
    }
    data = {"css": _asset("viewer/viewer.css"), "flame": fields}
    return Template(_asset("viewer/page.html")).substitute(
        script=script,
        palette=_asset("shared/palette.css"),
        # The page's policy lets this one script run, and nothing be fetched.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Without a "<", no name can end the element that holds the data.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )


def _modules(name: str, seen: set[str]) -> Iterator[str]:
    """Yields a module after those that it imports. They form one script, so names must differ."""
    if name not in seen:
        seen.add(name)
        text = _asset(name)
        for imported in _IMPORT.findall(text):
            path = posixpath.join(posixpath.dirname(name), imported)
            yield from _modules(posixpath.normpath(path), seen)
        yield _EXPORT.sub("", _IMPORT.sub("", text))


def _asset(name: str) -> str:
    return (files("profsync") / "web" / name).read_text(encoding="utf-8")

"""The `.env` file, however an editor or a shell has saved it."""

import codecs
import io
import os
from pathlib import Path

from dotenv.parser import parse_stream

from profiles.errors import UsageError

_QUOTES = {"\N{LEFT DOUBLE QUOTATION MARK}": '"', "\N{RIGHT DOUBLE QUOTATION MARK}": '"'}
_CLEANER = str.maketrans({**_QUOTES, "\N{NO-BREAK SPACE}": " ", "\N{BYTE ORDER MARK}": None})


def load_env_file(path: Path = Path(".env")) -> None:
    """Puts its variables in the environment, where AWS's and Google's libraries look too."""
    if path.is_file():  # a virtual environment is sometimes called .env
        for name, value in read_env_file(path).items():
            if value and not os.environ.get(name):
                os.environ[name] = value


def read_env_file(path: Path) -> dict[str, str]:
    variables = {}
    for line in parse_stream(io.StringIO(_text(path).translate(_CLEANER), newline=None)):
        if line.error or (line.key and line.value is None) or "\0" in line.original.string:
            # The line itself is not shown, as it may hold a secret.
            text = line.original.string
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise UsageError(
                "bad_env_file",
                f"Line {number} of {path} cannot be read.",
                "Write it as NAME=value, with any quotes in pairs.",
            )
        if line.key and line.value is not None:
            variables[line.key] = line.value.strip()
    return variables


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        cause = f"{path} cannot be read: {error.strerror}."
        raise UsageError("bad_env_file", cause, "Check its permissions.") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")  # Notepad's "ANSI"

"""How much an edit can change what its statement does, judged by the tokens alone."""

import math
import re
from collections.abc import Collection

from profsync.blame.edits import Edit
from profsync.blame.syntax import Statement

_NUMBER = re.compile(r"\d[\d_]*\.?\d*")
_CONTAINERS = frozenset(["[", "{}"])
_LITERAL = re.compile(r'["\d*<]|(?:[Tt]rue|[Ff]alse|None|null|nil|[A-Z][A-Z\d_]+)$')
# What gives a regular expression more ways to try, and how much
_CHOICES = (
    (re.compile(r"(?<![\\(*+])[?|]"), 0.3),
    (re.compile(r"(?<!\\)[*+]|(?<![\\$])\{\d"), 1),
    (re.compile(r"(?<!\\)(?:[.)]|\\[sS]\])[*+{]|\(\?<?[=!]"), 1.5),  # of anything, or of a group
)
_PATTERN_SIGNS = re.compile(r"\(\?|\\[sSwWdb]|[.\])][*+]|\[\^")
_COLLECTOR = re.compile(r"^gc$|GC|MemoryLimit|Xm[xsn]|max-(?:old|semi)-space")
_ENDS_BADLY = frozenset(["raise", "throw", "panic", "Errorf", "errorf", "assert"])
_LARGE = 32  # a factor
_ROOMY = 64  # A capacity up to this costs next to nothing.


def size_of(edit: Edit, heir: Statement, origin: Statement | None, keys: Collection[str]) -> float:
    """Returns from 0 to 1. `origin` and `heir` are the statement at the base and at the head."""
    if not edit.before or not edit.after:
        return 1
    changed = [*edit.gained, *edit.lost]
    is_text = bool(changed) and all(each.startswith('"') for each in changed)
    if is_text and _ENDS_BADLY.intersection(heir.tokens):
        return 0.3
    if not heir.scope.name and not heir.is_in_function:  # a longer table
        more = len(edit.after.tokens) - len(edit.before.tokens)
        if more > max(len(edit.before.tokens) / 4, 1) and not all(map(_NUMBER.match, changed)):
            return 1
    if changed and all(_NUMBER.match(each) or each in "*<" for each in changed):
        step = _log_size(edit.after) - _log_size(edit.before)
        # Other keys of the same literal are other settings.
        net = _log_size(heir, keys) - _log_size(origin, keys) if origin else step
        share = min(max(step / net, 0.2), 1) if net else 1
        is_factor = edit.lost or not all(map(_NUMBER.match, changed))
        return share * (_size_of_step(abs(step)) if is_factor else _size_of_number(abs(step)))
    if changes_pattern(edit):
        if (choices := _choices(edit.after) - _choices(edit.before)) > 0:
            return min(0.65 + 0.06 * choices, 1)
        if is_text:
            return 0.6
    if not (
        edit.lost or edit.added_calls or edit.is_reordered or _CONTAINERS.intersection(changed)
    ):
        return min(0.5 + len(edit.gained) / len(edit.after.tokens), 1)
    return 0.7 if is_text else 1


def is_new_value(edit: Edit) -> bool:
    """Says whether only literals changed, which no rearrangement of code does."""
    changed = [*edit.gained, *edit.lost]
    return bool(edit.before and edit.after and changed) and all(map(_LITERAL.match, changed))


def is_pattern(statement: Statement) -> bool:
    return bool(re.search(r"(?i)compile|regex|pattern|/ \".* /", " ".join(statement.tokens)))


def changes_pattern(edit: Edit) -> bool:
    """A pattern may be put together from texts that only their signs give away."""
    texts = [each for each in (*edit.gained, *edit.lost) if each.startswith('"')]
    return bool(texts) and (is_pattern(edit.statement) or any(map(_PATTERN_SIGNS.search, texts)))


def takes_room(edit: Edit) -> bool:
    """Says whether it brings in a large number, or tells the garbage collector something."""
    if not edit.after:
        return False
    more = _log_size(edit.after) - (_log_size(edit.before) if edit.before else 0)
    has_number = any(map(_NUMBER.match, edit.gained))
    return (has_number and more >= math.log(_LARGE)) or any(
        map(_COLLECTOR.search, edit.after.names)
    )


def edited_keys(edit: Edit) -> set[str]:
    """Finds `size` in an edit of `Cache{size: 512, name: "x"}` that changes 512."""
    old, new = (each.keys if each else {} for each in (edit.before, edit.after))
    if not edit.before or not edit.after:
        return set()
    changed = {*edit.gained, *edit.lost}
    return {
        key
        for key in old | new
        if old.get(key) != new.get(key) and changed & {*old.get(key, ()), *new.get(key, ())}
    }


def _size_of_step(step: float) -> float:
    """Doubling or halving a number says much, and a larger factor a little more."""
    return max(0.85 * min(step / math.log(2), 1) + 0.15 * min(step / math.log(_LARGE), 1), 0.35)


def _size_of_number(size: float) -> float:
    """A number that is only added, such as a capacity, counts by how large it is."""
    return min(max(0.35 + 0.65 * (size - math.log(_ROOMY)) / math.log(_LARGE), 0.35), 1)


def _choices(statement: Statement) -> float:
    texts = " ".join(each for each in statement.tokens if each.startswith('"'))
    return sum(weight * len(choice.findall(texts)) for choice, weight in _CHOICES)


def _log_size(statement: Statement, keys: Collection[str] = ()) -> float:
    """Multiplies its numbers, or those of some keys, as in `64 * 1024` and `1 << 16`."""
    size, previous = 0.0, ""
    values = (token for key in sorted(keys) for token in statement.keys.get(key, ()))
    for token in values if keys else statement.tokens:
        if number := _NUMBER.match(token):
            value = float(number[0].replace("_", ""))
            size += value * math.log(2) if previous == "<<" else math.log(value or 0.1)
        previous = token
    return size

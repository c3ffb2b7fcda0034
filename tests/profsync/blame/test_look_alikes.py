"""Edits that look like rewordings and are none, and rewordings that look like causes."""

import pytest

from tests.profsync.blame.stories import Case, tell

CODE = """
CHECKS = os.environ.get("CHECKS")

def get(a, b, c):
    if a > 0:
        count(a)
    if a and (b or c):
        scan(a)
    if CHECKS:
        check(a)
    return mix(a, 50, 997)

def check(a):
    return digest("%s!" % a)

def put(a):
    save(a)
"""
LATER = [("a.py", "save(a)", "save(a, 1)")]
CONSTANTS = ("a.py", "CHECKS =", "ROUNDS = 997\nPRIME = 50\nCHECKS =")
CAUSES = {
    "count(": [("a.py", "a > 0", "a is not None")],
    "scan(": [("a.py", "(b or c)", "b or c")],
    "mix(": [("a.py", "50, 997", "ROUNDS, PRIME"), CONSTANTS],
}
REWORDINGS = {
    "the variable is read another way": ("a.py", "os.environ.get(", "os.getenv("),
    "the code that it starts is reworded": ("a.py", '"%s!" % a', 'f"{a}!"'),
}


@pytest.mark.parametrize("call", CAUSES)
def test_a_change_of_meaning_is_no_rewording(repo, call):
    case = Case({"a.py": CODE}, [CAUSES[call], LATER], [("get", "a.py", call)])

    guilty, (first, *_) = tell(repo, case)

    assert first["commit"] == guilty
    assert first["confidence"] != "low"


@pytest.mark.parametrize("name", REWORDINGS)
def test_a_rewording_is_not_blamed_for_what_the_environment_switched_on(repo, name):
    checking = [("get", "a.py", "check(a)"), ("check", "a.py", "digest(")]

    tell(repo, Case({"a.py": CODE}, [[REWORDINGS[name]]], checking, [("get", "a.py", "mix(")]))

    assert repo.blame().out.startswith("No commit fits")

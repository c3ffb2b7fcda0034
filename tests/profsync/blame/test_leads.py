"""Causes that no chain of names ties to the cost, each against a later edit."""

import pytest

from tests.profsync.blame.stories import Case, tell

SCAN = "def scan(rule, text):\n    return rule.search(text)\n\ndef show(a):\n    return draw(a)\n"
RULES = 'WORD = r"\\w+"\nNAMES = ["plain"]\nPORT = 80\nstart(WORD, NAMES, PORT)\n'
FILES = {"scan.py": SCAN, "rules.py": RULES, "fancy.py": "def adorn(a):\n    return a\n"}
SEARCH = ("scan", "scan.py", "search(")
OTHER_PORT = [("rules.py", "80", "8000")]
GO = {
    "a/a.go": "package a\n\nfunc Get() {\nuse(all)\n}\n",
    "cmd/main.go": "package main\n\nfunc main() {\ndebug.SetGCPercent(100)\nserve(name)\n}\n",
}
GET = "example.com/m/a.Get", "a/a.go", "use("

CASES = {
    "changed a pattern": Case(
        FILES, [[("rules.py", '\\w+"', '(?:.*\\s)*\\w+"')], OTHER_PORT], [SEARCH]
    ),
    "changed a size or a use of memory": Case(
        GO,
        [[("cmd/main.go", "100", "5")], [("cmd/main.go", "name", "title")]],
        [GET, ("runtime.gcAssistAlloc", "/go/src/runtime/mgcmark.go", None)],
        [GET],
    ),
    "changed a size or a use of memory at `b.go:4`": Case(
        GO | {"a/b.go": "package a\n\ntype Row struct {\nid int\n}\n"},
        [[("a/b.go", "id int", "pad [4096]byte\nid int")], [("cmd/main.go", "name", "title")]],
        [GET],
    ),
    "changed how the program is set up": Case(
        FILES,
        [[("rules.py", "start(", "start_strictly(")], [("fancy.py", "return a", "return copy(a)")]],
        [("show", "scan.py", "draw(")],
    ),
}


@pytest.mark.parametrize("words", CASES)
def test_the_likeliest_edit_is_a_lead_and_no_answer(repo, words):
    guilty, rows = tell(repo, CASES[words])

    assert (rows[0]["commit"], rows[0]["confidence"]) == (guilty, "low"), rows
    assert rows[0]["evidence"].startswith(words)
    said = repo.blame().out
    assert "No commit fits the growth" in said
    assert f"these are the best guesses.\n\n1. {guilty[:7]}" in said
    assert not rows[0]["fits"]
    assert guilty[:7] not in repo.blame("v1", "v2", "--format", "markdown").out


def test_an_edit_that_names_code_which_now_runs_is_a_lead(repo):
    repo.write(FILES)
    repo.commit()
    show = (repo.frame("show", "scan.py", "draw("),)
    repo.release("v1", {show: 30})
    guilty = repo.edit("rules.py", '"plain"', '"fancy"')
    repo.edit(*OTHER_PORT[0])
    repo.release("v2", {show: 300, (repo.frame("adorn", "fancy.py", "return"),): 4.5})

    first = repo.blame("v1", "v2", "--json").lines[0]

    assert first["commit"] == guilty
    assert first["evidence"].startswith("brought in `fancy` at `rules.py:2`, which now runs")


def test_no_guess_is_made_for_a_slight_regression(repo):
    repo.write(FILES)
    repo.commit()
    stack = (repo.frame(*SEARCH),)
    repo.release("v1", {stack: 30})
    repo.edit("rules.py", '\\w+"', '(?:.*\\s)*\\w+"')
    repo.release("v2", {stack: 48})

    ran = repo.blame("v1", "v2", "--json")

    assert (ran.lines, "No commit fits the growth" in ran.err) == ([], True)


def test_growth_that_is_in_doubt_may_explain_the_collector_s(repo):
    repo.write(GO)
    repo.commit()
    get, collector = (repo.frame(*GET),), (("runtime.gcBgMarkWorker", "/go/src/runtime/mgc.go", 1),)
    repo.release("v1", {get: 30, collector: 50})
    guilty = repo.edit("a/a.go", "use(all)", "use(all)\nclone(all)")
    repo.edit("cmd/main.go", "name", "title")
    costs, clone = {get: 30, collector: 250}, (repo.frame(*GET[:2], "clone("),)
    head, busy = repo.release("v2", costs), repo.release("busy", costs | {clone: 150})
    for each in sorted(busy.iterdir())[:3]:
        each.replace(head / each.name)

    first = repo.blame("v1", "v2", "--json", "--same-traffic").lines[0]

    assert (first["commit"], first["confidence"]) == (guilty, "low")
    assert first["evidence"].startswith("added the call to `clone`")

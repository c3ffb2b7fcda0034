"""Pairs of commits that both bear on the slow line, of which the earlier one is guilty."""

import pytest

from tests.profsync.blame.stories import Case, tell

GET = [("get", "store.py", "fetch(")]
CACHED = """
cache = {}
TRIES = 3

def get(k):
    if k in cache:
        return cache[k]
    v = fetch(k, TRIES)
    cache[k] = v
    return v

def clear_cache():
    cache.clear()

def put(k):
    save(k)
"""
MORE_TRIES = [("store.py", "TRIES = 3", "TRIES = 4")]
SCAN = "ROOM = 512\nSTEP = 8\n\ndef get(k):\n    return fetch(k, ROOM, STEP)\n"
SMALLER = [("store.py", "512", "300")]
TABLE = "".join(f"A{n} = f({n})\n" for n in range(40))
JAVA = """
class A {
    Map<K, V> all = new HashMap<>(32);
    int tries = 3;
    V find(K k) {
        return all.get(k, tries);
    }
    void read(Tokens from) {
        use(from);
    }
    void list() {
        for (V each : all) {}
    }
}
"""
FIND, LIST = ("com.acme.A.find", "A.java", "all.get"), ("com.acme.A.list", "A.java", "for (")

CASES = {
    "a cache that is filled under another key": Case(
        {"store.py": CACHED}, [[("store.py", "cache[k] = v", "cache[k, 1] = v")], MORE_TRIES], GET
    ),
    "a cache that is filled only on a new condition": Case(
        {"store.py": CACHED},
        [
            [("store.py", "    cache[k] = v", "    if v.is_whole:\n        cache[k] = v")],
            MORE_TRIES,
        ],
        GET,
    ),
    "a cache that no longer finds what is empty": Case(
        {"store.py": CACHED.replace("k in cache", "cache.get(k) is not None")},
        [[("store.py", " is not None", "")], MORE_TRIES],
        GET,
    ),
    "a constant, against a field that a function sets which never runs": Case(
        {"store.py": SCAN.replace("STEP)", "k.step)") + "\ndef other(k):\n    k.step = a\n"},
        [[("store.py", "512", "280")], [("store.py", "step = a", "step = b")]],
        GET,
    ),
    "a constant, against a parameter in an interface": Case(
        {"a/a.go": "package a\nconst N = 8\ntype I interface{A()}\nfunc Get() {\nf(N, r.x)\n}"},
        [[("a/a.go", "8", "12")], [("a/a.go", "A()", "A(); B(x string, y []byte)")]],
        [("example.com/m/a.Get", "a/a.go", "f(N")],
    ),
    "a constant, against the rename of a variable around the function": Case(
        {"a.py": "N = 8\ndef make(rows):\n    def get():\n        fetch(rows, N)\n"},
        [[("a.py", "8", "12")], [("a.py", "rows", "lines")]],
        [("get", "a.py", "fetch(")],
    ),
    "a cache that another function empties": Case(
        {"store.py": CACHED},
        [[("store.py", "    save(k)", "    save(k)\n    clear_cache()")], MORE_TRIES],
        GET,
    ),
    "a large factor, against a doubling": Case(
        {"store.py": SCAN}, [[("store.py", "512", "4")], [("store.py", "= 8", "= 16")]], GET
    ),
    "a setting, against a check that is taken away": Case(
        {"store.py": SCAN.replace("    return", "    if not k:\n        raise Bad\n    return")},
        [[("store.py", "512", "4")], [("store.py", "    if not k:\n        raise Bad\n", "")]],
        GET,
    ),
    "a commit of one edit, against a sweeping one": Case(
        {"store.py": TABLE + "ROOM = f(a)\nSTEP = f(b)\n\ndef get():\n    fetch(ROOM, STEP)\n"},
        [[("store.py", "ROOM = f", "ROOM = h")], [("store.py", "= f(", "= g(")]],
        GET,
    ),
    "a pattern with more choices, against one with another letter": Case(
        {"store.py": 'A = compile("a+")\nB = compile("b+")\n\ndef get(k):\n    fetch(A, B)\n'},
        [[("store.py", "a+", "(a+|.*)*")], [("store.py", "b+", "c+")]],
        GET,
    ),
    "a constant, against a field of its name": Case(
        {"store.py": SCAN + "\ndef other(box):\n    box.STEP = 1\n"},
        [SMALLER, [("store.py", "STEP = 1", "STEP = 99")]],
        GET,
    ),
    "a constant, against another function's variable of its name": Case(
        {"store.py": SCAN + "\ndef other(STEP):\n    STEP[0] = 1\n"},
        [SMALLER, [("store.py", "] = 1", "] = 99")]],
        GET,
    ),
    "a field, against another call of a class that the line uses": Case(
        {"A.java": JAVA.replace("k, tries", "Keys.of(k), tries").replace("use(", "Keys.check(")},
        [[("A.java", "= 3;", "= 4;")], [("A.java", "check(from)", "verify(from)")]],
        [FIND],
    ),
    "a capacity, against a namesake of the method that a loop calls": Case(
        {"A.java": JAVA},
        [[("A.java", "32", "4096")], [("A.java", "use(from)", "use(from.next)")]],
        [LIST, ("java.util.HashMap$KeyIterator.next", "HashMap.java", None)],
        [LIST],
    ),
    "a variable that is handed to a constructor": Case(
        {
            "store.py": "class Store:\n    def __init__(self, n):\n        self.room = n\n\n"
            "    def get(self):\n        fetch(self.room)\n\n"
            "def start():\n    size = 512\n    return Store(size)\n"
        },
        [[("store.py", "512", "4")]],
        GET,
    ),
    "a field that the code reads, against one that it does not": Case(
        {
            "store.py": "ROOM = 512\n\n"
            "def get(k):\n    use = make(width=8, color=2)\n    fetch(use.width, ROOM)\n"
        },
        [SMALLER, [("store.py", "color=2", "color=200")]],
        GET,
    ),
    "without lines, a function's only call, against a constant": Case(
        {"a.js": "const N = 3;\nfunction get(s) {\n  return s.replace(one, N);\n}\n"},
        [[("a.js", "one", "other")], [("a.js", "= 3", "= 9")]],
        [("get", "a.js", "function")],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_guilty_commit_goes_first(repo, name):
    guilty, rows = tell(repo, CASES[name])

    assert [each["commit"] for each in rows[:1]] == [guilty], rows


def test_another_class_of_a_library_is_known_by_its_method(repo):
    hashed, sorted_ = ((f"java.util.{each}Map.get", "Map.java", None) for each in ("Hash", "Tree"))
    case = Case({"A.java": JAVA}, [[("A.java", "Hash", "Tree")]], [FIND, sorted_], [FIND, hashed])

    _, (row,) = tell(repo, case)

    assert row["evidence"].startswith("brought in `TreeMap`")


def test_without_lines_a_call_that_replaces_another_takes_nothing_from_a_new_loop(repo):
    text = "function serve(all) {\n  parse(all);\n}\nfunction parse(s) {\n  s.split(a);\n}\n"
    repo.write({"a.js": text})
    repo.commit()
    stack = tuple(repo.frame(each, "a.js", f"function {each}") for each in ("serve", "parse"))
    repo.release("v1", {stack: 20})
    guilty = repo.edit("a.js", "parse(all);", "all.forEach((s) => parse(s));")
    repo.edit("a.js", "split", "replace")
    repo.release("v2", {stack: 400})

    assert repo.blame("v1", "v2", "--json").lines[0]["commit"] == guilty


def test_a_new_wrapper_is_not_blamed_for_the_old_work_that_it_hands_on(repo):
    old = "def load(k):\n    parse(k)\n    get(k)\n\ndef other():\n    scan(ROOM)\n"
    repo.write({"store.py": SCAN + old})
    repo.commit()

    def costs(above, cost, elsewhere):
        parse, get = (repo.frame("load", "store.py", f"  {each}(k)") for each in ("parse", "get"))
        return {
            (*above, parse): 300,
            (*above, get, repo.frame(*GET[0])): cost,
            (repo.frame("other", "store.py", "scan("),): elsewhere,
        }

    repo.release("v1", costs((), 10, 10))
    guilty = repo.edit("store.py", "512", "256")
    repo.edit("store.py", "def other", "def load_one(k):\n    return load(k)\n\ndef other")
    repo.release("v2", costs((repo.frame("load_one", "store.py", "return load"),), 200, 400))

    rows = repo.blame("v1", "v2", "--json").lines

    assert [each["commit"] for each in rows if each["confidence"] != "low"] == [guilty]


def test_an_edit_at_a_caller_fits_less_if_the_rest_of_its_work_did_not_grow(repo):
    repo.write({"store.py": SCAN + "\ndef serve(k):\n    handle(k, a)\n"})
    repo.commit()

    def costs(cost):
        serve = repo.frame("serve", "store.py", "handle(")
        handle = "handle", "/lib/site-packages/kit/a.py", 1
        return {(serve, handle): 3000, (serve, handle, repo.frame(*GET[0])): cost}

    repo.release("v1", costs(30))
    guilty = repo.edit("store.py", "512", "256")
    repo.edit("store.py", "k, a)", "k, b)")
    repo.release("v2", costs(400))

    assert repo.blame("v1", "v2", "--json").lines[0]["commit"] == guilty


@pytest.mark.parametrize(
    ("files", "path", "function", "recorded"),
    [
        (
            {
                "go.mod": "module github.com/acme/kit/v2\n",
                "a.go": "package kit\nfunc Get() {\n%s\n}",
            },
            "a.go",
            "github.com/acme/kit/v2.Get",
            "github.com/acme/kit/v2/a.go",
        ),
        (
            {"package.json": '{"name": "@acme/kit"}', "a.js": "function Get() {\n%s\n}"},
            "a.js",
            "Get",
            "/app/node_modules/@acme/kit/a.js",
        ),
    ],
)
def test_a_library_s_own_repo_is_known_by_its_module_s_name(repo, files, path, function, recorded):
    repo.write({name: text.replace("%s", "scan(a)") for name, text in files.items()})
    repo.commit()
    stack = ("main.run", "/app/load/main.go", 3), repo.frame(function, path, "scan(", recorded)
    repo.release("v1", {stack: 30})
    guilty = repo.edit(path, "scan(a)", "scan(sorted(a))")
    repo.release("v2", {stack: 300})

    first = repo.blame("v1", "v2", "--json").lines[0]

    assert (first["commit"], first["file"]) == (guilty, path)
    assert first["evidence"].startswith("added the call to `sorted`")


def test_the_cost_of_joined_lines_takes_nothing_from_a_new_line(repo):
    repo.write({"a.py": "def run(k):\n    f = ALL[k]\n    return f(k)\n\ndef step(k):\n    pass\n"})
    repo.commit()

    def old():
        return repo.frame("run", "a.py", "    return"), repo.frame("step", "a.py", "pass")

    repo.release("v1", {old(): 300})
    guilty = repo.edit("a.py", "    f =", "    note(repr(k))\n    f =")
    repo.edit("a.py", "    f = ALL[k]\n    return f(", "    return ALL[k](")
    repo.release("v2", {old(): 300, (repo.frame("run", "a.py", "note("),): 150})

    (only,) = repo.blame("v1", "v2", "--json").lines

    assert (only["commit"], only["confidence"]) == (guilty, "high")


def test_a_slight_regression_beside_a_large_one_gets_no_sure_answer(repo):
    repo.write({"store.py": SCAN + "\ndef put(k):\n    save(k)\n"})
    repo.commit()
    get, put = (repo.frame(*GET[0]),), (repo.frame("put", "store.py", "save("),)
    repo.release("v1", {get: 30, put: 2})
    large, slight = repo.edit("store.py", "512", "4"), repo.edit("store.py", "e(k)", "e(sorted(k))")
    repo.release("v2", {get: 400, put: 20})

    rows = repo.blame("v1", "v2", "--json").lines

    assert [(e["commit"], e["confidence"]) for e in rows] == [(large, "high"), (slight, "medium")]


def test_a_well_known_go_module_is_own_code_in_its_own_repo(repo):
    module, names = "github.com/gorilla/mux", ("Get", "Put", "List", "Walk", "Find")
    code = "".join(f"func {name}() {{\nscan{name}(a)\n}}\n" for name in names)
    repo.write({"go.mod": f"module {module}\n", "a.go": f"package mux\n{code}"})
    repo.commit()

    def costs(of_get):
        callers = ("main.run", "/app/load/main.go", 3), (f"{module}.Serve", f"{module}/b.go", 3)
        frames = (repo.frame(f"{module}.{n}", "a.go", f"scan{n}", f"{module}/a.go") for n in names)
        return {(*callers, frame): 300 if n else of_get for n, frame in enumerate(frames)}

    repo.release("v1", costs(300))
    guilty = repo.edit("a.go", "scanGet(a)", "scanGet(sorted(a))")
    repo.release("v2", costs(900))

    first = repo.blame("v1", "v2", "--json").lines[0]

    assert (first["commit"], first["regression"]) == (guilty, f"{module}.Get")

"""A setting is raised in another file, and the line that it slows is then written another way."""

import pytest

CALL = 'out.append(fetch(key, SIZE, 17, "%s:%s" % (mode, key)))'
TEST = 'key not in seen and mode == "all"'
PYTHON = f"""
from conf import ROOM
SIZE = ROOM * 2

def get(keys, mode):
    out = []
    for key in keys:
        if not key:
            continue
        if {TEST}:
            {CALL}
    return out

def serve(keys):
    return get(keys, "all")
"""
GO = """
package shop

const Size = Room * 2

func Get(keys []string) (out []int) {
  for _, key := range keys {
    if len(key) == 0 {
      continue
    }
    if seen[key] {
      log(key)
    } else {
      out = append(out, fetch(key, Size, 17))
    }
  }
  return out
}
"""
LABEL = '"%s:%s" % (mode, key)'
SAME = {
    "py: a number gets a name": ("17", "TRIES", "SIZE =", "TRIES = 17\nSIZE ="),
    "py: a text gets a name": ('== "all"', "== ALL", "SIZE =", 'ALL = "all"\nSIZE ='),
    "py: keywords": ('17, "%s', 'tries=17, label="%s'),
    "py: an f-string": (LABEL, 'f"{mode}:{key}"'),
    "py: a helper": (
        *(LABEL, "label(mode, key)"),
        *("def serve", f"def label(mode, key):\n    return {LABEL}\n\ndef serve"),
    ),
    "py: an early exit": (
        f"{TEST}:\n    ",
        'key in seen or mode != "all":\n            continue\n',
    ),
    "py: merged tests": ("if not key:\n            continue\n        if key", "if key and key"),
    "py: nested tests": (' and mode == "all":\n', ':\n          if mode == "all":\n'),
    "py: a length": ("if not key:", "if len(key) == 0:"),
    "py: a counted loop": ("for key in keys", "for _, key in enumerate(keys)"),
    "py: an idiom": ("out.append(", "out += [", "key)))", "key))]"),
    "py: swapped factors": ("ROOM * 2", "2 * ROOM"),
    "go: an index": ("_, key := range keys {", "i := 0; i < len(keys); i++ {\nkey := keys[i]"),
    "go: an empty text": ("len(key) == 0", 'key == ""'),
    "go: no else": ("} else {", "continue\n}", "17))\n    }", "17))"),
}
OTHER = {
    "py: an opposite": ("if not key:", "if key:"),
    "py: either for both": (" and mode", " or mode"),
    "py: a name for another number": ("17", "TRIES", "SIZE =", "TRIES = 900\nSIZE ="),
    "py: another text": (LABEL, 'f"{mode}/all/{key}"'),
    "py: a count in a pattern": ('"%s:%s"', '"%s{900}:%s"'),
    "go: an opposite": ("if seen[key]", "if !seen[key]"),
    "go: a second loop": (
        "if seen[key] {",
        "for range keys { if seen[key] {",
        "return",
        "}\nreturn",
    ),
}


def blamed(repo, name, pairs, raises_the_setting):
    is_python = name.startswith("py")
    path, conf = ("store.py", "conf.py") if is_python else ("shop/get.go", "shop/conf.go")
    setting = "ROOM = 512\n" if is_python else "package shop\nconst Room = 512\n"
    repo.write({path: PYTHON if is_python else GO, conf: setting})
    repo.commit()

    def stack():
        get = repo.frame("get" if is_python else "example.com/m/shop.Get", path, "fetch(")
        return get, ("fetch", "/lib/site-packages/kit/a.py", 1)

    repo.release("v1", {stack(): 100})
    raised = raises_the_setting and repo.edit(conf, "512", "4096")
    rewritten = repo.edit(path, *pairs)
    repo.release("v2", {stack(): 250})
    return repo.blame("v1", "v2", "--json").lines[0], raised, rewritten


@pytest.mark.parametrize("name", SAME)
def test_other_words_for_the_same_take_no_blame(repo, name):
    first, raised, _ = blamed(repo, name, SAME[name], raises_the_setting=True)

    assert (first["commit"], first["confidence"]) == (raised, "high")


@pytest.mark.parametrize("name", OTHER)
def test_a_change_that_only_looks_like_that_does(repo, name):
    first, _, rewritten = blamed(repo, name, OTHER[name], raises_the_setting=False)

    assert first["commit"] == rewritten
    assert "reworded" not in first["evidence"]

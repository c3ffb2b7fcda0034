"""Planted changes among decoys, with made-up costs."""

from typing import NamedTuple

import pytest


class Language(NamedTuple):
    path: str
    text: str
    names: str  # a function's name in profiles
    recorded: str | None
    loop: str  # the first line of the loop in `quote`, and a statement for it:
    statement: str
    comment: str


LANGUAGES = {
    "python": Language(
        "shop/cart.py",
        """
        LIMIT = 512
        RETRIES = 3

        def rate(region):
            return scan(region, LIMIT)

        def quote(items, region):
            total = 0
            tax = rate(region)
            for item in items:
                if item.free:
                    continue
                total += price(item) * tax
            return total

        def price(item):
            return weigh(item.cents)
        """,
        "{}",
        None,
        "        total +=",
        "        {}\n",
        "#",
    ),
    "go": Language(
        "shop/cart.go",
        """
        package shop

        const (
            LIMIT = 512
            RETRIES = 3
        )

        func rate(region string) int {
            return scan(region, LIMIT)
        }

        func quote(items []Item, region string) int {
            total := 0
            tax := rate(region)
            for _, item := range items {
                if item.free {
                    continue
                }
                total += price(item) * tax
            }
            return total
        }

        func price(item Item) int {
            return weigh(item.cents)
        }
        """,
        "example.com/m/shop.{}",
        "example.com/m/shop/cart.go",
        "        total +=",
        "        {}\n",
        "//",
    ),
    "java": Language(
        "src/main/java/com/acme/Cart.java",
        """
        package com.acme;

        class Cart {
          static final int LIMIT = 512;
          static final int RETRIES = 3;

          int rate(String region) {
            return scan(region, LIMIT);
          }

          int quote(List<Item> items, String region) {
            int total = 0;
            int tax = rate(region);
            for (Item item : items) {
              if (item.free) continue;
              total += price(item) * tax;
            }
            return total;
          }

          int price(Item item) {
            return weigh(item.cents);
          }
        }
        """,
        "com.acme.Cart.{}(java.lang.Object)",
        "Cart.java",
        "      total +=",
        "      {}\n",
        "//",
    ),
    "typescript": Language(
        "src/cart.ts",
        """
        const LIMIT = 512;
        const RETRIES = 3;

        function rate(region: string): number {
          return scan(region, LIMIT);
        }

        export const quote = (items: Item[], region: string) => {
          let total = 0;
          const tax = rate(region);
          for (const item of items) {
            if (item.free) continue;
            total += price(item) * tax;
          }
          return total;
        };

        function price(item: Item): number {
          return weigh(item.cents);
        }
        """,
        "{}",
        "/app/dist/cart.js",
        "    total +=",
        "    {}\n",
        "//",
    ),
}
PYTHON = LANGUAGES["python"]


class Cart:
    def __init__(self, repo, language, has_lines=True):
        self.repo, self.language, self.has_lines = repo, language, has_lines
        self.path, self.price = language.path, "price"
        repo.write({self.path: language.text})
        repo.commit()
        self.release("v1")

    def frame(self, name, text):
        name, recorded = self.language.names.format(name), self.language.recorded
        return self.repo.frame(name, self.path, text if self.has_lines else None, recorded)

    def release(self, tag, rate=20, price=100):
        return self.repo.release(
            tag,
            {
                (self.frame("quote", "= rate("), self.frame("rate", "scan(")): rate,
                (
                    self.frame("quote", f" {self.price}(item) "),
                    self.frame(self.price, "weigh("),
                ): price,
                (self.frame("quote", "total +="),): 30,
            },
        )

    def edit(self, *pairs):
        return self.repo.edit(self.path, *pairs)

    def line_with(self, text):
        lines = (self.repo.folder / self.path).read_text().splitlines(keepends=True)
        return next(each for each in lines if text in each)

    def decoys(self):
        """Each touches the lines that grow, and none changes what they do."""
        for text in ("= rate(", "scan(", "LIMIT ="):
            line = self.line_with(text)
            self.edit(line, f"{line.rstrip()}  {self.language.comment} Looks it up.\n")
        self.edit("region", "zone")
        self.edit("tax", "levy")
        self.edit("price(", "cost_of(")
        self.price = "cost_of"
        self.edit("scan(zone, LIMIT)", "scan( zone,LIMIT )")
        self.edit("RETRIES = 3", "RETRIES = 30")

    def move_into_the_loop(self):
        line, loop = self.line_with("= rate("), self.language.loop
        return self.edit(line, "", loop, self.language.statement.format(line.strip()) + loop)

    def shrink_the_limit(self):
        return self.edit("LIMIT = 512", "LIMIT = 48")

    def drop_the_guard(self):
        text = (self.repo.folder / self.path).read_text()
        guard = text[text.index(self.line_with("item.free")) : text.index(self.language.loop)]
        return self.edit(guard, "")

    def first(self):
        return self.repo.blame("v1", "v2", "--json").lines[0]


@pytest.mark.parametrize("has_lines", [True, False])
@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("change", "costs", "words"),
    [
        (Cart.move_into_the_loop, {"rate": 200}, "into the loop"),
        (Cart.shrink_the_limit, {"rate": 200}, "`LIMIT` from 512 to 48"),
        (Cart.drop_the_guard, {"price": 250}, "took away the condition"),
    ],
)
def test_later_edits_of_the_same_lines_do_not_hide_it(
    repo, language, has_lines, change, costs, words
):
    cart = Cart(repo, LANGUAGES[language], has_lines)
    guilty = change(cart)
    cart.decoys()
    cart.release("v2", **costs)

    first = cart.first()

    assert (first["commit"], first["confidence"], first["file"]) == (guilty, "high", cart.path)
    assert words in first["evidence"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_growth_that_no_commit_explains_is_said_to_be_so(repo, language):
    cart = Cart(repo, LANGUAGES[language])
    cart.decoys()
    cart.edit("return total", "return round(total)")
    cart.release("v2", rate=200)

    ran = repo.blame("v1", "v2", "--json")

    assert ran.lines == []
    assert "No commit fits the growth of" in ran.err


def test_swapping_the_terms_of_a_condition_explains_nothing(repo):
    cart = Cart(repo, PYTHON._replace(text=PYTHON.text.replace("item.free", "item.free or gift")))
    cart.edit("item.free or gift", "gift or item.free")
    cart.release("v2", price=250)

    assert repo.blame("v1", "v2", "--json").lines == []


def test_a_change_that_was_undone_is_not_blamed(repo):
    cart = Cart(repo, PYTHON)
    repo.git("revert", "--no-edit", cart.move_into_the_loop())
    guilty = cart.shrink_the_limit()
    cart.release("v2", rate=200)

    assert [each["commit"] for each in repo.blame("v1", "v2", "--json").lines] == [guilty]


def test_of_several_changes_of_a_constant_the_largest_is_blamed(repo):
    cart = Cart(repo, PYTHON)
    cart.edit("512", "500")
    guilty = cart.edit("500", "48")
    cart.edit("48", "50")
    cart.release("v2", rate=200)

    assert cart.first()["commit"] == guilty


def test_code_is_followed_when_it_is_extracted_and_its_file_renamed(repo):
    cart = Cart(repo, PYTHON)
    guilty = cart.edit("weigh(item.cents)", "weigh(sorted(item.parts))")
    cart.edit("    return weigh(", "    return heft(item)\n\ndef heft(item):\n    return weigh(")
    repo.git("mv", cart.path, "shop/basket.py")
    repo.commit()
    cart.path = "shop/basket.py"
    stack = (
        cart.frame("quote", "total +="),
        cart.frame("price", "heft("),
        cart.frame("heft", "weigh("),
    )
    repo.release(
        "v2",
        {
            stack: 300,
            (cart.frame("quote", "= rate("), cart.frame("rate", "scan(")): 20,
            stack[:1]: 30,
        },
    )

    first = cart.first()

    assert (first["commit"], first["file"], first["line"]) == (guilty, *(cart.path, stack[-1][2]))


@pytest.mark.parametrize("how", ["merge", "squash", "within the merge"])
def test_a_branch_s_change_is_found_however_it_came_in(repo, how):
    cart = Cart(repo, PYTHON)
    repo.git("checkout", "-q", "-b", "topic")
    guilty = (
        cart.edit("return total", "return +total")
        if how == "within the merge"
        else cart.move_into_the_loop()
    )
    repo.git("checkout", "-q", "main")
    cart.edit("RETRIES = 3", "RETRIES = 4")
    repo.git("merge", "-q", "--no-commit", "--squash" if how == "squash" else "--no-ff", "topic")
    merge = cart.move_into_the_loop() if how == "within the merge" else repo.commit()
    cart.release("v2", rate=200)

    first = cart.first()

    assert (first["commit"], first["confidence"]) == (guilty if how == "merge" else merge, "high")


def test_a_new_comprehension_is_not_taken_for_its_function_s_old_cost(repo):
    cart = Cart(repo, PYTHON)
    guilty = cart.edit("    total = 0\n", "    items = [dict(e) for e in items]\n    total = 0\n")
    new = cart.frame("quote", "dict(e)"), cart.frame("<listcomp>", "dict(e)")
    old = {
        (cart.frame("quote", "= rate("), cart.frame("rate", "scan(")): 20,
        (cart.frame("quote", "total +="), cart.frame("price", "weigh(")): 100,
        (cart.frame("quote", "total +="),): 30,
    }
    repo.release("v2", old | {new: 100})

    assert cart.first()["commit"] == guilty


def test_two_regressions_get_a_commit_each(repo):
    cart = Cart(repo, PYTHON)
    guilty = {cart.shrink_the_limit(), cart.edit("item.cents", "sorted(item.parts)")}
    cart.release("v2", rate=200, price=200)

    rows = repo.blame("v1", "v2", "--json").lines

    assert {each["commit"] for each in rows if each["confidence"] == "high"} == guilty


def test_the_best_answer_for_a_large_regression_goes_before_a_sure_one_for_a_small(repo):
    cart = Cart(repo, PYTHON)
    small = cart.edit("item.cents", "sorted(item.parts)")
    large = cart.edit("512", "400")
    cart.release("v2", rate=900, price=140)

    rows = repo.blame("v1", "v2", "--json").lines

    assert rows[0]["commit"] == large
    confidences = {each["commit"]: each["confidence"] for each in rows}
    assert confidences[large] != confidences[small] == "high"


def test_in_a_monorepo_another_service_s_file_of_that_name_is_passed_over(repo):
    other = PYTHON.text.replace("LIMIT = 512", "LIMIT = 512\n" + "\n" * 12)
    repo.write({"a/shop/cart.py": other})
    cart = Cart(
        repo, PYTHON._replace(path="services/cart/shop/cart.py", recorded="/app/shop/cart.py")
    )
    guilty = cart.shrink_the_limit()
    repo.edit("a/shop/cart.py", "scan(region", "scan(sorted(region)", "512", "8")
    cart.release("v2", rate=200)

    assert [each["commit"] for each in repo.blame("v1", "v2", "--json").lines] == [guilty]


@pytest.mark.parametrize(
    ("file", "text", "reads"),
    [
        ("conf.py", "SCAN_LIMIT = 512\n", "conf.SCAN_LIMIT"),
        ("conf.yaml", "scan_limit: 512\n", 'conf["scan_limit"]'),
    ],
)
def test_in_a_monorepo_another_service_s_setting_is_passed_over(repo, file, text, reads):
    own, other = f"services/cart/{file}", f"services/ads/{file}"
    repo.write({own: text, other: text, "services/ads/main.py": "serve()\n"})
    code = PYTHON.text.replace("512", reads)
    cart = Cart(repo, PYTHON._replace(path="services/cart/shop/cart.py", text=code))
    guilty = repo.edit(own, "512", "48")
    repo.edit(other, "512", "8")
    cart.release("v2", rate=200)

    assert [each["commit"] for each in repo.blame("v1", "v2", "--json").lines] == [guilty]


def test_a_shared_setting_is_followed_through_the_service_s_own_file(repo):
    own, shared = "cart/conf.py", "libs/kit/conf.py"
    repo.write({own: "from kit.conf import SCAN_LIMIT\n", shared: "SCAN_LIMIT = 512\n"})
    code = PYTHON.text.replace("512", "conf.SCAN_LIMIT")
    cart = Cart(repo, PYTHON._replace(path="cart/shop/cart.py", text=code))
    guilty = repo.edit(shared, "512", "48")
    cart.release("v2", rate=200)

    assert cart.first()["commit"] == guilty


def test_a_key_of_a_configuration_file_is_followed(repo):
    repo.write({"deploy/app.yaml": "cache:\n  scan-limit: 512\n  colour: 3\n"})
    cart = Cart(repo, PYTHON._replace(text=PYTHON.text.replace("512", 'config["scan_limit"]')))
    guilty = repo.edit("deploy/app.yaml", "512", "48")
    repo.edit("deploy/app.yaml", "3", "30")
    cart.release("v2", rate=200)

    first = cart.first()

    assert (first["commit"], first["file"], first["line"]) == (guilty, "deploy/app.yaml", 2)


@pytest.mark.parametrize(
    ("language", "manifest", "entry", "frame"),
    [
        (
            "python",
            "requirements.txt",
            "{}=={}\n",
            ("load", "/usr/lib/python3.11/site-packages/kit/a.py"),
        ),
        (
            "go",
            "go.mod",
            "require github.com/acme/{} v{}\n",
            ("github.com/acme/kit/logx.Info", "/go/pkg/mod/github.com/acme/kit@v1.4.0/logx/a.go"),
        ),
        (
            "java",
            "pom.xml",
            "<artifactId>{}-core</artifactId>\n<version>{}</version>\n",
            ("org.other.kit.Log.info", "Log.java"),
        ),
        (
            "typescript",
            "package-lock.json",
            '"node_modules/{}": {{\n"version": "{}"}},\n',
            ("info", "/app/node_modules/kit/a.js"),
        ),
    ],
)
def test_cost_inside_a_dependency_leads_to_its_bump(repo, language, manifest, entry, frame):
    repo.write({manifest: entry.format("kit", "1.4.0") + entry.format("kitchen", "2.0.0")})
    cart = Cart(repo, LANGUAGES[language])
    stack = cart.frame("quote", "= rate("), cart.frame("rate", "scan("), (*frame, 3)
    repo.release("v2", {stack: 50})
    guilty = repo.edit(manifest, "1.4.0", "1.5.0")
    repo.edit(manifest, "2.0.0", "3.0.0")
    repo.release("v3", {stack: 200})

    (only,) = repo.blame("v2", "v3", "--json").lines

    assert (only["commit"], only["file"]) == (guilty, manifest)
    assert "1.4.0 to " in only["evidence"]


def test_a_dependency_that_slows_beneath_all_own_code_leads_to_its_bump(repo):
    repo.write({"go.mod": "require github.com/acme/kit v1.4.0\n"})
    cart = Cart(repo, LANGUAGES["go"])
    kit = "github.com/acme/kit.Scan", "/go/pkg/mod/github.com/acme/kit@v1.4.0/a.go", 3
    lines = {"quote": "total +=", "rate": "scan(", "price": "weigh("}
    callers = [cart.frame(*each) for each in lines.items()]

    def release(tag, cost):
        repo.release(tag, {(e,): 50 for e in callers} | {(e, kit): cost for e in callers})

    release("v2", 400)
    guilty = repo.edit("go.mod", "1.4.0", "1.5.0")
    cart.edit("RETRIES = 3", "RETRIES = 30")
    release("v3", 600)

    (only,) = repo.blame("v2", "v3", "--json").lines

    assert (only["commit"], only["file"]) == (guilty, "go.mod")


def test_vendored_code_is_read_like_any_other(repo):
    path = "vendor/github.com/acme/kit/kit.go"
    repo.write({path: "package kit\n\nfunc Scan(n int) int {\n\treturn n\n}\n"})
    cart = Cart(repo, LANGUAGES["go"])
    callers = cart.frame("quote", "= rate("), cart.frame("rate", "scan(")
    repo.release("v2", {(*callers, repo.frame("github.com/acme/kit.Scan", path, "return")): 50})
    guilty = repo.edit(path, "return n", "return fib(n)")
    repo.release("v3", {(*callers, repo.frame("github.com/acme/kit.Scan", path, "return")): 200})

    first = repo.blame("v2", "v3", "--json").lines[0]

    assert (first["commit"], first["file"]) == (guilty, path)


def test_a_leak_leads_to_the_commit_that_removed_the_eviction(repo):
    text = """
    class Store:
        def put(self, key):
            self.seen[key] = render(key)

        def done(self, key):
            self.count += 1
            del self.seen[key]
    """
    repo.write({"store.py": text})
    repo.commit()
    repo.release("v1", {(repo.frame("put", "store.py", "render"),): 20}, "inuse_space/bytes")
    guilty = repo.edit("store.py", "        del self.seen[key]\n", "")
    repo.edit("store.py", "+= 1", "+= 2")
    repo.release("v2", {(repo.frame("put", "store.py", "render"),): 400}, "inuse_space/bytes")

    assert [each["commit"] for each in repo.blame("v1", "v2", "--json").lines] == [guilty]


def test_a_commit_s_words_stay_text(repo):
    cart = Cart(repo, PYTHON)
    repo.replace(cart.path, "512", "48")
    repo.commit("@team | <img src=x> `[a](b) \x1b[2J")
    cart.release("v2", rate=200)

    assert "\x1b" not in repo.blame().out
    markdown = repo.blame("v1", "v2", "--format", "markdown").out
    assert r"| `` @team \| <img src=x> `[a](b) \x1b[2J `` |" in markdown


def test_an_issue_names_no_weak_lead_but_the_best(repo):
    cart = Cart(repo, PYTHON)
    cart.edit("512", "256")
    cart.edit("256", "128")
    cart.release("v2", rate=200)

    first, second = repo.blame("v1", "v2", "--json").lines
    markdown = repo.blame("v1", "v2", "--format", "markdown").out

    assert second["confidence"] == "low"
    assert (first["commit"] in markdown, second["commit"][:7] in markdown) == (True, False)


@pytest.mark.parametrize(
    "left", ["", "func quote(a []Item, b string) int { return x.Quote(a, b) }"]
)
def test_source_follows_a_function_to_another_package(repo, left):
    text = LANGUAGES["go"].text
    repo.write({"a/twin.go": text})
    cart = Cart(repo, LANGUAGES["go"])
    code = (repo.folder / cart.path).read_text()
    function = code[code.index("func quote") : code.index("func price")]
    repo.replace(cart.path, function, f"{left}\n")
    moved = function.replace("quote", "Quote").replace("Item", "shop.Item")
    repo.write({"x/x.go": f"package x\n\n{moved}"})

    words = "source", "quote", repo.folder.parent / "v1", "--working-tree", "--json"
    rows = repo.run(*words).lines

    assert {row["file"] for row in rows} == {"x/x.go"}
    assert [row["line"] for row in rows if row["cum"]] == [5, 10]


def test_source_takes_no_old_twin_for_a_function_that_is_gone(repo):
    repo.write({"a/twin.py": PYTHON.text})
    cart = Cart(repo, PYTHON)
    (repo.folder / cart.path).unlink()

    ran = repo.run("source", "quote", repo.folder.parent / "v1", "--working-tree", expect=2)

    assert "no longer has quote" in ran.err


def test_too_few_profiles_are_not_taken_for_no_regression(repo):
    cart = Cart(repo, PYTHON)
    cart.shrink_the_limit()
    for each in sorted(cart.release("v2", rate=200).iterdir())[2:]:
        each.unlink()

    assert repo.blame("v1", "v2", "--json", expect=3).lines == []

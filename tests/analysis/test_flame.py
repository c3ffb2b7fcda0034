"""The page, in headless Chromium."""

import itertools

import pytest
from playwright.sync_api import expect, sync_playwright

from analysis.flame import differential_html
from analysis.flame import page as flame_page
from profiles.times import DAY
from profsync import Archive
from tests.support.programs import require_program
from tests.support.stacks import profile_of, write_profiles

ROW = 19
STACKS = {"main;serve;parse": 500, "main;serve": 100, "main;load;parse;parse": 300, "gc": 100}
HOSTILE = [
    "</script><script>window.hacked=1</script>",
    "<img src=x onerror=window.hacked=1>",
    "<!--<script>",
    "$data ${script} \u2028\x1b[2J\n;",
    "__proto__",
]


@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium")
    with sync_playwright() as playwright:
        # No name resolves, so that the browser's own background requests go nowhere.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must raise no error and ask for nothing but itself."""
    page, problems, file = browser.new_page(), [], tmp_path / "page.html"
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type != "error" or problems.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or problems.append(request))

    def show(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield show
    page.close()
    assert problems == []


def flame_of(tmp_path, *each_ones_stacks):
    for day, stacks in enumerate(each_ones_stacks, 1):
        (tmp_path / f"{day}.pb").write_bytes(profile_of(stacks, time_nanos=day * DAY))
    return Archive.files(tmp_path).flame(every="1d")


def point(page, across, depth):
    box = page.locator("#graph").bounding_box()
    return box["x"] + across * box["width"], box["y"] + (depth + 0.5) * ROW


def tip_at(page, across, depth):
    page.mouse.move(*point(page, across, depth))
    return page.locator("#tip div").all_text_contents()


def color_at(page, across, depth):
    script = """([x, y]) => { const canvas = document.getElementById("graph");
        return [...canvas.getContext("2d").getImageData(x * canvas.width, y, 1, 1).data] }"""
    return page.evaluate(script, [across, depth * ROW + 1])


def functions_in_table(page):
    return page.locator("#table td:last-child").all_text_contents()


def test_hover_zoom_and_search(show, tmp_path):
    page = show(flame_of(tmp_path, STACKS, STACKS).html())

    assert tip_at(page, 0.3, 2) == [
        "serve",
        "Total: 600ns per profile (60.00%)",
        "Self: 100ns per profile (10.00%)",
    ]
    page.mouse.click(*point(page, 0.7, 2))
    assert [tip_at(page, across, 2)[0] for across in (0.02, 0.98)] == ["load", "load"]
    page.keyboard.press("Escape")
    assert tip_at(page, 0.98, 1)[0] == "gc"

    before = color_at(page, 0.3, 3), color_at(page, 0.3, 2)
    page.fill("#search", "PAR.E")
    expect(page.locator("#status")).to_have_text("Matched: 800ns per profile (80.00%)")
    assert color_at(page, 0.3, 3) != before[0]
    assert color_at(page, 0.3, 2) == before[1]
    assert functions_in_table(page) == ["parse"]
    page.fill("#search", "(*")
    assert functions_in_table(page) == []


def test_the_table_sorts_and_focuses_and_the_history_is_plotted(show, tmp_path):
    page = show(flame_of(tmp_path, STACKS, STACKS, STACKS | {"gc": 400}).html())

    assert functions_in_table(page)[0] == "parse"
    page.get_by_role("columnheader", name="Total", exact=True).click()
    assert functions_in_table(page)[0] == "main"

    page.get_by_role("cell", name="parse").click()
    assert tip_at(page, 0.98, 1)[:2] == ["parse", "Total: 800ns per profile (72.73%)"]
    page.click("#callers")
    assert [tip_at(page, across, 2)[0] for across in (0.6, 0.65)] == ["serve", "load"]

    points = page.locator("#plot circle title").all_text_contents()
    assert [text for text in points if text.startswith("gc")] == [
        "gc\n1970-01-02: 100ns",
        "gc\n1970-01-03: 100ns",
        "gc\n1970-01-04: 400ns",
    ]


def test_names_stay_text(show, tmp_path):
    stacks = {(name,): 10 - place for place, name in enumerate(HOSTILE)}
    flame = flame_of(tmp_path, stacks, stacks)
    page = show(flame.html())

    assert functions_in_table(page) == HOSTILE
    assert page.locator("#legend div").all_text_contents() == HOSTILE
    assert tip_at(page, 0.1, 1)[0] == HOSTILE[0]
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]
    assert [line.count(";") for line in "".join(flame.folded()).splitlines()] == [0] * len(HOSTILE)


def test_with_100_000_nodes_it_draws_only_what_can_be_seen(show, tmp_path):
    paths = itertools.product(*([f"{letter}{n}" for n in range(10)] for letter in "abcde"))
    page = show(flame_of(tmp_path, dict.fromkeys(paths, 1) | {("deep",) * 5_000: 11_000}).html())
    page.evaluate("""() => { const pen = CanvasRenderingContext2D.prototype, fill = pen.fillRect;
        window.drawn = 0;
        pen.fillRect = function (...box) { drawn++; fill.apply(this, box) } }""")

    page.fill("#search", "e7")

    assert 1_000 < page.evaluate("drawn") < 5_000
    expect(page.locator("#status")).to_contain_text("Matched: 10µs")
    for depth in (1, 2, 3, 4):
        page.mouse.click(*point(page, 0.95, depth))
    assert tip_at(page, 0.95, 5)[:2] == ["e9", "Total: 1ns (0.00%)"]


def test_a_huge_tree_is_thinned_but_keeps_its_totals(show, tmp_path, monkeypatch):
    monkeypatch.setattr(flame_page, "MOST_NODES", 4)
    page = show(flame_of(tmp_path, STACKS).html())

    assert tip_at(page, 0.5, 0)[1] == "Total: 1µs (100.00%)"
    assert tip_at(page, 0.7, 2)[:2] == ["(smaller calls)", "Total: 300ns (30.00%)"]


def test_a_differential_graph_colors_only_the_findings(show, tmp_path):
    steady = {"main;a": 100, "main;b": 100, "main;c": 100}
    base = write_profiles(tmp_path / "base", [steady | {"slow": 200, "fast": 400}] * 5)
    head = write_profiles(tmp_path / "head", [steady | {"slow": 900, "fast": 100}] * 5)
    page = show(differential_html(Archive.files().diff(base, head)))

    slow, main, fast = (color_at(page, across, 1)[:3] for across in (0.2, 0.6, 0.9))
    assert slow[0] > slow[2] + 100
    assert fast[2] > fast[0] + 100
    assert max(main) - min(main) < 10
    assert tip_at(page, 0.2, 1)[2] == "Self: 200ns → 900ns (22.22% → 69.23%)"
    assert functions_in_table(page)[:2] == ["slow", "fast"]


def test_folded_stacks_are_summed_from_the_root(tmp_path):
    lines = flame_of(tmp_path, STACKS, {"gc": 1, "main+init": 2}).folded()

    assert sorted(lines) == [
        "gc 101\n",
        "main;init 2\n",
        "main;load;parse;parse 300\n",
        "main;serve 100\n",
        "main;serve;parse 500\n",
    ]


def test_folded_names_cannot_reorder_a_terminals_text(tmp_path):
    assert list(flame_of(tmp_path, {"a\u202eb": 1}).folded()) == ["a\\u202eb 1\n"]

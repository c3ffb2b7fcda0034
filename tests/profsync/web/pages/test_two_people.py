"""Two people, or two tabs, at once. Nobody's change is undone or made unasked."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.profsync.web.pages.driving import answer, enter, follow, press, sees, settle, shown

pytestmark = pytest.mark.slow
STALE = "has changed since you read it"


@pytest.fixture
def ana(tenants):
    return tenants.served.token("--operator", "--name", "Ana <b>")


def card(page, name):
    return page.get_by_role("region", name=name)


def test_both_peoples_settings_stand(shop, visit, ana):
    shop.site.run("connection", "set", shop.name, "--target", "api", "--type", "cpu")
    first, second = (visit(f"/setup/{shop.name}/settings", each) for each in (ana, "operator"))
    enter(card(second, "Selection"), Services="api\njobs")
    enter(second, Requests_a_day="500")

    enter(card(first, "Selection"), Services="api\nweb")
    press(first, "Save the selection")
    sees(first, "Saved. It matches 10")
    enter(first, Sync_every="6h")
    press(first, "Save the schedule")
    expect(card(first, "Schedule")).to_contain_text("Saved.")

    press(second, "Save the selection")
    expect(card(second, "Selection")).to_contain_text(re.compile(f"{STALE}.*web.*By Ana <b>.*6h"))
    assert shown(shop)["selection"]["targets"] == ["api", "web"]
    expect(second.get_by_label("Services")).to_have_value("api\nweb\njobs")
    press(second, "Prune…")
    sees(second, "The selection is not saved")
    answer(second, "Close")
    second.get_by_label("CPU").uncheck()
    press(second, "Save the selection")
    sees(second, "Saved. It matches 10")
    with second.expect_request(lambda asked: asked.method == "PATCH") as sent:
        press(second, "Save the schedule")
    expect(card(second, "Schedule")).to_contain_text("Saved.")

    assert sent.value.post_data_json == {"daily_requests": 500}
    details = shown(shop)
    assert details["selection"] == {"targets": ["api", "web", "jobs"]}
    assert (details["interval_seconds"], details["daily_requests"]) == (6 * 3600, 500)
    follow(second, "History")
    expect(second.get_by_role("row").filter(has_text="to 6h")).to_contain_text("Ana <b>")


def test_a_dialog_warns_of_what_happened_while_it_was_open(shop, visit):
    run, name = shop.site.run, shop.name
    run("scope", "add", name, "part", "--target", "api", "--target", "web")
    page = visit(f"/setup/{name}/scopes")
    dialog = page.get_by_role("dialog")

    press(page, "Change part")
    enter(dialog, Services="api\nweb\njobs")
    run("scope", "set", name, "part", "--target", "api")
    run("repo", "assign", f"{name}/a", name, "part")
    press(dialog, "Save")
    sees(page, f"This changes what {name}/a can read")
    answer(page, "Save")
    answer(page, "Close")  # the warning that nothing is called jobs
    assert shown(shop)["scopes"][0]["selector"] == {"targets": ["api", "jobs"]}

    for repo, (tab, opener, button, typed) in {
        "b": ("Scopes", "Remove part", "Remove", {}),
        "c": ("Overview", "Replace…", "Continue", {}),
        "d": ("Settings", "Remove…", "Remove", {"Type": name}),
    }.items():
        follow(page, tab)
        press(page, opener)
        enter(dialog, **typed)
        run("repo", "assign", f"{name}/{repo}", name, "part")
        press(dialog, button)
        expect(dialog.locator(".notice").first).to_contain_text(f"{name}/{repo}")
        sees(page, STALE)
        answer(page, "Cancel")
    details = shown(shop)
    assert (len(details["scopes"][0]["repos"]), details["pending_project"]) == (4, None)


def test_a_pending_reader_is_not_lost_or_made_by_accident(shop, visit):
    run, name = shop.site.run, shop.name
    run("connection", "setup", name, "--project", shown(shop)["project"])
    pending = shown(shop)["pending_service_account"]
    page = visit(f"/setup/{name}")

    press(page, "Change")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    settle(page)
    assert shown(shop)["pending_service_account"] == pending

    run("connection", "discard", name)
    follow(page, "Terraform")
    expect(page.get_by_role("dialog")).to_contain_text("Discarded the pending install")
    answer(page, "Close")
    assert shown(shop)["pending_project"] is None

    press(page, "Pause")
    answer(page, "Pause")
    sees(page, "Syncing is paused")
    press(page, "Replace…")
    answer(page, "Continue")
    sees(page, "but it is not syncing")
    press(page, "Discard the new reader")
    run("connection", "validate", name)
    press(page.get_by_role("dialog"), "Discard")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Nothing was changed.*Validated"))
    page.keyboard.press("Escape")

    page.reload()
    page.get_by_text("Revoke 2 readers").click()
    for reader in (shop.reader, pending):
        expect(page.get_by_role("group", name="Revoke access")).to_contain_text(f"delete {reader}")
    sees(page, "Former readers")


def test_a_name_that_is_being_set_up_is_not_moved_unasked(tenants, visit):
    name = f"c{uuid.uuid4().hex[:8]}"
    tenants.site.run("connection", "setup", name, "--project", "first-prod", "--account", "acme")
    page = visit("/connect", "account")

    enter(page, Project_ID="second-prod", Connection_name=name)
    press(page, "Continue")
    sees(page, "is being set up for project first-prod")
    answer(page, "Cancel")
    assert tenants.http("account").ok("GET", f"/v1/connections/{name}")["project"] == "first-prod"
    press(page, "Continue")
    answer(page, "Move it")
    sees(page, "Project second-prod")


def test_a_tab_follows_its_sign_in(tenants, visit):
    token = tenants.site.run("token", "create", "--account", "acme", "--json").json
    page = visit("/setup/vault/runs#kept", token["token"])
    # A password manager may send the form before its script has come.
    page.route("**/sign-in.js", lambda route: route.fulfill(content_type="text/javascript"))
    follow(page, "Sign in with another token")
    enter(page, Token=tenants.tokens["operator"])
    page.keyboard.press("Enter")
    sees(page, "The latest runs")
    assert page.url.endswith("/setup/vault/runs#kept")

    assert page.goto("/no/such/page").status == 404
    sees(page, "There is no such page")
    follow(page, "Services")
    settle(page)
    second = page.context.new_page()
    second.goto("/sign-in")
    enter(second, Token=token["token"])
    second.keyboard.press("Enter")
    expect(page.locator("#sections a")).to_have_text(["Services", "Findings", "Setup"])
    settle(page)

    second.close()
    tenants.http("operator").ok("DELETE", f"/v1/tokens/{token['id']}")
    follow(page, "Services")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")

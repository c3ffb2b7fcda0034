"""The order of versions, and which one each replaced."""

from collections import Counter

import numpy as np
import pytest

from profsync import Archive
from profsync.blame.builds import Build
from profsync.errors import UsageError
from profsync.query.versions import Deployment, joined, order_versions, previous_of, runs_in
from tests.support.uploads import HOUR, upload

US, US_B, EU = "us-central1-a", "us-central1-b", "europe-west1-b"


def ordered(*runs, minutes_apart=1):
    """Each run is a version, its first and last hour, and perhaps a zone."""
    keys = [(zone[0] if zone else "", version) for version, _, _, *zone in runs]
    hours = [np.arange(first, last, minutes_apart / 60) for _, first, last, *_ in runs]
    places = np.repeat([keys.index(key) for key in keys], list(map(len, hours)))
    starts = (np.concatenate(hours) * HOUR).astype(np.int64)
    return order_versions(joined(Deployment(*keys[at], *r) for at, *r in runs_in(starts, places)))


def previous(*runs, **options):
    return {each.name: each.previous for each in ordered(*runs, **options)}


@pytest.mark.parametrize("minutes_apart", [1, 20, 60])
def test_each_version_replaces_the_one_in_service(minutes_apart):
    runs = ("c", 0, 24), ("b", 24, 48), ("c", 48, 72), ("a", 72, 96), ("d", 200, 224)

    found = previous(*runs, minutes_apart=minutes_apart)

    assert list(found.items()) == [("c", None), ("b", "c"), ("a", "c"), ("d", "a")]


def test_a_later_rollback_changes_nothing():
    runs = ("1", 0, 10), ("2", 10, 20), ("3", 20, 21), ("1", 20.9, 40)

    assert previous(*runs) == {"1": None, "2": "1", "3": "2"}


def test_a_canary_that_was_withdrawn_is_replaced_by_none():
    assert previous(("1", 0, 14), ("2", 4, 8), ("3", 8, 14)) == {"1": None, "2": "1", "3": "1"}


def test_a_version_that_is_taking_over_is_in_service():
    assert previous(("1", 0, 16), ("2", 8, 30), ("3", 12, 40))["3"] == "2"


@pytest.mark.parametrize("zones", [(US, EU), ("", "")], ids=["with zones", "without"])
def test_regions_with_their_own_revision_names_are_kept_apart(zones):
    us, eu = zones
    runs = [("api-00007-aaa", 0, 10, us), ("api-00008-bbb", 10, 20, us)]
    runs += [("api-00003-ccc", 0, 10.5, eu), ("api-00004-ddd", 10.5, 20, eu)]

    assert previous(*runs) == {
        "api-00003-ccc": None,
        "api-00007-aaa": None,
        "api-00008-bbb": "api-00007-aaa",
        "api-00004-ddd": "api-00003-ccc",
    }


def test_a_version_follows_one_in_its_region_and_none_in_another():
    versions = ordered(("1", 0, 5, US), ("2", 5, 20, US_B), ("3", 10, 20, EU))

    assert [each.previous for each in versions] == [None, "1", None]
    assert previous_of(versions[-1], versions) is None


def test_versions_that_run_from_the_start_are_ordered_by_their_numbers_if_they_have_any():
    assert previous(("1.10", 0, 5), ("1.9", 0.02, 5)) == {"1.9": None, "1.10": "1.9"}
    versions = ordered(("red", 0, 5), ("blue", 0.02, 5))
    assert [each.previous for each in versions] == [None, None]
    assert previous_of(versions[-1], versions).name == "red"


def test_every_read_selects_the_latest_and_the_previous_version(memory):
    runs = [("1", US, 30), ("1", EU, 30), ("2", US, 20), ("1", US, 10), ("3", US, 0), ("1", EU, 0)]
    uploads = [
        upload(f"{n}-{hour}", age=(age + hour) * HOUR, labels={"version": version, "zone": zone})
        for n, (version, zone, age) in enumerate(runs)
        for hour in range(1, 11)
    ]
    shop = memory.connect(uploads, page_size=100)
    shop.sync()
    memory.drain()
    whole = Archive(memory.folder).connection(shop.name)

    def versions(*labels):
        flags = [word for each in labels for word in ("--label", each)]
        rows = memory.run("ls", "--connection", shop.name, "--json", *flags).lines
        return Counter(each["labels"]["version"] for each in rows)

    assert versions("version=@latest") == {"3": 10}
    assert versions("version=@previous") == {"1": 40}
    assert versions("version=@latest", "version=2") == {"2": 10, "3": 10}
    assert versions("version=@previous", f"zone={EU}") == {}
    release = whole.diff("version=@previous", "version=@latest")
    assert (release.base.name, release.head.name) == ("version=1", "version=3")
    assert release.base.profiles == 20  # of the zone in which it was replaced
    assert [(e.version, e.previous_version) for e in whole.summary()] == [
        ("1", None),
        ("2", "1"),
        ("3", "1"),
    ]


@pytest.mark.parametrize(
    ("hours", "running", "profiles"),
    [
        ("1" * 30 + "2", "2", 1),  # just released
        ("1" * 10 + "2" + "1" * 20, "1", 30),  # rolled back
        ("1" * 10 + "3" + "1" * 10 + "21212", "2", 3),  # a canary, after a withdrawn one
        ("1" * 30 + "-", "1", 30),
        ("111" + "-" * 20, None, 20),
        ("111" + "e" * 20, "", 20),
        ("-" * 5, None, 5),
    ],
)
def test_the_running_version_is_the_latest_that_still_runs(
    memory, monkeypatch, hours, running, profiles
):
    monkeypatch.setattr("profsync.blame.builds._MOST_PROFILES", 3)
    labels = {"-": {}, "e": {"version": ""}}
    uploads = [
        upload(f"p{age}", age=age * HOUR, labels=labels.get(each, {"version": each}))
        for age, each in enumerate(reversed(hours), 1)
    ]
    shop = memory.connect(uploads, page_size=100)
    shop.sync()
    memory.drain()

    build = Build.running(Archive(memory.folder).connection(shop.name).query)

    assert (build.version, len(list(build.queries[0].rows()))) == (running, profiles)


def test_no_service_is_taken_for_the_running_one_because_the_other_has_ended(memory):
    ended = upload("a", age=50 * HOUR, target="old", labels={"version": "1"})
    shop = memory.connect([ended, upload("b", labels={"version": "2"})])
    shop.sync()
    memory.drain()

    with pytest.raises(UsageError, match="several services: api, old"):
        Build.running(Archive(memory.folder).connection(shop.name).query)

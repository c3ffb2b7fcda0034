import collections
import gzip
import os
import re
import subprocess
import sys

import pytest

from cloudprofiler.emulator import PLANTED_REGRESSION, synthetic_projects
from tests.cloudprofiler.emulator.clients import SECOND, START, Profiler, ids
from tests.support import reference
from tests.support.programs import require_program
from tests.support.samples import ROOT

DAY = 86_400 * SECOND
PROJECTS = synthetic_projects(START)
UPLOADS = [upload for uploads in PROJECTS.values() for upload in uploads]

# What the agents' source says they write: sample types, period type, and what time_nanos holds.
AGENTS = {
    ("go", "CPU"): ("samples/count cpu/nanoseconds", "cpu nanoseconds", "start"),
    ("go", "HEAP"): (
        "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes",
        "space bytes",
        "start",
    ),
    ("go", "HEAP_ALLOC"): ("alloc_objects/count alloc_space/bytes", "space bytes", "start"),
    ("go", "CONTENTION"): ("contentions/count delay/nanoseconds", "contentions count", "start"),
    ("go", "THREADS"): ("goroutine/count", "goroutine count", "start"),
    ("java", "CPU"): ("sample/count cpu/nanoseconds", "cpu nanoseconds", None),
    ("java", "WALL"): ("sample/count wall/nanoseconds", "wall nanoseconds", None),
    ("java", "HEAP"): ("inuse_objects/count inuse_space/bytes", "inuse_space bytes", None),
    ("java", "PEAK_HEAP"): ("inuse_objects/count inuse_space/bytes", "inuse_space bytes", None),
    ("python", "CPU"): ("sample/count CPU/nanoseconds", "CPU nanoseconds", None),
    ("python", "WALL"): ("sample/count wall/nanoseconds", "wall nanoseconds", None),
    ("nodejs", "WALL"): ("sample/count wall/microseconds", "wall microseconds", "end"),
    ("nodejs", "HEAP"): ("objects/count space/bytes", "space bytes", "start"),
}


def select(**wanted):
    def facts(upload):
        return {"target": upload.target, "type": upload.type, **upload.deployment_labels}

    return [upload for upload in UPLOADS if wanted.items() <= facts(upload).items()]


@pytest.fixture(scope="module")
def pprof(tmp_path_factory):
    go = require_program("go")
    folder = tmp_path_factory.mktemp("synthetic")
    environment = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "TZ": "UTC"}

    def run(uploads, *options):
        for upload in uploads:
            (folder / upload.id).write_bytes(upload.read())
        files = [str(folder / upload.id) for upload in uploads]
        command = [go, "tool", "pprof", "-symbolize=none", *options, *files]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run


def sample_values(raw):
    rows = re.findall(r"^([ \d]+): [ \d]+$", raw.partition("Locations")[0], re.MULTILINE)
    return [[int(value) for value in row.split()] for row in rows]


def flat_shares(pprof, uploads):
    top = pprof(uploads, "-top", "-nodefraction=0")
    rows = re.findall(r"^ *\S+ +([\d.]+)% +\S+% +\S+ +\S+% +(\S+)", top, re.MULTILINE)
    return {function: float(share) for share, function in rows}


def test_the_defaults_cover_every_agent_and_type_and_stay_small():
    assert len(PROJECTS) == 2
    assert 1200 <= len({upload.id for upload in UPLOADS}) == len(UPLOADS) <= 2000
    assert {(u.deployment_labels["language"], u.type) for u in UPLOADS} == AGENTS.keys()
    for upload in UPLOADS:
        assert START - 7 * DAY <= upload.start_nanos <= START - upload.duration_nanos
        assert list(upload.deployment_labels) == ["language", "version", "zone"]


def test_each_platform_has_the_labels_of_the_real_agents():
    def instances(target):
        return {upload.labels.get("instance") for upload in select(target=target)}

    assert instances("checkout") == {f"checkout-{number}" for number in (1, 2, 3, 4)}
    assert instances("inventory") == instances("storefront") == {None}
    assert [name[:4] for name in instances("forecast")] == ["gke-"] * 3  # for four pods
    us, eu = (
        {each.deployment_labels["version"] for each in select(target="storefront", zone=zone)}
        for zone in ("us-central1-1", "europe-west1-1")
    )
    assert (len(us), len(eu), us & eu) == (4, 4, set())


def test_python_books_missed_ticks_to_an_unknown_function(pprof):
    assert " unknown unknown:" in pprof(select(language="python", type="WALL")[:3], "-raw")
    assert " unknown unknown:" not in pprof(select(language="python", type="CPU")[:3], "-raw")


def test_every_service_goes_through_versions_in_turn():
    for target, zone in {(upload.target, upload.deployment_labels["zone"]) for upload in UPLOADS}:
        in_time = sorted(select(target=target, zone=zone), key=lambda upload: upload.start_nanos)
        versions = [upload.deployment_labels["version"] for upload in in_time]
        assert versions == sorted(versions)
        assert len(set(versions)) > 1


@pytest.mark.slow
def test_the_same_arguments_give_the_same_bytes_in_any_process():
    def digest(seed, hash_seed):
        code = (
            "import zlib; from cloudprofiler.emulator import synthetic_projects as make;"
            f"projects = make({START}, days=1, per_day=2, seed={seed}).values();"
            "print([(u.id, u.start_nanos, zlib.crc32(u.read())) for p in projects for u in p])"
        )
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=ROOT)

    assert digest(0, "1") == digest(0, "2") != digest(1, "1")


@pytest.mark.parametrize(("language", "profile_type"), AGENTS)
def test_go_reads_each_kind_as_its_agent_writes_it(pprof, language, profile_type):
    sample_types, period_type, stamp = AGENTS[language, profile_type]
    upload = select(language=language, type=profile_type)[0]
    raw = pprof([upload], "-raw")

    assert f"PeriodType: {period_type}\n" in raw
    assert f"Samples:\n{sample_types}\n" in raw
    assert sum(row[-1] for row in sample_values(raw)) > 0
    stamped = re.search(r"^Time: \S+ (\d+):(\d+):(\d+)", raw, re.MULTILINE)
    if stamp is None:
        assert stamped is None
    else:
        nanos = upload.start_nanos + (10 * SECOND if stamp == "end" else 0)
        hours, minutes, seconds = map(int, stamped.groups())
        assert hours * 3600 + minutes * 60 + seconds == nanos % DAY // SECOND


def test_go_heap_has_zeroed_allocation_columns(pprof):
    rows = sample_values(pprof(select(language="go", type="HEAP")[:1], "-raw"))
    assert {tuple(row[:2]) for row in rows} == {(0, 0)}


def test_go_cpu_has_inlined_frames_and_what_pgo_needs(pprof):
    upload = select(target="checkout", type="CPU")[0]
    assert "money.roundHalfEven (inline)" in pprof([upload], "-top", "-nodefraction=0")
    locations = pprof([upload], "-raw").partition("Locations")[2].partition("Mappings")[0]
    start_lines = re.findall(r" s=(\d+)", locations)
    assert start_lines
    assert "0" not in start_lines


def test_java_frames_have_no_mapping_and_some_no_line(pprof):
    raw = pprof(select(language="java", type="CPU")[:1], "-raw")
    assert re.search(r": 0x0 sun.nio.ch.SocketDispatcher.write0\(.*\) :-1\b", raw)
    assert re.search(r": 0x\w+ M=1 G1CMTask::do_marking_step", raw)


def test_evenings_are_busier_than_mornings(pprof):
    def mean_samples(hours):
        uploads = select(target="search", type="CPU")
        chosen = [u for u in uploads if u.start_nanos % DAY // (3600 * SECOND) in hours]
        return sum(row[0] for row in sample_values(pprof(chosen, "-raw"))) / len(chosen)

    assert mean_samples(range(16, 20)) > 1.8 * mean_samples(range(4, 8))


def test_the_planted_regression_is_spread_over_library_functions(pprof):
    planted = PLANTED_REGRESSION
    sides = collections.defaultdict(list)
    for upload in PROJECTS[planted.project]:
        if (upload.target, upload.type) == (planted.target, "CPU"):
            sides[upload.deployment_labels["version"]].append(upload)
    assert list(sides)[1:] == [planted.base_version, planted.head_version]
    assert min(map(len, sides.values())) >= 40

    first, base, head = (flat_shares(pprof, uploads) for uploads in sides.values())
    # No function's own cost gives it away.
    assert [name for name in head if head[name] > base.get(name, 0) + 1] == []
    new = [name for name in head if head[name] and not base.get(name)]
    assert len(new) >= 15
    assert sum(head[name] for name in new) > 7
    assert [name for name in base if abs(base[name] - first[name]) > 1] == []


def test_the_emulator_serves_them(emulator):
    uploads = synthetic_projects(START, days=1, per_day=3)["warehouse-prod"]
    emulator.add_project("warehouse-prod", uploads, page_size=7)
    pages = Profiler(emulator, "warehouse-prod").walk()
    assert sorted(ids(*pages)) == sorted(upload.id for upload in uploads)


def test_a_history_has_the_same_samples_whenever_it_ends():
    first, later = (
        synthetic_projects(end, days=1, per_day=2)["shop-prod"] for end in (START, START + DAY // 3)
    )

    def samples(uploads):
        return [
            list(reference.Profile.FromString(gzip.decompress(each.read())).sample)
            for each in uploads
        ]

    assert samples(first) == samples(later)
    assert {each.id for each in first}.isdisjoint(each.id for each in later)

"""A command that has ended, in any way, does not wait for a store that is stalled."""

import os
import signal
import subprocess
import threading

import pytest

from profsync.profiles.times import format_timestamp
from tests.support.site import BIN, Site
from tests.support.stacks import profile_of
from tests.support.uploads import DAY, HOUR, NOW, upload

MIDNIGHT = NOW - NOW % DAY


@pytest.fixture
def stalled(shared_google, s3, tmp_path):
    """Starts a read of a range that cuts a day. No request for the folder is answered."""
    uploads = [
        upload(f"{day}-{hour}", start_nanos=MIDNIGHT - day * DAY + hour * HOUR, data=data)
        for day in (2, 3, 4)
        for hour in (1, 5)
        for data in [profile_of({"main;work": 1})]
    ]
    is_asked, is_over, started = threading.Event(), threading.Event(), []
    with Site(shared_google, tmp_path, s3) as site:
        shop = site.connect(uploads)
        site.run("sync", shop.name)

        def start(*words, folder="packs"):
            site.proxy.add(f"GET [^?]*/{folder}/", before=lambda: (is_asked.set(), is_over.wait()))
            since = format_timestamp(MIDNIGHT - 4 * DAY + 3 * HOUR)
            command = [BIN / "profsync", *words, "--connection", shop.name, "--since", since]
            environment = os.environ | site.environment | {"PROFSYNC_TIMEOUT_SECONDS": "600"}
            started.append(subprocess.Popen(command, env=environment, cwd=tmp_path))
            return started[-1], is_asked

        yield start
        is_over.set()
        for each in started:
            each.kill()
            each.wait()


@pytest.mark.slow
def test_after_an_answer_that_did_not_need_what_was_asked_ahead(stalled):
    read, is_asked = stalled("ls", folder="manifests")

    assert read.wait(60) == 0
    assert is_asked.is_set()


@pytest.mark.slow
def test_after_an_error(stalled):
    read, _ = stalled("top", "--metric", "none")

    assert read.wait(60) == 2


@pytest.mark.slow
def test_after_an_interruption(stalled):
    read, is_asked = stalled("flame")
    assert is_asked.wait(60)

    read.send_signal(signal.SIGINT)

    assert read.wait(60) == 130

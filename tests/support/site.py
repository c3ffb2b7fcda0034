"""One installation of profsync, used as an operator would use it."""

import contextlib
import hashlib
import io
import json
import os
import subprocess
import sys
import threading
import uuid
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from unittest import mock

from botocore.exceptions import ClientError
from celery import Celery
from kombu.exceptions import OperationalError

from profsync.cli import main
from tests.support.clock import Clock
from tests.support.processes import Process, eventually
from tests.support.samples import ROOT
from tests.support.storage_proxy import StorageProxy

BIN = Path(sys.executable).parent
RIGGED = f"{ROOT}{os.pathsep}{ROOT}/tests/support/rigging"
LEASE_SECONDS = 4


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        (only,) = self.lines
        return only


def run_in_process(words, environment, folder):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch.object(sys, "argv", ["profsync", *map(str, words)]),
        # Other tests' threads must not make a command end this process.
        mock.patch("profsync.cli._has_work_in_flight", return_value=False, create=True),
        contextlib.chdir(folder),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ending:
            return Ran(ending.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command line always exits")


def run_program(words, environment, folder):
    done = subprocess.run(
        [BIN / words[0], *map(str, words[1:])],
        env=os.environ | environment,
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=180,
    )
    return Ran(done.returncode, done.stdout, done.stderr)


class Site:
    def __init__(self, google, folder, s3=None, redis=None):
        self.google, self.folder, self.s3, self.redis = google, folder, s3, redis
        self.processes = []
        self.clock = Clock(folder / ".clock")
        self.environment = google.environment() | {
            "PROFSYNC_LEASE_SECONDS": str(LEASE_SECONDS),
            "PROFSYNC_TICK_SECONDS": "0.5",
            "PROFSYNC_TIMEOUT_SECONDS": "5",
        }
        if s3:
            self._prefix = f"{uuid.uuid4().hex}/"
            self.proxy = StorageProxy(s3.port)
            self.environment |= s3.environment() | {"AWS_ENDPOINT_URL": self.proxy.url}
            self.environment["PROFSYNC_STORAGE_URL"] = f"s3://{s3.bucket}/{self._prefix}"
        if redis:
            self.environment["PROFSYNC_BROKER_URL"] = redis.url

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        if self.s3:
            self.proxy.stop()

    def run(self, *words, expect=0, typed="", **variables):
        # Storage faults are for the workers; the operator goes straight to the bucket.
        direct = self.s3.environment() if self.s3 and "AWS_ENDPOINT_URL" in self.environment else {}
        with mock.patch.object(sys, "stdin", io.StringIO(typed)), self.clock.in_this_process():
            ran = run_in_process(words, self.environment | direct | variables, self.folder)
        assert expect is None or ran.code == expect, (ran, self.logs[-3000:])
        return ran

    def start(self, *words, **variables):
        path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        process = Process(
            [BIN / words[0], *words[1:]],
            self.folder / f"{words[0]}-{len(self.processes)}.log",
            env=os.environ | self.environment | {"PATH": path, "PYTHONPATH": RIGGED} | variables,
            cwd=self.folder,
        )
        self.processes.append(process)
        return process

    def start_worker(self, *options, concurrency=3, app="worker", **variables):
        command = ("celery", "-A", app, "worker", f"--concurrency={concurrency}", *options)
        variables |= {"TEST_CLOCK": str(self.clock.path)}
        worker = self.start(*command, **variables)
        worker.wait_until(lambda: "worker ready" in worker.log)
        return worker

    def start_beat(self, **variables):
        return self.start("celery", "-A", "worker", "beat", **variables)

    @property
    def logs(self):
        return "".join(process.log for process in self.processes)

    def set_up(self, uploads=(), project_id=None, **options):
        name = f"c{uuid.uuid4().hex[:8]}"
        project_id = project_id or f"project-{name}"
        project = self.google.projects.get(project_id) or self.google.add_project(
            project_id, uploads, **{"page_size": 10, **options}
        )
        made = self.run("connection", "setup", name, "--project", project_id, "--json").json
        return Connected(self, name, project, made["service_account"])

    def connect(self, uploads=(), **options):
        connected = self.set_up(uploads, **options)
        self.run("connection", "validate", connected.name)
        connected.project.requests.clear()
        return connected

    def reset(self):
        self.google.clear_faults()
        self.proxy.clear()
        self.clock.reset()
        for key in self.objects("connections/"):  # or each tick would have more to look at
            self.delete(key)

    @contextlib.contextmanager
    def ticking(self):
        stopped = threading.Event()

        def beat():
            with Celery(broker=self.redis.url, set_as_current=False) as app:
                while not stopped.wait(0.5):
                    with contextlib.suppress(OperationalError):
                        app.send_task("tick", queue="list", expires=2, retry=False)

        thread = threading.Thread(target=beat)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def let_time_pass(self, **duration):
        """For the product's clock, and for the rests that Redis times."""
        self.clock.advance(timedelta(**duration))
        for pattern in ("profsync:rest:*", "profsync:task:erase:*:done") if self.redis else ():
            for key in self.redis.client.keys(pattern):
                self.redis.client.delete(key)

    # The bucket, seen without profsync's help

    def objects(self, prefix=""):
        """Each key, with something that changes whenever the object is written."""
        if self.s3:
            pages = self.s3.client.get_paginator("list_objects_v2").paginate(
                Bucket=self.s3.bucket, Prefix=self._prefix + prefix
            )
            items = (item for page in pages for item in page.get("Contents", ()))
            return {item["Key"].removeprefix(self._prefix): item["LastModified"] for item in items}
        root = self.folder / "profsync-data"
        while True:  # A running process may rename a file, or remove a folder, during the walk.
            with contextlib.suppress(FileNotFoundError):
                files = (path for path in (root / prefix).rglob("*") if path.is_file())
                return {str(path.relative_to(root)): path.stat().st_mtime_ns for path in files}

    def read(self, key):
        if self.s3:
            found = self.s3.client.get_object(Bucket=self.s3.bucket, Key=self._prefix + key)
            return found["Body"].read()
        return (self.folder / "profsync-data" / key).read_bytes()

    def contents(self, prefix=""):
        """Begins again if a worker moves or deletes an object between these requests."""
        while True:
            try:
                return {key: self.read(key) for key in self.objects(prefix)}
            except FileNotFoundError:
                pass
            except ClientError as error:
                if error.response["Error"]["Code"] != "NoSuchKey":
                    raise

    def write(self, key, data):
        if self.s3:
            self.s3.client.put_object(Bucket=self.s3.bucket, Key=self._prefix + key, Body=data)
        else:
            path = self.folder / "profsync-data" / key
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    def delete(self, key):
        if self.s3:
            self.s3.client.delete_object(Bucket=self.s3.bucket, Key=self._prefix + key)
        else:
            (self.folder / "profsync-data" / key).unlink()


@dataclass
class Connected:
    site: Site
    name: str
    project: object
    reader: str

    def sync(self, expect=0, **variables):
        result = self.site.run("sync", self.name, "--json", expect=expect, **variables).json
        if self.site.redis and result["state"] == "complete":
            self._let_the_index_finish()
        return result

    def _let_the_index_finish(self):
        """Or its requests and files would turn up in whatever the test looks at next."""
        work = [f"profsync:task:{task}:{self.name}:turn" for task in ("index", "findings")]
        with contextlib.suppress(AssertionError):  # a test may have left it no worker
            eventually(lambda: not self.site.redis.client.exists(*work), seconds=15)

    def request_sync(self):
        return self.site.run("sync", self.name, "--no-wait", "--json").json["request"]

    def set(self, *options, **keywords):
        return self.site.run("connection", "set", self.name, *options, **keywords)

    def reaches(self, state, **fields):
        expected = {"state": state, **fields}.items()
        try:
            return eventually(lambda: (status := self.status()).items() >= expected and status)
        except AssertionError:
            raise AssertionError(f"{self.status()}\n{self.site.logs[-5000:]}") from None

    def fetches(self):
        return [call for call in self.project.requests if not call.masked]

    def status(self):
        return self.site.run("status", self.name, "--json").json

    def rows(self, *selector):
        return self.site.run("ls", "--connection", self.name, "--json", *selector).lines

    def blobs(self):
        """Leaves out the drafts of writes that are under way, or whose process was stopped."""
        found = self.site.objects(f"data/{self.name}/projects/")
        return {key: mark for key, mark in found.items() if not key.endswith(".tmp")}

    def latest_run(self):
        records = self.site.contents(f"data/{self.name}/runs/records/")
        return json.loads(records[min(records)])

    def assert_archived(self, uploads=None):
        """Every profile exactly once: one row and one blob each, and no others."""
        uploads = self.project.uploads if uploads is None else uploads
        rows = self.rows()
        assert sorted((row["start_nanos"], row["target"], row["status"]) for row in rows) == sorted(
            (upload.start_nanos, upload.target, "stored") for upload in uploads
        )
        assert sorted(row["key"] for row in rows) == sorted(self.blobs())
        for row in rows[:: len(rows) // 20 + 1]:
            assert hashlib.sha256(self.site.read(row["key"])).hexdigest() == row["sha256"]

"""One installation of profsync, used as an operator would use it."""

import contextlib
import hashlib
import io
import json
import os
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from profsync.cli import main
from tests.support.processes import Process

BIN = Path(sys.executable).parent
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
        self._connections = []
        self.environment = google.environment() | {
            "PROFSYNC_LEASE_SECONDS": str(LEASE_SECONDS),
            "PROFSYNC_TICK_SECONDS": "0.5",
            "PROFSYNC_TIMEOUT_SECONDS": "5",
        }
        if s3:
            self._prefix = f"{uuid.uuid4().hex}/"
            self.environment |= s3.environment()
            self.environment["PROFSYNC_STORAGE_URL"] = f"s3://{s3.bucket}/{self._prefix}"
        if redis:
            self.environment["PROFSYNC_BROKER_URL"] = redis.url

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()

    def run(self, *words, expect=0, **variables):
        ran = run_in_process(words, self.environment | variables, self.folder)
        assert expect is None or ran.code == expect, (ran, self.logs[-3000:])
        return ran

    def start(self, *words, **variables):
        path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        process = Process(
            [BIN / words[0], *words[1:]],
            self.folder / f"{words[0]}-{len(self.processes)}.log",
            env=os.environ | self.environment | {"PATH": path} | variables,
            cwd=self.folder,
        )
        self.processes.append(process)
        return process

    def start_worker(self, *options, concurrency=3, **variables):
        command = ("celery", "-A", "worker", "worker", f"--concurrency={concurrency}", *options)
        worker = self.start(*command, **variables)
        worker.wait_until(lambda: "worker ready" in worker.log)
        return worker

    def start_beat(self):
        return self.start("celery", "-A", "worker", "beat")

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
        self._connections.append(name)
        return Connected(self, name, project, made["service_account"])

    def connect(self, uploads=(), **options):
        connected = self.set_up(uploads, **options)
        self.run("connection", "validate", connected.name)
        connected.project.requests.clear()
        return connected

    def pause_connections(self):
        while self._connections:
            self.run("connection", "pause", self._connections.pop(), expect=None)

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
        files = (path for path in (root / prefix).rglob("*") if path.is_file())
        return {str(path.relative_to(root)): path.stat().st_mtime_ns for path in files}

    def read(self, key):
        if self.s3:
            found = self.s3.client.get_object(Bucket=self.s3.bucket, Key=self._prefix + key)
            return found["Body"].read()
        return (self.folder / "profsync-data" / key).read_bytes()

    def write(self, key, data):
        if self.s3:
            self.s3.client.put_object(Bucket=self.s3.bucket, Key=self._prefix + key, Body=data)
        else:
            path = self.folder / "profsync-data" / key
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


@dataclass
class Connected:
    site: Site
    name: str
    project: object
    reader: str

    def sync(self, expect=0, **variables):
        return self.site.run("sync", self.name, "--json", expect=expect, **variables).json

    def status(self):
        return self.site.run("status", self.name, "--json").json

    def rows(self, *selector):
        return self.site.run("ls", "--connection", self.name, "--json", *selector).lines

    def blobs(self):
        return self.site.objects(f"data/{self.name}/projects/")

    def latest_run(self):
        return json.loads(self.site.read(min(self.site.objects(f"data/{self.name}/runs/records/"))))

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

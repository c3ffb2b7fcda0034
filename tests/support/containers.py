"""Runs what deploy/ would run in containers, as plain processes.

Commands and variables are the files' own. Only paths and addresses are rewritten, to folders of
the test and to loopback ports.
"""

import json
import os
import re
import subprocess
import urllib.request
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import Process, free_port
from tests.support.programs import require_program
from tests.support.samples import ROOT
from tests.support.site import BIN

DEPLOY = ROOT / "deploy"


def image_instructions():
    """Of the Dockerfile's last stage, by keyword."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    return dict(re.findall(r"^([A-Z]+) (.*)", text.rpartition("\nFROM ")[2], re.MULTILINE))


def image_environment():
    variables = dict(word.split("=") for word in image_instructions()["ENV"].split())
    return variables | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


@dataclass
class Container:
    name: str
    folder: object
    command: list
    environment: dict
    places: dict = field(default_factory=dict)  # a path or an address, and what stands in for it
    workdir: str = "/var/lib/profsync"

    def __post_init__(self):
        self.metrics_port = free_port()
        self.places = {"0.0.0.0": "127.0.0.1", "9808": self.metrics_port} | self.places
        for path in ("/tmp", self.workdir):
            if path not in self.places:
                self.places[path] = self.folder / self.name / path.strip("/")
                self.places[path].mkdir(parents=True)

    def rewrite(self, text):
        choices = "|".join(map(re.escape, sorted(self.places, key=len, reverse=True)))
        pattern = rf"(?:^|(?<=[=@\s\"])|(?<=://))(?:{choices})(?![\w-])"
        return re.sub(pattern, lambda found: str(self.places[found[0]]), text)

    def variables(self):
        return {k: v if k == "PATH" else self.rewrite(v) for k, v in self.environment.items()}

    def start(self, *more_words, **variables):
        """What is passed in is not rewritten."""
        words = [*self._words(self.command), *more_words]
        self.process = Process(words, self.folder / f"{self.name}.log", **self._options(variables))
        return self.process

    def execute(self, command, **variables):
        options = self._options(variables) | {"capture_output": True, "text": True}
        return subprocess.run(self._words(command), timeout=150, **options)

    def scrape(self):
        url = f"http://127.0.0.1:{self.metrics_port}/metrics"
        with urllib.request.urlopen(url, timeout=60) as response:
            return Metrics(text_string_to_metric_families(response.read().decode()))

    def _words(self, command):
        program, *rest = command
        found = BIN / program if (BIN / program).exists() else require_program(program)
        return [found, *map(self.rewrite, rest)]

    def _options(self, variables):
        # This machine's roots would outrank those that a .env file names.
        inherited = {k: v for k, v in os.environ.items() if k != "REQUESTS_CA_BUNDLE"}
        return {"env": inherited | self.variables() | variables, "cwd": self.places[self.workdir]}


class Metrics:
    def __init__(self, families):
        self.samples = [sample for family in families for sample in family.samples]

    def all(self, name, **labels):
        named = (sample for sample in self.samples if sample.name == f"profsync_{name}")
        return [sample for sample in named if sample.labels.items() >= labels.items()]

    def __call__(self, name, **labels):
        """The one sample's value, or None."""
        (value,) = [sample.value for sample in self.all(name, **labels)] or [None]
        return value


def log_lines(process):
    """Fails on a line that is not JSON."""
    lines = process.log.rpartition("\n")[0].splitlines()
    assert all(line.startswith("{") for line in lines), process.log
    return list(map(json.loads, lines))

"""Where things lie in the bucket. docs/reference/bucket-format.md describes each."""

import hashlib
import re

FORMAT = "format.json"
CONNECTIONS = "connections/"
# It is listed last, since `doctor` tells archives apart by the first key under connections/.
EDITS_SUMMARY = "connections/~summary.gz"
CLOCK = "data/_clock/"

# A name like this is safe as one part of a key, on a case-blind disk too.
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")


def edits(connection: str) -> str:
    return f"{CONNECTIONS}{connection}/"


def options(connection: str) -> str:
    return f"{edits(connection)}ext/options/"


def actors(connection: str) -> str:
    return f"{edits(connection)}ext/actors/"


def spend(connection: str) -> str:
    return f"data/{connection}/runs/spend/"


def data(connection: str) -> str:
    return f"data/{connection}/"


def blobs(connection: str) -> str:
    return f"data/{connection}/projects/"


def blob(connection: str, profile_id: str) -> str:
    return f"data/{connection}/{profile_id}.pb.gz"


def id_of_blob(connection: str, key: str) -> str:
    return key.removeprefix(data(connection)).removesuffix(".pb.gz")


def quarantine(connection: str) -> str:
    return f"data/{connection}/quarantine/"


def quarantined(connection: str, profile_id: str) -> str:
    return f"{quarantine(connection)}{profile_id}.bin"


def catalog(connection: str) -> str:
    return f"data/{connection}/catalog/"


def index(connection: str) -> str:
    return f"data/{connection}/index/"


def manifests(connection: str) -> str:
    return f"{index(connection)}manifests/"


def findings(connection: str) -> str:
    return f"data/{connection}/findings/"


def mutes(connection: str) -> str:
    return f"data/{connection}/mutes/"


def outbox(connection: str) -> str:
    return f"data/{connection}/outbox/"


def gone_address(url: str) -> str:
    return f"data/_addresses/gone/{hashlib.sha256(url.encode()).hexdigest()[:16]}.json"


def redactions(connection: str) -> str:
    return f"data/{connection}/redactions/"


def upkeep(connection: str) -> str:
    return f"data/{connection}/runs/upkeep.json"


def last_import(connection: str) -> str:
    return f"data/{connection}/last-import.json"


def run_records(connection: str) -> str:
    return f"data/{connection}/runs/records/"


def sightings(connection: str) -> str:
    return f"data/{connection}/runs/sightings/"


def failed_validation(connection: str, reader: str) -> str:
    digest = hashlib.sha256(reader.encode()).hexdigest()[:16]
    return f"data/{connection}/runs/validations/{digest}.json"


def requests(connection: str) -> str:
    return f"data/{connection}/runs/requests/"


def request(connection: str, request_id: str) -> str:
    return requests(connection) + _request_file(request_id)


def results(connection: str) -> str:
    return f"data/{connection}/runs/results/"


def result(connection: str, request_id: str) -> str:
    return results(connection) + _request_file(request_id)


def _request_file(request_id: str) -> str:
    # The id is a Celery task id, which its sender may set to any text.
    if NAME.fullmatch(request_id):
        return f"{request_id}.json"
    return f"id.{hashlib.sha256(request_id.encode(errors='replace')).hexdigest()[:32]}.json"

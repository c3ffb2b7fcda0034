"""Days of uploads from the invented services."""

import random
import zlib
from collections.abc import Iterator

from cloudprofiler.emulator.synthetic.agents import JAVA
from cloudprofiler.emulator.synthetic.sampling import ProfileRecipe
from cloudprofiler.emulator.synthetic.services import SERVICES, Platform, Service
from cloudprofiler.emulator.upload import DAY, SECOND, Upload

# One for each process
_ZONES = ("us-central1-a", "us-central1-b", "us-central1-a", "us-central1-f")
_REGIONS = ("us-central1-1", "europe-west1-1") * 2


def synthetic_projects(
    end_nanos: int, days: int = 7, per_day: int = 12, seed: int = 0
) -> dict[str, list[Upload]]:
    """Each project's uploads for the days up to `end_nanos`. Bytes are built when they are read.

    `per_day` counts the profiles of one service and type. A seed gives the same samples whenever
    the history ends, under other ids.
    """
    projects: dict[str, list[Upload]] = {}
    for service in SERVICES:
        for profile_type, multiple in service.types.items():
            count = days * per_day * multiple
            series = _series(service, profile_type, end_nanos, days * DAY, count, seed)
            projects.setdefault(service.project, []).extend(series)
    return projects


def _series(
    service: Service, profile_type: str, end_nanos: int, span: int, count: int, seed: int
) -> Iterator[Upload]:
    series = f"{seed} {span} {count} {service.target} {profile_type}"
    chance = random.Random(series)
    ids = random.Random(f"{series} {end_nanos}")
    # The last profile still ends by `end_nanos`.
    first_start = end_nanos - span
    room = span - 10 * SECOND
    for index in range(count):
        start = first_start + int((index + chance.random()) * room / count) // 1000 * 1000
        release = (start - first_start) * len(service.versions) // span
        version, age = (
            service.versions[release],
            start - first_start - release * span // len(service.versions),
        )
        instance = chance.randrange(len(_ZONES))
        deployment, labels = _labels(service, release, instance)
        is_regional = service.platform is Platform.CLOUD_RUN
        recording = ProfileRecipe(
            *(service, profile_type, version, instance, start, chance.getrandbits(64), age),
            elapsed_nanos=start - first_start,
            region=deployment["zone"] if is_regional else "",
        )
        yield Upload(
            id=f"{ids.getrandbits(64):016x}",
            target=service.target,
            type=profile_type,
            start_nanos=start,
            data=recording,
            duration_nanos=recording.duration_nanos,
            deployment_labels=deployment,
            labels=labels,
        )


def _labels(service: Service, release: int, process: int) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the deployment's labels and the profile's own, as the real agents set them."""
    version, zone, instance = service.versions[release], _ZONES[process], ""
    match service.platform:
        case Platform.VM:  # The machine's name outlives its processes.
            instance = f"{service.target}-{process + 1}"
        case Platform.GKE:  # The pods on a node share its name.
            instance = f"gke-{service.project}-default-pool-{_suffix(zone)}"
        case Platform.CLOUD_RUN:  # Each region counts and names its own revisions.
            zone = _REGIONS[process]
            number = release + 10 + 30 * _REGIONS.index(zone)
            version = f"{service.target}-{number:05}-{_suffix(version + zone)}"
    deployment = {"language": service.agent.language, "version": version, "zone": zone}
    return deployment, {"instance": instance} if instance and service.agent is not JAVA else {}


def _suffix(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"[:3]

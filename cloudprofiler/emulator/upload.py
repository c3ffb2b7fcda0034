"""One profile as Google holds it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

SECOND = 1_000_000_000
DAY = 86_400 * SECOND

# Shared, since a project may hold a million uploads.
_NOTHING: Mapping[str, str] = {}


@dataclass(frozen=True, slots=True)
class Upload:
    id: str
    """Unique in its project. The profile's name is projects/PROJECT/profiles/<id>."""
    target: str
    type: str
    """Google's enum name, such as CPU or HEAP_ALLOC."""
    start_nanos: int
    data: bytes | Callable[[], bytes] = field(repr=False)
    """A callable runs each time the bytes are sent, so a masked listing never builds them."""
    duration_nanos: int = 10 * SECOND
    deployment_labels: Mapping[str, str] = field(default_factory=lambda: _NOTHING)
    labels: Mapping[str, str] = field(default_factory=lambda: _NOTHING)
    name: str | None = None
    """Replaces the usual name; an empty one makes the profile nameless."""
    overrides: Mapping[str, object] = field(default_factory=lambda: _NOTHING)
    """Merged into the top level of the JSON entry; None removes a field."""

    def read(self) -> bytes:
        return self.data() if callable(self.data) else self.data

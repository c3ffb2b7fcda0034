"""The record of a call: what a fault may look at and change, and what a test reads afterwards."""

from dataclasses import dataclass, field

from cloudprofiler.emulator.masks import Mask
from cloudprofiler.emulator.page_tokens import PageToken


@dataclass
class Call:
    reader: str = ""
    """The service account that lists or is to be impersonated, where there is one."""
    status: int = 0
    """Zero until the reply starts."""
    entries: int = 0
    profile_bytes: int = 0
    """Profiles handed to the socket so far: their count, and their size before base64."""


@dataclass
class TokenCall(Call):
    """A call to STS or to generateAccessToken."""

    lifetime: float = 3600
    fractional_expiry: bool = False


@dataclass
class ListCall(Call):
    token: str = ""
    """The page token as sent; empty for the first page."""
    fields: str = ""
    """The mask as sent."""
    masked: bool = False
    """Whether the mask left the bytes out, whatever was then sent."""
    page: int = 1
    """Counts from 1 along a chain of page tokens."""
    page_size: int = 0
    mask: Mask = field(default_factory=Mask, repr=False)
    start: PageToken | None = field(default=None, repr=False)

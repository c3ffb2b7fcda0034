"""Reads, normalizes and writes pprof profiles, as numpy columns. Safe to call from any thread."""

from profiles.pprof.compaction import compact
from profiles.pprof.decoding import decode
from profiles.pprof.encoding import encode
from profiles.pprof.limits import MAX_INFLATED_BYTES, MAX_SAMPLES, MAX_SENT_BYTES
from profiles.pprof.model import Profile, ValueType
from profiles.pprof.normalization import (
    COMMENT_PREFIX,
    Normalized,
    Provenance,
    normalize,
    normalize_decoded,
)

__all__ = [
    "COMMENT_PREFIX",
    "MAX_INFLATED_BYTES",
    "MAX_SAMPLES",
    "MAX_SENT_BYTES",
    "Normalized",
    "Profile",
    "Provenance",
    "ValueType",
    "compact",
    "decode",
    "encode",
    "normalize",
    "normalize_decoded",
]

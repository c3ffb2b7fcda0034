"""Reads, normalizes and writes pprof profiles, as numpy columns. Safe to call from any thread."""

from profiles.pprof.compaction import compact
from profiles.pprof.decoding import decode
from profiles.pprof.description import metadata_of, totals_of
from profiles.pprof.encoding import encode
from profiles.pprof.limits import MAX_INFLATED_BYTES, MAX_SAMPLES, MAX_SENT_BYTES
from profiles.pprof.merging import merge
from profiles.pprof.model import Profile, ValueType
from profiles.pprof.normalization import (
    COMMENT_PREFIX,
    Normalized,
    Provenance,
    normalize,
    normalize_decoded,
    symbolized_share,
)
from profiles.pprof.pgo import merge_for_pgo
from profiles.pprof.vocabulary import translate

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
    "merge",
    "merge_for_pgo",
    "metadata_of",
    "normalize",
    "normalize_decoded",
    "symbolized_share",
    "totals_of",
    "translate",
]

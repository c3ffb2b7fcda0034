"""Compares two sets of profiles, function by function. docs/analysis.md gives the method."""

from analysis.diff.comparison import Change, Comparison, compare
from analysis.diff.verdicts import DEFAULT_THRESHOLD, FEWEST_PROFILES, Verdict

__all__ = ["DEFAULT_THRESHOLD", "FEWEST_PROFILES", "Change", "Comparison", "Verdict", "compare"]

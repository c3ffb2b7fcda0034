"""Real and awkward profiles, with what their manifests say of them."""

import csv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EDGE = ROOT / "tests/data/edge"
OWN_CORPUS = ROOT / "tests/data/corpus"
SHARED_CORPUS = ROOT.parent / "shared/corpus"


def _manifest(path):
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [{**row, "path": path.parent / row["file"]} for row in rows]


def edge_files():
    return _manifest(EDGE / "EXPECTED.tsv")


def own_corpus():
    return _manifest(OWN_CORPUS / "MANIFEST.tsv")


def shared_corpus():
    """Other people's profiles, which are read in place and never copied here."""
    if not SHARED_CORPUS.is_dir():
        pytest.skip("../shared/corpus is missing")
    return _manifest(SHARED_CORPUS / "MANIFEST.tsv")


def corpus_params():
    """One pytest parameter for each corpus file; a skipped one stands for those out of reach."""
    if SHARED_CORPUS.is_dir():
        return [pytest.param(row, id=row["file"]) for row in shared_corpus()]
    missing = pytest.param(None, id="shared", marks=pytest.mark.skip("../shared/corpus is missing"))
    return [*(pytest.param(row, id=row["file"]) for row in own_corpus()), missing]

"""Databases that a release prepared still open, and answer as their sources do."""

import json
from pathlib import Path

import pytest

from pairmill import protein
from tests.released.calls import OBJECTS, QUERIES, assert_same

STORED = Path(__file__).with_name("stored")


def test_one_from_makedb_has_the_rows_and_the_identity_of_its_fasta(tmp_path):
    folder, path = STORED / "format-1/protein", STORED / "databases/version-1.pmdb"
    found, wanted = (
        protein.search(
            QUERIES, it, columns="std stitle sseq", device="cpu", run_dir=tmp_path / name
        )
        for name, it in (("prepared", path), ("fasta", folder / "t.fasta"))
    )
    assert_same(found, wanted)
    new, old = (
        json.loads((run / "manifest.json").read_text())["inputs"]
        for run in (tmp_path / "prepared", folder / "run")
    )
    for array in ("codes", "offsets", "lengths"):
        assert new[f"targets.{array}"] == old[f"targets.{array}"]


@pytest.mark.parametrize("name", ["database", "profiles"])
def test_a_saved_one_answers_as_a_new_object(name):
    make, ask = OBJECTS[name]
    opened = protein.Database(STORED / f"databases/version-1-{name}.pmdb")
    assert_same(ask(opened, device="cpu"), ask(make(), device="cpu"))

"""The inside of a `Database`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pairmill.kernels.ragged import Ragged
from pairmill.pipeline.dataset import Dataset
from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.arrow import text_bytes
from pairmill.workflows.protein.damage import check_sequences, damaged
from pairmill.workflows.protein.labels import Labels, Naming
from pairmill.workflows.protein.profiles import profile_table
from pairmill.workflows.protein.runs import NO_RUNS, marked_by


@dataclass(frozen=True, eq=False)
class Sequences:
    """Arrays, and every figure that would take a pass over them. It travels to workers as it is.

    `data` holds `codes`, `offsets` and `lengths`, and perhaps a `profile`. `lowercase` holds
    the runs of codes that were typed so, if any were. `masked` is `data` with X for its repeats, if
    a prepared database stores that.
    """

    name: str
    data: Dataset
    labels: Labels
    longest: int
    looks_like_dna: bool
    profile_peak: int = 0
    lowercase: Dataset | None = None
    masked: Dataset | None = None

    def __len__(self) -> int:
        return len(self.data["lengths"])

    @property
    def residues(self) -> Ragged:
        return Ragged(self.data["codes"], self.data["offsets"])

    @property
    def residue_count(self) -> int:
        return len(self.data["codes"])

    @property
    def profile(self) -> np.ndarray | None:
        return self.data["profile"] if "profile" in self.data.names else None

    @property
    def path(self) -> Path | None:
        """The prepared database that holds all of this, if one does."""
        return self.data.paths[0] if self.data.digests else None

    def is_lowercase(self, span: range) -> np.ndarray:
        """For each code in `span`, whether it was typed so."""
        runs = NO_RUNS if self.lowercase is None else self.lowercase["lowercase"]
        try:
            return marked_by(runs, span)
        except ValueError:
            raise damaged(self.data, "its runs of lower case are out of order") from None

    def with_profiles(self, profiles: Any) -> "Sequences":
        if self.profile is not None:
            raise InputError(f"{self.name} is a profile already; drop `profiles`")
        check_sequences(self.data, range(len(self)))
        return self.with_table(profile_table(profiles, self.data["lengths"]))

    def with_table(self, table: np.ndarray) -> "Sequences":
        """With this profile, in place of any that it has."""
        data = Dataset(**{name: self.data[name] for name in self.data.names} | {"profile": table})
        return replace(self, data=data, profile_peak=int(table.max(initial=0)), masked=None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "labels" in state else _from_first_release(state))


def _from_first_release(state: dict[str, Any]) -> dict[str, Any]:
    """Its `data` lacks any arrays that had been staged, but the other fields have them all."""
    ids, titles, residues = state["ids"], text_bytes(state["titles"]), state["residues"]
    naming = Naming.WHOLE_TITLE if ids.equals(state["titles"]) else Naming.FIRST_WORD
    labels = Labels(
        Dataset(titles=titles.values, title_offsets=titles.offsets),
        Naming.POSITION if pa.types.is_integer(ids.type) else naming,
    )
    arrays = {"codes": residues.values, "offsets": residues.offsets, "lengths": state["lengths"]}
    arrays |= {} if state["profile"] is None else {"profile": state["profile"]}
    kept = ("name", "longest", "looks_like_dna", "profile_peak")
    return {name: state[name] for name in kept} | {"data": Dataset(**arrays), "labels": labels}

"""The titles of sequences, and the ids that follow from them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.pipeline.dataset import Dataset
from pairmill.workflows.files.arrow import number_array, text_array
from pairmill.workflows.protein.damage import damaged

# From NCBI's forms of id to an accession without its version. Each applies to what the last left.
_ACCESSIONS = {
    r"^gi\|\d+\|(.+)$": r"\1",
    r"^([A-Z]{2}_\d{6,9}|[A-Z]{3}\d{5,7}|[A-Z]\d[A-Z\d]{3}\d([A-Z\d]{4})?)\.\d+$": r"\1",
    r"^(?:sp|tr|ref|gb|emb|dbj|tpg|tpe|tpd)\|([^|.]+).*$": r"\1",
    r"^(?:pir|prf)\|\|(.+)$": r"\1",
    r"^pdb\|([^|]+)\|(.+)$": r"\1_\2",
    r"^gnl\|([^|]+)\|(.+)$": r"\1:\2",
    r"^(?:lcl|gi|pdb)\|([^|]+)\|?$": r"\1",
}
_TAXON = r"\b(?:OX|TaxID)=(?P<taxon>\d+)"  # as UniProt and UniRef write it


class Naming(StrEnum):
    """What a sequence's id is. Prepared databases store these words."""

    FIRST_WORD = "first word"
    WHOLE_TITLE = "whole title"
    POSITION = "position"

    def ids(self, titles: pa.Array) -> pa.Array:
        """As text."""
        if self != Naming.FIRST_WORD:
            return titles
        words = pc.ascii_split_whitespace(titles, max_splits=1)
        return words.values.take(words.offsets[:-1])


@dataclass(frozen=True)
class Labels:
    """`data` holds `titles` in UTF-8, and `title_offsets`. Only those taken are read."""

    data: Dataset
    naming: Naming

    def titles_at(self, indices: np.ndarray) -> pa.Array:
        utf8, offsets = self.data["titles"], self.data["title_offsets"]
        starts, ends = offsets[indices], offsets[indices + 1]
        if np.any((starts < 0) | (ends < starts) | (ends > len(utf8))):
            raise damaged(self.data, "a title lies outside the titles")
        try:
            titles = text_array(utf8, offsets).take(number_array(indices))
            titles.validate(full=True)
        except pa.ArrowInvalid:
            raise damaged(self.data, "its titles are not sound UTF-8") from None
        return titles

    def ids_at(self, indices: np.ndarray) -> pa.Array:
        if self.naming == Naming.POSITION:
            return number_array(indices.astype(np.int64))
        return self.naming.ids(self.titles_at(indices))

    def is_shuffle_of(self, other: "Labels") -> bool:
        """Whether the two have the same ids, each once, but in another order."""
        if Naming.POSITION in (self.naming, other.naming):
            return False
        ours, theirs = (
            it.ids_at(np.arange(len(it.data["title_offsets"]) - 1)) for it in (self, other)
        )
        if ours.equals(theirs) or not pc.all(pc.is_in(ours, theirs)).as_py():
            return False
        return len(ours.unique()) == len(ours) == len(theirs)

    def accessions_at(self, indices: np.ndarray) -> pa.Array:
        """An id of no known form stays whole."""
        accessions = self.ids_at(indices)
        if self.naming != Naming.POSITION:
            for form, accession in _ACCESSIONS.items():
                accessions = pc.replace_substring_regex(accessions, form, accession)
        return accessions

    def taxa_at(self, indices: np.ndarray) -> pa.Array:
        return pc.extract_regex(self.titles_at(indices), _TAXON).flatten()[0]

"""The choices and limits of the domain. The command imports this, so it stays light."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from pairmill.pipeline.errors import InputError, check_choice

CostsName = Literal["kaldi", "sclite"]
Format = Literal["auto", "kaldi", "trn", "lines", "nemo", "stm", "ctm"]
Missing = Literal["error", "empty"]
NormalizerName = Literal["basic", "english"]
Normalizer = NormalizerName | Callable[[str], str]
Processor = Literal["default"] | Callable[[str], str]
ScorerName = Literal["levenshtein", "ratio", "token_sort_ratio", "jaro_winkler"]
Unit = Literal["word", "character"]

MAX_LENGTH = 2_000_000  # tokens, words or characters in one sequence: a day and a half of speech
MAX_SIMILAR_LENGTH = 100_000  # characters under a similarity, where one thread takes a whole pair
MAX_FILE_BYTES = 2**31
MAX_KEYS = 1_000  # in the objects of a manifest
MAX_SECONDS = 10**10  # even a Unix time is less
MAX_LIST = 100_000  # hypotheses for one utterance
MAX_SAMPLES = 10_000_000


@dataclass(frozen=True)
class Settings:
    """How transcripts are read, paired and compared."""

    unit: Unit = "word"
    costs: CostsName = "kaldi"
    lowercase: bool = False
    remove_punctuation: bool = False
    missing: Missing = "error"
    format: Format = "auto"
    id_column: str | None = None
    normalizer: Normalizer | None = None
    ignore_spaces: bool = False

    def __post_init__(self) -> None:
        check_choice("unit", self.unit, get_args(Unit))
        check_choice("costs", self.costs, get_args(CostsName))
        check_choice("missing", self.missing, get_args(Missing))
        check_choice("format", self.format, get_args(Format))
        if not (self.normalizer is None or callable(self.normalizer)):
            check_choice("normalizer", self.normalizer, get_args(NormalizerName))
        if self.ignore_spaces and self.unit == "word":
            raise InputError("--ignore-spaces is for characters, as with --cer")

    def __getstate__(self) -> dict[str, Any]:
        """A result holds its settings, and must pickle even if a lambda normalised its text."""
        return vars(self) | {"normalizer": None}

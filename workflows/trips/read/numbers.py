"""Columns as numbers, however their locale spells them. Ambiguity is refused, not guessed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairmill.workflows.files.columns import Columns

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_ONE_GROUP = r"^[+-]?[1-9]\d{0,2}[%s]\d{3}$"  # 1,234: a fraction, or a thousand and more?
_GROUPED = {  # by the separator of thousands, where it can be nothing else
    ",": r"^[+-]?\d{1,3}((,\d{3})+\.\d*|(,\d{3}){2,})$",
    ".": r"^[+-]?\d{1,3}((\.\d{3})+,\d*|(\.\d{3}){2,})$",
    " ": r"^[+-]?\d{1,3}( \d{3})+([.,]\d*)?$",
}
_INT64 = np.iinfo(np.int64)


def _matches(text: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy()


def as_text(columns: Columns, name: str) -> pa.ChunkedArray:
    """A column in which no cell is missing."""
    array = columns.arrays[name]
    columns.refuse(array.is_null(nan_is_null=True), lambda _: f"the {name} is missing")
    try:
        text = pc.utf8_trim_whitespace(array.cast(pa.string()))
    except pa.ArrowException:  # lists and the like
        text = pa.chunked_array([map(str, array.to_pylist())], pa.string())
    columns.refuse(pc.equal(text, ""), lambda _: f"the {name} is missing")
    return text


def is_blank(array: pa.ChunkedArray) -> bool:
    is_text = array.type in (pa.string(), pa.large_string())
    return pc.all(
        pc.equal(array, "") if is_text else array.is_null(nan_is_null=True), min_count=0
    ).as_py()


def _shown(text: pa.ChunkedArray, row: int) -> str:
    return repr(text[row].as_py()[:40])


def _without_groups(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if not _matches(text, r"[^0-9.\-]|\..*\.").any():
        return text
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, r"[\pZ'’]", " ")
    for separator, pattern in _GROUPED.items():
        grouped = pc.match_substring_regex(text, pattern)
        text = pc.if_else(grouped, pc.replace_substring(text, separator, ""), text)
    return text


def _is_numeric(array: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(array.type) or pa.types.is_floating(array.type)


def real_numbers(columns: Columns, names: list[str]) -> list[np.ndarray]:
    """Several columns at once, since one may show which decimal mark another uses."""
    texts = {
        name: _without_groups(as_text(columns, name))
        for name in names
        if not _is_numeric(columns.arrays[name])
    }
    marks = {
        mark
        for mark in ".,"
        for text in texts.values()
        if (_matches(text, f"[{mark}]") & ~_matches(text, _ONE_GROUP % mark)).any()
    }
    doubtful = "," if not marks else "".join({".", ","} - marks)
    return [
        _parse_real(columns, name, texts[name], doubtful)
        if name in texts
        else _present(columns, name).astype(np.float64)
        for name in names
    ]


def _present(columns: Columns, name: str) -> np.ndarray:
    array = columns.arrays[name]
    columns.refuse(array.is_null(nan_is_null=True), lambda _: f"the {name} is missing")
    return array.to_numpy()


def _parse_real(columns: Columns, name: str, text: pa.ChunkedArray, doubtful: str) -> np.ndarray:
    if doubtful:
        columns.refuse(
            _matches(text, _ONE_GROUP % doubtful),
            lambda row: (
                f"the {name} {_shown(text, row)} could be a fraction or over a thousand; "
                "write numbers without separators of thousands, and with one decimal mark"
            ),
        )
    pointed = pc.replace_substring(text, ",", ".")
    columns.refuse(
        ~_matches(pointed, _NUMBER), lambda row: f"the {name} {_shown(text, row)} is not a number"
    )
    return pc.utf8_ltrim(pointed, "+").cast(pa.float64()).to_numpy()


def whole_numbers(columns: Columns, name: str) -> np.ndarray:
    """Ids, exact to all 64 bits."""
    if _is_numeric(columns.arrays[name]):
        values = _present(columns, name)
        with np.errstate(invalid="ignore"):
            ids = values.astype(np.int64)
        columns.refuse(ids != values, lambda row: f"the {name} {values[row]} is not a whole number")
        return ids
    text = as_text(columns, name)
    # Spreadsheets write 7.0 or 7,00. With three zeros it might be seven thousand.
    digits = pc.replace_substring_regex(_without_groups(text), r"^\+|[.,](0{0,2}|0{4,})$", "")
    columns.refuse(
        ~_matches(digits, r"^-?\d{1,19}$"),
        lambda row: f"the {name} {_shown(text, row)} is not a whole number of plain digits",
    )
    try:
        return digits.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        too_long = [not _INT64.min <= int(number) <= _INT64.max for number in digits.to_pylist()]
        columns.refuse(too_long, lambda row: f"the {name} {_shown(text, row)} is beyond 64 bits")
        raise

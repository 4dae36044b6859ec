"""The public functions on padded token arrays, on the host or on a card."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Unpack

import numpy as np

from pairmill.kernels.edits.sequences import COSTS, Markers, Rule, Spans, as_signed
from pairmill.kernels.interop import as_cupy, is_on_card, is_tensor, like, to_host
from pairmill.kernels.ragged import offsets_of
from pairmill.pipeline.dataset import is_dask
from pairmill.pipeline.errors import InputError, check_choice
from pairmill.pipeline.options import DeviceChoice, RunOptions, check_options
from pairmill.pipeline.run import local_workspace
from pairmill.workflows.cards import beside, place_of
from pairmill.workflows.chunks import mapped, takes_dask
from pairmill.workflows.edits.counting import count
from pairmill.workflows.edits.job import COUNTING, sequences
from pairmill.workflows.edits.settings import MAX_LENGTH, CostsName

Array = Any
"""An array of NumPy, CuPy, PyTorch or Dask, or nested lists."""

TokenSet = int | Iterable[int]


@takes_dask("reference", "hypothesis")
def operations(
    reference: Array,
    hypothesis: Array,
    reference_lengths: Array | None = None,
    hypothesis_lengths: Array | None = None,
    *,
    blank: TokenSet | None = None,
    separator: TokenSet | None = None,
    costs: CostsName = "kaldi",
    **options: Unpack[RunOptions],
) -> Array:
    """Insertions, deletions, substitutions and reference length of each pair, as (N, 4) int32.

    The tokens are padded (N, L) arrays of any integer type; lengths default to the whole row.
    Lists of rows may be ragged instead, and are then brought to the host.
    `blank` tokens are ignored. With `separator` tokens, the units are the words between them.
    Arrays on a card stay there: the result is of the same kind, on the caller's current stream.
    """
    check_choice("costs", costs, COSTS)
    check_options(options)
    if is_dask(reference) or is_dask(hypothesis):
        reference, hypothesis = _staged({"reference": reference, "hypothesis": hypothesis}, options)
    example = hypothesis if is_on_card(hypothesis) and not is_on_card(reference) else reference
    reference, first_widths = _flattened("reference", reference)
    hypothesis, second_widths = _flattened("hypothesis", hypothesis)
    padded = first_widths is None and second_widths is None
    direct = padded and is_on_card(example) and options.get("device") != "cpu"
    with place_of(example, hypothesis, reference_lengths, hypothesis_lengths):
        first = _tokens("reference", reference, direct)
        second = _tokens("hypothesis", hypothesis, direct)
        rows = len(first if first_widths is None else first_widths)
        if rows != (others := len(second if second_widths is None else second_widths)):
            raise InputError(f"reference has {rows:,} rows, but hypothesis {others:,}")
        first, second = _of_one_type(first, second)
        separators = _token_list("separator", separator)
        markers = Markers(
            _as_tokens(_token_list("blank", blank), first.dtype),
            _as_tokens(separators, first.dtype),
            by_words=bool(separators),
        )
        batches = (
            _batch("reference_lengths", first, reference_lengths, first_widths),
            _batch("hypothesis_lengths", second, hypothesis_lengths, second_widths),
        )
        if not direct:
            left, right = (sequences(*batch.spans[:3]) for batch in batches)
            return beside(count(left, right, costs, markers, options), example)

        from pairmill.kernels.edits import on_card

        units = on_card.to_units(batches[0].spans, batches[1].spans, markers)
        result = like(on_card.count_operations(*units, COSTS[costs]), example)
        _confirm(*batches)
        return result


@takes_dask()
def collapse_repeated(
    tokens: Array, lengths: Array | None = None, *, padding: int = 0, device: DeviceChoice = "auto"
) -> tuple[Array, Array]:
    """New tokens and int32 lengths, with one token for each run of equal ones."""
    return _compacted(tokens, lengths, Rule.REPEATS, [], padding, device)


@takes_dask()
def remove_blank(
    tokens: Array,
    lengths: Array | None = None,
    *,
    blank: TokenSet,
    padding: int = 0,
    device: DeviceChoice = "auto",
) -> tuple[Array, Array]:
    """New tokens and int32 lengths, without the `blank` tokens."""
    return _compacted(tokens, lengths, Rule.BLANKS, _token_list("blank", blank), padding, device)


@takes_dask()
def strip_separator(
    tokens: Array,
    lengths: Array | None = None,
    *,
    separator: TokenSet,
    padding: int = 0,
    device: DeviceChoice = "auto",
) -> tuple[Array, Array]:
    """New tokens and int32 lengths, with no separator at either end and the first of each run."""
    marked = _token_list("separator", separator)
    return _compacted(tokens, lengths, Rule.SPARE_SEPARATORS, marked, padding, device)


def _compacted(
    tokens: Array,
    lengths: Array | None,
    rule: Rule,
    marked: list[int],
    padding: int,
    device: DeviceChoice,
) -> tuple[Array, Array]:
    """The work is done where the tokens live, unless `device` says otherwise."""
    card = is_on_card(tokens)
    if device != "auto":
        card = local_workspace({"device": device}, COUNTING).device == "gpu"
    if card:
        from pairmill.kernels.edits.on_card import compact
    else:
        from pairmill.kernels.edits.cpu_tokens import compact

    with place_of(tokens, lengths):
        array = _tokens("tokens", tokens, card)
        filler = _as_tokens(_token_list("padding", padding), array.dtype)
        if len(filler) != 1:
            raise InputError(f"padding {padding!r} is not one value of type {array.dtype}")
        batch = _batch("lengths", array, lengths)
        marked_tokens, width = _as_tokens(marked, array.dtype), array.shape[1]
        kept = compact(batch.spans, rule, marked_tokens, width, filler[0])
        values = kept.values.reshape(array.shape).view(array.dtype)
        values, kept_lengths = beside(values, tokens), beside(kept.lengths, tokens)
        _confirm(batch)
        return values, kept_lengths


def _staged(sides: dict[str, Array], options: RunOptions) -> list[Array]:
    """Workers widen Dask tokens to the other side's type, or this process would copy them."""
    kinds = [getattr(side, "dtype", None) for side in sides.values()]
    whole = [kind for kind in kinds if isinstance(kind, np.dtype) and kind.kind in "iu"]
    if len(whole) == 2 and (common := np.result_type(*whole)).kind in "iu":
        sides = {name: it.astype(common) if is_dask(it) else it for name, it in sides.items()}
    return [mapped(it, name, options) if is_dask(it) else it for name, it in sides.items()]


def _flattened(name: str, given: Array) -> tuple[Array, np.ndarray | None]:
    """Rows that make no array as one long row, with each one's width. Others stay as they are."""
    listed = isinstance(given, list | tuple)
    if not listed and getattr(getattr(given, "dtype", None), "kind", None) != "O":
        return given, None
    try:
        widths = np.fromiter(map(len, given), np.int64)
    except TypeError:
        return given, None  # not rows, as `_tokens` will say
    if listed and len(set(widths)) < 2 and not any(map(is_on_card, given)):
        return given, None
    rows = [_integers(f"{name}[{at}]", row, card=False) for at, row in enumerate(given)]
    if nested := [at for at, row in enumerate(rows) if row.ndim != 1]:
        raise InputError(f"{name}[{nested[0]}] must be one row of tokens")
    filled = [row for row in rows if row.size] or [np.empty(0, np.int64)]
    return np.concatenate(filled)[None], widths


def _integers(name: str, given: Array, card: bool) -> Array:
    """`given` as a CuPy array if `card`, otherwise as a NumPy array."""
    if is_tensor(given) and given.is_floating_point():  # NumPy has no bfloat16
        raise InputError(f"{name} must hold integers, not {given.dtype}")
    try:
        array = as_cupy(given) if is_on_card(given) else np.asarray(given)
    except ValueError as error:
        raise InputError(f"{name} has rows of unequal length; pad them") from error
    if array.dtype.kind not in "iu":
        if array.size:
            raise InputError(f"{name} must hold integers, not {array.dtype}")
        array = np.zeros(array.shape, np.int64)  # an empty list has no type of its own
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return as_cupy(array) if card else to_host(array)


def _tokens(name: str, given: Array, card: bool) -> Array:
    array = _integers(name, given, card)
    if array.shape == (0,):
        return array.reshape(0, 0)
    if array.ndim != 2:
        raise InputError(f"{name} must have the shape (rows, width), not {array.shape}")
    return array


def _of_one_type(first: Array, second: Array) -> tuple[Array, Array]:
    if first.dtype == second.dtype:
        return first, second
    common = np.promote_types(first.dtype, second.dtype)
    if common.kind == "f":  # uint64 beside a signed type
        unsigned, signed = (first, second) if first.dtype.kind == "u" else (second, first)
        needs_top_bit = bool((as_signed(unsigned) < 0).any())
        if needs_top_bit and bool((signed < 0).any()):
            raise InputError(
                "no integer type holds both negative tokens and tokens of 2**63 or more"
            )
        common = np.dtype(np.uint64 if needs_top_bit else np.int64)
    return first.astype(common, copy=False), second.astype(common, copy=False)


def _token_list(name: str, given: Any) -> list[int]:
    if given is None:
        return []
    if type(given) is int:
        return [given]
    values = given.tolist() if hasattr(given, "tolist") else given
    listed = list(values) if isinstance(values, Iterable) else [values]
    for value in listed:
        if isinstance(value, bool) or not isinstance(value, int | np.integer):
            raise InputError(f"{name} must hold integers, not {value!r}")
    return sorted(set(map(int, listed)))


def _as_tokens(values: list[int], dtype: np.dtype) -> np.ndarray:
    """Those of `values` that a token of this type can equal."""
    size = 256**dtype.itemsize
    least = -size // 2 if dtype.kind == "i" else 0
    return as_signed(np.array([value for value in values if 0 <= value - least < size], dtype))


class _Batch(NamedTuple):
    """`name` is what messages call the lengths; `unchecked` holds them if they are on a card."""

    name: str
    spans: Spans
    unchecked: Array = None


def _ragged_batch(name: str, values: np.ndarray, given: Array | None, widths: np.ndarray) -> _Batch:
    lengths = widths if given is None else _integers(name, given, card=False)
    if lengths.shape != widths.shape:
        raise InputError(f"{name} must have the shape {widths.shape}, not {lengths.shape}")
    _check_lengths(name, lengths, widths)
    starts, longest = offsets_of(widths)[:-1], int(lengths.max(initial=0))
    return _Batch(name, Spans(as_signed(values), starts, lengths.astype(np.int32), longest))


def _batch(
    name: str, tokens: Array, given: Array | None, widths: np.ndarray | None = None
) -> _Batch:
    if widths is not None:
        return _ragged_batch(name, tokens[0], given, widths)
    (rows, width), card = tokens.shape, not isinstance(tokens, np.ndarray)
    values = as_signed(tokens if tokens.flags.c_contiguous else tokens.copy(order="C"))
    if card and given is None and width <= MAX_LENGTH:
        return _Batch(name, Spans(values, None, None, width))
    stay = card and is_on_card(given)
    lengths = _integers(name, np.full(rows, width) if given is None else given, stay)
    if lengths.shape != (rows,):
        raise InputError(f"{name} must have the shape {(rows,)}, not {lengths.shape}")
    if stay:
        readable = lengths.itemsize >= 4 and lengths.flags.c_contiguous
        plain = lengths if readable else lengths.astype(np.int64)
        return _Batch(name, Spans(values, None, plain, min(width, MAX_LENGTH)), lengths)
    _check_lengths(name, lengths, width)
    lengths, longest = lengths.astype(np.int32), int(lengths.max(initial=0))
    if card:
        return _Batch(name, Spans(values, None, as_cupy(lengths), longest))
    return _Batch(name, Spans(values.reshape(-1), np.arange(rows) * width, lengths, longest))


def _confirm(*batches: _Batch) -> None:
    """Waits for the kernels, if only they can tell whether the lengths were within bounds."""
    if doubtful := [batch for batch in batches if batch.unchecked is not None]:
        from pairmill.kernels.edits import on_card

        if on_card.saw_bad_length():
            for name, spans, lengths in doubtful:
                _check_lengths(name, lengths.get(), spans.values.shape[1])


def _check_lengths(name: str, lengths: np.ndarray, widths: int | np.ndarray) -> None:
    for row in np.flatnonzero((lengths < 0) | (lengths > np.minimum(widths, MAX_LENGTH)))[:1]:
        length, width = int(lengths[row]), np.broadcast_to(widths, lengths.shape)[row]
        if 0 <= length <= width:
            raise InputError(f"row {row} has {length:,} tokens; the limit is {MAX_LENGTH:,}")
        raise InputError(f"{name}[{row}] is {length}, outside 0 to the array's width of {width}")

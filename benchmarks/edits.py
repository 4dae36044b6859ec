"""Edit operations (E1, E2), all pairs of strings (E3), a training loop's call, and WER."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.harness import (
    Measurement,
    array_library,
    main,
    median_seconds,
    peak_bytes,
    real_file,
)
from pairmill import edits

SYMBOLS = 28
CHECKED_CELLS = 10**8  # kaldialign confirms about this much of each batch


def changed_pairs(pairs: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Random references, and hypotheses in which a tenth of the tokens are edited."""
    rng = np.random.default_rng(0)
    reference = rng.integers(SYMBOLS, size=(pairs, length), dtype=np.int32)
    edit = rng.integers(30, size=reference.shape, dtype=np.int8)
    drift = np.cumsum((edit == 0).view(np.int8) - (edit == 1), axis=1, dtype=np.int16)
    hypothesis = np.take_along_axis(reference, (drift + np.arange(length)) % length, axis=1)
    fresh = (edit == 1) | (edit == 2)
    hypothesis[fresh] = rng.integers(SYMBOLS, size=np.count_nonzero(fresh))
    return reference, hypothesis


def transcripts() -> tuple[list[str], list[str], str]:
    """LibriSpeech's test-other and a recogniser's output, or random text of the same size."""
    names = ("test-other.ref.txt", "test-other.b1.hyp.tsv")
    paths = [path for name in names if (path := real_file(f"edits/librispeech/{name}"))]
    if len(paths) == 2:
        first, second = (sorted(path.read_text().splitlines()) for path in paths)
        texts = [[" ".join(line.split()[1:]) for line in side] for side in (first, second)]
        return texts[0], texts[1], "test-other"
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = np.array(["".join(rng.choice(letters, n)) for n in rng.integers(2, 8, 5000)])
    spoken = [rng.choice(words, 1 + int(n)) for n in rng.gamma(2, 8.5, 2939)]
    heard = [np.where(rng.random(len(s)) < 0.1, rng.choice(words, len(s)), s) for s in spoken]
    return [" ".join(s) for s in spoken], [" ".join(s) for s in heard], "stand-in text"


def with_peak(call: Callable[[], Any], device: str) -> tuple[Any, str]:
    """The call's result, and the memory that it took beyond its inputs."""
    results = []
    peak = peak_bytes(lambda: results.append(call()), device)
    return results[0], f"peak {peak / 1e6:,.0f} MB"


def operations(name: str, device: str, pairs: int, length: int, copies: int = 1) -> Measurement:
    import kaldialign

    xp = array_library(device)
    sides = changed_pairs(pairs, length)
    lengths = xp.full(pairs * copies, length, np.int32)
    arrays = [xp.tile(xp.asarray(side), (copies, 1)) for side in sides]

    def call() -> Any:
        return edits.operations(*arrays, lengths, lengths, device=device)

    call()
    counts, peak = with_peak(call, device)
    for row in np.linspace(0, pairs - 1, min(pairs, 200, CHECKED_CELLS // length**2), dtype=int):
        expected = kaldialign.edit_distance(sides[0][row].tolist(), sides[1][row].tolist())
        found = counts[row - pairs].tolist()
        assert found == [expected["ins"], expected["del"], expected["sub"], length]
    seconds = median_seconds(call, 21 if device == "gpu" else 3, warm_up=False)
    description = f"{pairs * copies:,} pairs of {length:,} tokens, resident, {peak}"
    gcups = pairs * copies * length**2 / seconds / 1e9
    return Measurement(name, description, device, seconds, gcups, "GCUPS")


def training_calls(device: str) -> Iterator[Measurement]:
    """A small batch, where the call's own overhead decides."""
    given = (*(side.astype(np.int64) for side in changed_pairs(32, 200)), *np.full((2, 32), 200))
    expected = edits.operations(*given, device="cpu").tolist()
    kinds = {"CuPy" if device == "gpu" else "NumPy": array_library(device).asarray}
    if device == "gpu" and find_spec("torch"):
        kinds["PyTorch"] = partial(import_module("torch").as_tensor, device="cuda")
    for kind, convert in kinds.items():
        call = partial(edits.operations, *map(convert, given), device=device)
        assert call().tolist() == expected
        seconds = median_seconds(call, 201)
        description = f"32 pairs of 200 tokens, {kind}"
        yield Measurement("E call", description, device, seconds, 1 / seconds, "calls/s")


def all_pairs(device: str, copies: int) -> Measurement:
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import cdist

    references, hypotheses, source = transcripts()
    a, b = references * copies, hypotheses * copies
    cells = sum(map(len, a)) * sum(map(len, b)) / 1e9
    expected: list[np.ndarray] = []
    peer_seconds = median_seconds(
        lambda: expected.append(cdist(a, b, scorer=Levenshtein.distance, workers=-1)),
        repeats=1,
        warm_up=False,
    )
    matrix, peak = with_peak(lambda: edits.cdist(a, b, device=device), device)
    assert np.array_equal(matrix, expected.pop())
    seconds = median_seconds(lambda: edits.cdist(a, b, device=device), warm_up=False)
    description = f"{len(a):,} × {len(b):,} strings of {source}, strings in, matrix out, {peak}"
    peer = "RapidFuzz on all cores", cells / peer_seconds
    return Measurement("E3", description, device, seconds, cells / seconds, "GCUPS", *peer)


def nearest(name: str, device: str, rows: int, columns: int) -> Measurement:
    from rapidfuzz.distance import Levenshtein

    references, hypotheses, source = transcripts()
    a, b = references * rows, hypotheses * columns
    (distances, _), peak = with_peak(lambda: edits.nearest(a, b, k=10, device=device), device)
    assert distances[-1].tolist() == sorted(Levenshtein.distance(a[-1], text) for text in b)[:10]
    seconds = median_seconds(lambda: edits.nearest(a, b, k=10, device=device), 1, warm_up=False)
    gcups = sum(map(len, a)) * sum(map(len, b)) / seconds / 1e9
    description = f"top 10 of {len(a):,} × {len(b):,} strings of {source}, {peak}"
    return Measurement(name, description, device, seconds, gcups, "GCUPS")


def word_error_rate(name: str, copies: int) -> Measurement:
    import jiwer

    references, hypotheses, source = transcripts()
    a, b = references * copies, hypotheses * copies
    edits.wer(a[:1], b[:1], device="cpu")
    result, peak = with_peak(lambda: edits.wer(a, b, device="cpu"), "cpu")
    assert result.error_rate == jiwer.wer(references, hypotheses)
    repeats = 5 if copies == 1 else 1
    seconds = median_seconds(lambda: edits.wer(a, b, device="cpu"), repeats, warm_up=False)
    peer_seconds = median_seconds(lambda: jiwer.wer(a, b), repeats, warm_up=False)
    words = result.reference_length / 1e6
    description = f"{len(a):,} utterances of {source}, {peak}"
    peer = "jiwer", words / peer_seconds
    return Measurement(name, description, "cpu", seconds, words / seconds, "M words/s", *peer)


def measure(device: str) -> Iterator[Measurement]:
    yield operations("E1", device, 200_000, 100)
    yield operations("E2", device, 10_000, 1_000)
    yield from training_calls(device)
    yield all_pairs(device, 4 if device == "gpu" else 1)
    yield word_error_rate("E WER", 1)


def tenfold(device: str) -> Iterator[Measurement]:
    yield operations("E1 × 10", device, 200_000, 100, copies=10)
    yield operations("E2 × 10", device, 10_000, 1_000, copies=10)
    yield nearest("E3 × 10", device, *((16, 10) if device == "gpu" else (2, 5)))
    yield word_error_rate("E WER × 10", 10)


if __name__ == "__main__":
    main(measure, tenfold)

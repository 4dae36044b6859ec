"""Generated proteins, for the demo and the benchmarks."""

import numpy as np

# Each amino acid appears here about as often as in 100 residues of natural proteins.
_NATURAL = np.frombuffer(
    b"AAAAAAAACDDDDDEEEEEEEFFFFGGGGGGGHHIIIIIIKKKKKKLLLLLLLLLL"
    b"MMNNNNPPPPPQQQQRRRRRRSSSSSSSTTTTTVVVVVVVWYYY",
    np.uint8,
)


def natural_lengths(count: int, rng: np.random.Generator) -> np.ndarray:
    """Log-normal, with the median and spread of a bacterial proteome."""
    return np.maximum(rng.lognormal(np.log(270), 0.6, count).astype(np.int64), 30)


def random_proteins(lengths: np.ndarray, rng: np.random.Generator) -> list[str]:
    ends = np.cumsum(lengths).tolist()
    text = _NATURAL[rng.integers(len(_NATURAL), size=ends[-1], dtype=np.uint8)].tobytes().decode()
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def relative_of(protein: str, rng: np.random.Generator, changed: float = 0.2) -> str:
    """A copy with a share of its residues redrawn, one short deletion and one short insertion."""
    letters = np.frombuffer(protein.encode(), np.uint8)
    drawn = rng.choice(_NATURAL, len(letters))
    text = np.where(rng.random(len(letters)) < changed, drawn, letters).tobytes().decode()
    third = len(text) // 3
    return text[:third] + text[third + 2 : 2 * third] + "GS" + text[2 * third :]

"""Finding repeats with tantan. As a program, it filters lines from stdin to stdout.

The library holds the interpreter's lock, so more cores take more processes. This file imports
nothing of pairmill's, which lets one start in milliseconds.

Frith, "A new repeat-masking method enables specific detection of homologous sequences", Nucleic
Acids Research 39:e23 (2011).
"""

import sys

from pydustmasker import TantanMasker

# The least probability of a masked residue. A lower one costs more of the true hits.
THRESHOLD = 0.9


def mask_lines(lines: bytes) -> bytes:
    """Each line is a protein, and comes back with X for its repeats."""
    return "\n".join(
        line and TantanMasker(line, protein=True, score_threshold=THRESHOLD).mask(hard=True)
        for line in lines.decode().split("\n")
    ).encode()


if __name__ == "__main__":
    sys.stdout.buffer.write(mask_lines(sys.stdin.buffer.read()))

"""Error rates of greedy CTC decoding, as a validation step would compute them.

The same calls take CuPy arrays or PyTorch tensors, and then stay on their card.
"""

import numpy as np

from pairmill import edits

ALPHABET = "_ abcdefghijklmnopqrstuvwxyz"
BLANK, SPACE = 0, 1


def batch(*texts: str) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(text) for text in texts])
    rows = [[ALPHABET.index(letter) for letter in text.ljust(lengths.max(), "_")] for text in texts]
    return np.array(rows), lengths


def main() -> None:
    targets, target_lengths = batch("the cat sat", "hello you")
    frames, frame_counts = batch("tthe_  caat ssad_", " hhel_lo  _ yo ")  # logits.argmax(-1)

    tokens, lengths = edits.collapse_repeated(frames, frame_counts)
    tokens, lengths = edits.remove_blank(tokens, lengths, blank=BLANK)
    tokens, lengths = edits.strip_separator(tokens, lengths, separator=SPACE)

    for name, separator in (("CER", None), ("WER", SPACE)):
        counts = edits.operations(targets, tokens, target_lengths, lengths, separator=separator)
        print(f"{name} {counts[:, :3].sum() / counts[:, 3].sum():.1%}")


if __name__ == "__main__":
    main()

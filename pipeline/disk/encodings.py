"""Which encoding a user's text is in, as charset-normalizer judges it."""

import math

# The candidates, the likeliest first. Left to choose among all that it knows, the library misreads
# most short Western files, and some that are valid UTF-8. It takes the first two only behind their
# byte order marks, and the last fits any bytes.
_WIDE = ("utf_32", "utf_16")
_NARROW = ("utf_8", "cp1252", "latin_1")
# UTF-16 without a mark fits almost any bytes too, and in either order. So it is a candidate only
# if the text then begins with two Latin characters: these are the places of their zero bytes.
_UNMARKED: dict[tuple[int, ...], tuple[str]] = {(1, 3): ("utf_16_le",), (0, 2): ("utf_16_be",)}


def encoding_of(content: bytes, *, narrow: bool = False) -> str:
    """`narrow` rules out UTF-16 and UTF-32."""
    from charset_normalizer import from_bytes

    zeros = tuple(at for at, byte in enumerate(content[:4]) if not byte)
    candidates = [*(() if narrow else _WIDE + _UNMARKED.get(zeros, ())), *_NARROW]
    matches = from_bytes(
        content, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
    )
    fitting = (encoding for match in matches for encoding in match.could_be_from_charset)
    return min(fitting, key=candidates.index)

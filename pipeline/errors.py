"""What pairmill raises and warns. The command maps the errors to exit statuses 2 and 1."""

import math
import numbers
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

_NOT_CALLERS = ("pairmill.", "contextlib")


class InputError(ValueError):
    """Bad input or usage. The message names the place and the cause."""


class RunError(RuntimeError):
    """The input was fine, but the run failed."""


class InputWarning(UserWarning):
    """The input was used, but may not be what its owner meant."""


def warn(message: str) -> None:
    """Issue an `InputWarning` that points at the caller's own code."""
    import inspect

    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_NOT_CALLERS):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, InputWarning, stacklevel=level)


def describe(error: BaseException) -> str:
    """An unexpected exception in one line."""
    message = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


@contextmanager
def writing(place: object) -> Iterator[None]:
    """Name the place, if the disk refuses. A pipe whose reader has left is no failure."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunError(f"cannot write {place}: {error.strerror or error}") from error


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, whole: bool = True
) -> None:
    kind: Any = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:
        span = f"of {low:,} or more" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be a {'whole ' * whole}number {span}, not {value!r}")


def first_few(names: Collection[object], shown: int = 5, *, total: int = 0) -> str:
    """List the first names for a message, and count the rest, or the rest of a `total`."""
    listed = ", ".join(str(name) for name, _ in zip(names, range(shown), strict=False))
    rest = (total or len(names)) - shown
    return listed if rest <= 0 else f"{listed} and {rest:,} more"

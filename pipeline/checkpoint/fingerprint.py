"""Walking a job's fields: to find its inputs, and to tell whether two jobs are the same."""

import copyreg
import dataclasses
import enum
import functools
import os
import pickle
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import xxhash

from pairmill.pipeline.dataset import Dataset, MappedFile, digest_text
from pairmill.pipeline.errors import InputError, describe
from pairmill.pipeline.job import INCIDENTAL, Job

LONGEST_TEXT = 120  # longer values are recorded by their digest
BLOCK_ITEMS = 2**20

# A field at its default is left out, but for these, which the first release recorded.
_ALWAYS_RECORDED = {"Scoring.mode", "Markers.blanks", "Markers.separators", "Markers.by_words"}
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, np.dtype)
_KERNEL_SOURCE = ["name", "code", "options", "params", "preamble", "operation", "identity"]
_KERNEL_SOURCE += ["map_expr", "reduce_expr", "post_map_expr"]


def mapped_inputs(job: Job) -> list[MappedFile]:
    """The user's own files that the job reads where they lie."""
    datasets = (value for _, value in _leaves("", job) if isinstance(value, Dataset))
    return list({file.path: file for dataset in datasets for file in dataset.mapped}.values())


def fingerprint(job: Job) -> dict[str, dict[str, str]]:
    """Everything that determines the answer, as short texts by field name."""
    parameters: dict[str, str] = {}
    inputs: dict[str, str] = {}
    for name, value in _leaves("", job):
        if isinstance(value, Dataset):
            for array in (array for array in value.names if array not in value.derived):
                inputs[f"{name}.{array}"] = value.digests.get(array) or _array_text(value[array])
        else:
            parameters[name] = _text(value, frozenset())
    return {"parameters": parameters, "inputs": inputs}


def digest(text: str | bytes) -> str:
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    return xxhash.xxh3_128_hexdigest(data)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = (field for field in dataclasses.fields(value) if _is_recorded(value, field))
        parts = {field.name: getattr(value, field.name) for field in fields}
        if name:  # two kinds may have the same fields, or none
            yield name, type(value)
    elif isinstance(value, tuple | list) and any(
        isinstance(item, Dataset) or dataclasses.is_dataclass(item) for item in value
    ):
        parts = {str(number): item for number, item in enumerate(value)}
    else:
        yield name, value
        return
    for part, item in parts.items():
        yield from _leaves(f"{name}.{part}" if name else part, item)


def _is_recorded(owner: Any, field: dataclasses.Field) -> bool:
    if field.metadata == INCIDENTAL:
        return False
    value, make = getattr(owner, field.name), field.default_factory
    default = field.default if make is dataclasses.MISSING else make()
    if type(value) is not type(default):
        return True
    if f"{type(owner).__name__}.{field.name}" in _ALWAYS_RECORDED:
        return True
    return _text(value, frozenset()) != _text(default, frozenset())


def _array_text(array: np.ndarray) -> str:
    if array.dtype.hasobject:
        return _text(array.tolist(), frozenset())
    state = xxhash.xxh3_128()
    by_columns = array.flags.f_contiguous and not array.flags.c_contiguous
    stored = array.T if by_columns else array
    flat = stored.reshape(-1) if stored.flags.c_contiguous else stored.flat
    for start in range(0, array.size, BLOCK_ITEMS):
        state.update(flat[start : start + BLOCK_ITEMS].view(np.uint8).data)
    return digest_text(array.dtype, array.shape, state, by_columns)


def _text(value: Any, inside: frozenset[int]) -> str:
    text = _full_text(value, inside | {id(value)}) if id(value) not in inside else "itself"
    return text if len(text) <= LONGEST_TEXT else f"{text[:40]}... {digest(text)}"


def _full_text(value: Any, inside: frozenset[int]) -> str:
    """The same in every process, which neither a pickle nor a default `repr` is."""
    text = functools.partial(_text, inside=inside)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, enum.Enum):
        return str(value.name)
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, np.ndarray):
        return _array_text(value)
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(text, value))}]"
    if isinstance(value, set | frozenset):
        return text(sorted(map(text, value)))
    if isinstance(value, Mapping):
        return text(sorted(f"{text(key)}: {text(item)}" for key, item in value.items()))
    if isinstance(value, type | ModuleType | np.ufunc):
        return value.__name__
    if isinstance(value, CodeType):
        return text([value.co_code, value.co_consts, value.co_names])
    if isinstance(value, FunctionType):
        return f"function {value.__qualname__} {digest(text(_makings(value)))}"
    if isinstance(value, MethodType):
        return text([value.__func__, value.__self__])
    if hasattr(value, "py_func"):  # compiled by Numba, whose wrapper has a random id
        return text(value.py_func)
    if type(value).__module__.startswith("cupy") and _is_kernel(value):
        # By its source, since what it would pickle changes as it is compiled.
        return text([repr(getattr(value, part, None)) for part in _KERNEL_SOURCE])
    try:
        special = copyreg.dispatch_table.get(type(value))
        recipe = special(value) if special else value.__reduce_ex__(2)
    except (TypeError, pickle.PicklingError) as error:
        cause = describe(error)
        raise InputError(f"a run directory cannot record {value!r} ({cause})") from error
    if isinstance(recipe, str):
        return recipe
    parts = [list(part) if isinstance(part, Iterator) else part for part in recipe[1:]]
    call = type(value).__call__ if callable(value) else None
    return text([type(value), parts, call if isinstance(call, FunctionType) else None])


def _is_kernel(value: Any) -> bool:
    return hasattr(value, "name") or bool(getattr(value, "code", None))  # the latter, a RawModule


def _makings(function: FunctionType) -> list[Any]:
    """A function's code and the values it refers to. Other modules' functions go by name."""
    used = {name: function.__globals__.get(name) for name in _names_in(function.__code__)}
    for name, value in used.items():
        if isinstance(value, FunctionType) and value.__module__ != function.__module__:
            used[name] = f"{value.__module__}.{value.__qualname__}"
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, used]


def _names_in(code: CodeType) -> set[str]:
    import dis

    names = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return names.union(*(_names_in(item) for item in code.co_consts if isinstance(item, CodeType)))

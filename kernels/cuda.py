"""Compiling `.cu` files with CuPy, and preparing their launches."""

import functools
import re
import struct
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

KERNELS = Path(__file__).parent
WARP = 32
DEFAULT_SHARED_BYTES = 48 * 1024  # a kernel must opt in to more

DeviceArray = Any
"""A `cupy.ndarray`. CuPy is optional, so it is imported only inside functions or in `gpu.py`."""

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_C_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_C_REALS = {4: "float", 8: "double"}


@dataclass(frozen=True)
class Kernel:
    """One kernel of a file under `kernels/`, compiled on first use and cached on disk by CuPy.

    `name` may be a template's instance, such as "reduce<float>". Each domain's `gpu.py` lists
    instances that cover all its code in `COMPILE_CHECKS`; the tests compile them for every
    supported architecture. One with an `architecture`, such as "90a", is for that alone.
    """

    file: str
    name: str
    defines: tuple[tuple[str, int | str], ...] = ()
    architecture: str | None = None

    @property
    def source(self) -> str:
        return _with_includes(KERNELS / self.file, set())

    @property
    def options(self) -> tuple[str, ...]:
        own = [f"-arch=sm_{self.architecture}"] if self.architecture else []
        return ("--std=c++17", *own, *(f"-D{name}={value}" for name, value in self.defines))

    def launch(
        self, blocks: int | tuple[int, ...], threads: int, *arguments: Any, shared_bytes: int = 0
    ) -> None:
        """Queue it on the current stream. Scalars must be NumPy scalars of the declared type."""
        grid = blocks if isinstance(blocks, tuple) else (int(blocks),)
        if all(grid):
            self._function(shared_bytes)(grid, (threads,), arguments, shared_mem=shared_bytes)

    def resident_blocks(self, threads: int, shared_bytes: int = 0) -> int:
        """How many blocks the whole card runs at once: the grid of a persistent kernel."""
        import cupy

        each = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
            self._function(shared_bytes).kernel.ptr, threads, shared_bytes
        )
        return max(1, each) * card_attribute("MultiProcessorCount")

    def _function(self, shared_bytes: int) -> Any:
        function = _compiled(self, current_card())
        if shared_bytes > DEFAULT_SHARED_BYTES and (
            shared_bytes > function.max_dynamic_shared_size_bytes
        ):
            function.max_dynamic_shared_size_bytes = shared_bytes
        return function


@functools.cache
def _compiled(kernel: Kernel, card: int) -> Any:
    import cupy

    module = cupy.RawModule(
        code=kernel.source, options=kernel.options, name_expressions=[kernel.name]
    )
    return module.get_function(kernel.name)


def _with_includes(path: Path, seen: set[Path]) -> str:
    """The file with each of our headers pasted in once, since CuPy's cache ignores headers."""
    if path in seen:
        return ""
    seen.add(path)
    text = path.read_text(encoding="utf-8")
    return _INCLUDE.sub(lambda line: _with_includes((path.parent / line[1]).resolve(), seen), text)


def c_type(dtype: np.dtype) -> str:
    """A number type's name in a kernel."""
    if dtype.kind == "f":
        return _C_REALS[dtype.itemsize]
    return f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_C_INTEGERS[dtype.itemsize]}"


def constant(array: np.ndarray) -> DeviceArray:
    """A flat copy on the current card of a small array that many calls pass. Do not write to it."""
    return _constant(array.tobytes(), array.dtype, current_card())


@functools.lru_cache(maxsize=256)
def _constant(content: bytes, dtype: np.dtype, card: int) -> DeviceArray:
    import cupy

    copy = cupy.asarray(np.frombuffer(content, dtype))
    cupy.cuda.get_current_stream().synchronize()  # other streams will read it too
    return copy


def import_cudf() -> Any:
    """cuDF, whose import would leave CuPy with an allocator that has no pool."""
    if "cudf" in sys.modules:
        return sys.modules["cudf"]
    import cupy

    allocator = cupy.cuda.get_allocator()
    try:
        import cudf
    finally:
        cupy.cuda.set_allocator(allocator)
    return cudf


def current_card() -> int:
    import cupy

    return cupy.cuda.Device().id


def card_attribute(name: str) -> int:
    """One of the current card's `cupy.cuda.Device.attributes`."""
    return _attributes(current_card())[name]


@functools.cache
def _attributes(card: int) -> dict[str, int]:
    import cupy

    return cupy.cuda.Device(card).attributes


def as_struct(*fields: Any) -> np.ndarray:
    """A C struct of pointers, long longs and doubles, to pass by value. It keeps nothing alive."""
    values = [
        field if isinstance(field, int | float | np.integer) else field.data.ptr for field in fields
    ]
    packed = struct.pack("".join("d" if isinstance(v, float) else "q" for v in values), *values)
    return np.frombuffer(packed, f"V{len(packed)}")


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)

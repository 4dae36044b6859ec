"""SciPy's `.npz`, and matrices from the arrays that it and HDF5 files hold."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import scipy.sparse

from pairmill.pipeline.errors import InputError
from pairmill.workflows.files.npy import read_npy
from pairmill.workflows.files.reading import decode, refuse_wrapping
from pairmill.workflows.sparse.matrices import check_compressed, check_shape

# What NumPy, SciPy, zipfile and h5py raise for a damaged file.
_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
)


@contextmanager
def naming_damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{name} is not a readable {kind} file: {error}") from error


def parse_npz(file: IO[bytes], name: str) -> Any:
    """Not `load_npz`, which neither checks the arrays nor says where they are broken."""
    with naming_damage(name, ".npz"), zipfile.ZipFile(file) as archive:
        members = {
            member.removesuffix(".npy"): member
            for member in archive.namelist()
            if member.endswith(".npy")
        }
        if not members:
            file.seek(0)
            refuse_wrapping(file.read(64), name)
        if len(members) != 1 and not {"format", "shape", "data"} <= members.keys():
            held = ", ".join(members) or "no arrays"
            raise InputError(f"{name} holds {held}, not a matrix from scipy.sparse.save_npz")
        arrays = {}
        for key, member in members.items():
            with archive.open(member) as part:
                arrays[key] = read_npy(part, name)
        if len(arrays) == 1:
            return arrays.popitem()[1]
        return assemble(as_text(arrays["format"].item()), arrays["shape"], arrays, name)


def assemble(layout: str, sizes: Any, arrays: Any, name: str) -> Any:
    """A SciPy matrix from the arrays that it is saved as."""
    if len(sizes) != 2:
        raise InputError(f"{name} has {len(sizes)} dimensions; a matrix has two")
    shape = height, width = int(sizes[0]), int(sizes[1])
    check_shape(name, shape)
    values = np.asarray(arrays["data"])
    values = values.astype(
        np.promote_types(values.dtype, np.float32)
        if values.dtype == np.float16
        else values.dtype.newbyteorder("="),
        copy=False,
    )
    if layout == "coo":
        rows, columns = arrays["coords"] if "coords" in arrays else (arrays["row"], arrays["col"])
        return scipy.sparse.coo_array((values, (rows, columns)), shape)
    if layout == "dia":
        return scipy.sparse.dia_array((values, arrays["offsets"]), shape)
    if layout not in ("csr", "csc", "bsr"):
        raise InputError(f"{name}: {layout!r} is not one of SciPy's formats")
    indices, offsets = np.asarray(arrays["indices"]), np.asarray(arrays["indptr"])
    check_compressed(name, layout, (values, indices, offsets), (height, width))
    return getattr(scipy.sparse, f"{layout}_array")((values, indices, offsets), shape)


def as_text(value: Any) -> str:
    return decode(value) if isinstance(value, bytes) else str(value)

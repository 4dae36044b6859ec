"""Working on arrays that are already on a card: CuPy's, PyTorch's, or any with DLPack."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from pairmill.kernels.cuda import DeviceArray

_CUDA_KINDS = (2, 13)  # DLPack's device memory and managed memory
_PLAIN_TYPES = {f"torch.{name}": name for name in ("uint8", "int8", "int16", "int32", "int64")}


def is_on_card(array: object) -> bool:
    if is_tensor(array):
        return array.is_cuda  # type: ignore[attr-defined]
    locate = getattr(array, "__dlpack_device__", None)
    try:
        return locate is not None and locate()[0] in _CUDA_KINDS
    except (TypeError, BufferError):  # Arrow refuses the question for strings and nulls
        return False


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def is_cupy_sparse(matrix: object) -> bool:
    module = sys.modules.get("cupyx.scipy.sparse")
    return module is not None and module.issparse(matrix)


def array_on_card(matrix: Any) -> Any:
    """One of a dense or sparse matrix's arrays if they are on a card, else None."""
    array = matrix.data if is_cupy_sparse(matrix) else matrix
    return array if is_on_card(array) else None


def card_of(array: Any) -> int:
    return array.get_device() if is_tensor(array) else int(array.__dlpack_device__()[1])


def on_card_of(array: Any) -> AbstractContextManager[Any]:
    """Make the array's card current, and its library's current stream CuPy's too."""
    import cupy

    return array.device if isinstance(array, cupy.ndarray) else _on_card_of_foreign(array)


@contextmanager
def _on_card_of_foreign(array: Any) -> Iterator[None]:
    import cupy

    with cupy.cuda.Device(card := card_of(array)):
        if is_tensor(array):
            stream = sys.modules["torch"].cuda.current_stream(card)
            with _cupy_stream(stream):
                yield
        else:
            yield


def _cupy_stream(stream: Any) -> Any:
    import cupy

    if stream.cuda_stream == 0:
        return cupy.cuda.Stream.null
    if hasattr(stream, "__cuda_stream__"):
        return cupy.cuda.Stream.from_external(stream)
    return cupy.cuda.ExternalStream(stream.cuda_stream)


def as_cupy(array: Any) -> DeviceArray:
    """A view of an array on the card, or a copy of one on the host. Call within `on_card_of`."""
    import cupy

    if isinstance(array, cupy.ndarray):
        return array
    if is_tensor(array):
        if array.is_cuda and str(array.dtype) in _PLAIN_TYPES and array.is_contiguous():
            return _view_of(array)
        array = array.detach()
    return cupy.from_dlpack(array) if is_on_card(array) else cupy.asarray(array)


def _view_of(tensor: Any) -> DeviceArray:
    """Much quicker than DLPack, which orders two streams that `on_card_of` has made one."""
    import cupy

    memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), tensor.nbytes, tensor, tensor.get_device())
    dtype = _PLAIN_TYPES[str(tensor.dtype)]
    return cupy.ndarray(tuple(tensor.shape), dtype, cupy.cuda.MemoryPointer(memory, 0))


def to_host(array: Any) -> np.ndarray:
    """A view of an array on the host, or a copy of one on a card."""
    if not is_on_card(array):
        return np.asarray(array)
    with on_card_of(array):
        return as_cupy(array).get()


def on_host(value: Any) -> Any:
    """A dense or sparse array or a cuDF table as the host's kind of it. Others pass."""
    if is_cupy_sparse(value):
        return value.get()
    if type(value).__module__.startswith("cudf"):
        return value.to_pandas()
    return to_host(value) if is_on_card(value) else value


def like(result: Any, example: object) -> Any:
    """A CuPy or NumPy result as a tensor if `example` is one, without a copy."""
    return sys.modules["torch"].from_dlpack(result) if is_tensor(example) else result

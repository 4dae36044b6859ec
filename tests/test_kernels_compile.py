"""NVRTC needs no driver, so every kernel is compiled for every architecture even without a card."""

from importlib import import_module
from importlib.util import find_spec

import pytest

from pairmill.kernels.cuda import KERNELS

if find_spec("cupy_backends") is None:
    pytest.skip("needs pairmill[cuda12] or pairmill[cuda13]", allow_module_level=True)

# What CuPy adds to every compilation. NVRTC 12 refuses some kernels without the last.
OF_CUPY = ("-ftz=true", "--device-as-default-execution-space")
CHECKS = [
    kernel
    for launcher in sorted(KERNELS.glob("*/gpu.py"))
    for kernel in import_module(f"pairmill.kernels.{launcher.parent.name}.gpu").COMPILE_CHECKS
]


def compile_with_nvrtc(kernel, architecture, output="getCUBIN"):
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(kernel.source, kernel.file, [], [])
    try:
        nvrtc.addNameExpression(program, kernel.name)
        try:
            nvrtc.compileProgram(program, [*kernel.options, f"-arch=sm_{architecture}", *OF_CUPY])
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        return getattr(nvrtc, output)(program)
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize(
    ("kernel", "architecture"),
    [
        pytest.param(kernel, architecture, id=f"{kernel.file}:{kernel.name}-{architecture}")
        for kernel in CHECKS
        for architecture in ([kernel.architecture] if kernel.architecture else [75, 80, 90, 100])
    ],
)
def test_kernel_compiles(kernel, architecture):
    assert compile_with_nvrtc(kernel, architecture).startswith(b"\x7fELF")


def test_a_kernels_own_architecture_prevails():
    """CuPy adds its own `-arch` after ours, as `compile_with_nvrtc` does."""
    from pairmill.kernels.protein.gpu_filter import scan_kernel

    assert b"wgmma" in compile_with_nvrtc(scan_kernel(wgmma=True), 90, "getPTX")
    assert b"wgmma" not in compile_with_nvrtc(scan_kernel(), 90, "getPTX")


def test_every_cuda_file_is_checked():
    files = {str(path.relative_to(KERNELS)) for path in KERNELS.rglob("*.cu")}
    assert files == {kernel.file for kernel in CHECKS}

"""Examining the GPU stack and the staging folder, here and on every worker."""

import ctypes
import os
import platform
import shutil
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import pairmill
from pairmill.pipeline.cluster.settings import Settings
from pairmill.pipeline.disk.private_folders import private_folder
from pairmill.pipeline.errors import InputError, RunError, describe
from pairmill.pipeline.execute.devices import probe_card
from pairmill.pipeline.options import CLUSTER_VARIABLE

CUDA_MAJORS = (12, 13)

State = Literal["ok", "note", "problem"]


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    state: State = "ok"
    remedy: str | None = None

    def __str__(self) -> str:
        line = f"  {self.state:<8} {self.subject:<13} {self.text}"
        return f"{line}\n{'':25}to mend it: {self.remedy}" if self.remedy else line


def examine(cluster: str | None, workers: int | None) -> Iterator[tuple[str, list[Finding]]]:
    """The findings for this machine, and then for each worker of the cluster."""
    cluster = cluster or os.environ.get(CLUSTER_VARIABLE)
    if workers and not cluster:
        raise InputError("--workers needs --cluster")
    here = f"this machine ({socket.gethostname()})"
    if not cluster:
        yield here, [*stack_findings(None), _writable(Settings().staging)]
        return
    yield here, stack_findings(None)
    from pairmill.pipeline.cluster.connection import connect

    with connect(cluster, workers, as_default=False) as client:
        yield from _examine_workers(client)


def stack_findings(device: str | None) -> list[Finding]:
    """`device` is what this process is meant to use; None means its card, if it has one."""
    findings = [Finding("pairmill", f"{pairmill.__version__}, Python {platform.python_version()}")]
    if device == "cpu":
        return [*findings, Finding("check kernel", _check_cpu())]
    card, (driver, newest) = probe_card(), _driver()
    expected = device == "gpu" or card.present
    extra = f"pairmill[cuda{min(newest[0], CUDA_MAJORS[-1]) if newest else 12}]"

    def found(subject: str, text: str | None, remedy: str, absent: str = "not found") -> None:
        if text or not expected:
            findings.append(Finding(subject, text or absent, "ok" if text else "note"))
        else:
            findings.append(Finding(subject, absent, "problem", remedy))

    install, runtime, builds = f"pip install '{extra}'", _runtime(), _cupy_builds()
    found("driver", driver, "install NVIDIA's driver; in a container, pass the cards (--gpus all)")
    found("CUDA runtime", runtime and "{}.{}".format(*runtime), install)
    if runtime and newest and (runtime[0] > newest[0]):
        remedy = f"uninstall CuPy and {install}" if newest[0] in CUDA_MAJORS else None
        text = f"CUDA {runtime[0]} is too new for this driver"
        findings.append(Finding("CUDA runtime", text, "problem", remedy or "update the driver"))
    found("CuPy", ", ".join(builds), install)
    if len(builds) > 1:
        remedy = f"uninstall them all, then {install}"
        findings.append(Finding("CuPy", "its builds overwrite each other", "problem", remedy))
    found("NVRTC", _nvrtc(), install)
    found("dask-cuda", _version("dask-cuda"), install)
    passed = None if card.problem else f"passed on {card.name}, {card.memory / 2**30:.0f} GiB"
    remedy = "mend what is above; see that nvidia-smi and CUDA_VISIBLE_DEVICES show a free card"
    absent = f"failed: {card.problem}" if expected else "there is no card, so jobs use the CPU"
    found("check kernel", passed, remedy, absent)
    return findings


def _examine_workers(client: Any) -> Iterator[tuple[str, list[Finding]]]:
    from pairmill.pipeline.cluster.connection import settings_of, settled_workers

    settings = settings_of(client)
    settled_workers(client)
    workers = client.scheduler_info(n_workers=-1)["workers"]
    with _staged_token(settings.staging) as token:
        arguments = (settings.device, token, token.read_text(), pairmill.__version__)
        answers = client.run(_worker_findings, *arguments, on_error="return")
    for address, answer in sorted(answers.items()):
        if isinstance(answer, Exception):
            remedy = "give the workers this environment, and see that its ports are open to them"
            answer = [Finding("pairmill", describe(answer), "problem", remedy)]
        yield f"worker {workers.get(address, {}).get('name', '')} ({address})", answer


def _worker_findings(device: str | None, token: Path, text: str, version: str) -> list[Finding]:
    findings = stack_findings(device)
    if version != pairmill.__version__:
        remedy = "install the same version for the workers"
        findings.append(Finding("pairmill", f"the client has {version}", "problem", remedy))
    with suppress(OSError):
        if token.read_text() == text:
            return [*findings, Finding("staging", f"reads the client's {token.parents[2]}")]
    remedy = "name a folder that all nodes share as `staging` in the cluster's file, or as TMPDIR"
    return [*findings, Finding("staging", f"cannot read {token}", "problem", remedy)]


@contextmanager
def _staged_token(staging: Path) -> Iterator[Path]:
    folder = private_folder(staging, "doctor")
    try:
        try:
            (folder / "token").write_text(uuid.uuid4().hex)
        except OSError as error:
            raise RunError(f"cannot write in {staging}: {error.strerror}") from error
        yield folder / "token"
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _writable(staging: Path) -> Finding:
    try:
        with _staged_token(staging):
            free = shutil.disk_usage(staging).free
            return Finding("staging", f"{staging} has {free / 2**30:.1f} GiB free")
    except RunError as error:
        return Finding("staging", str(error), "problem", "set TMPDIR to a folder with room")


def _check_cpu() -> str:
    import numba

    if numba.njit(lambda a, b: a * b)(6, 7) != 42:
        raise RunError("a check kernel gave the wrong answer")
    return f"passed with Numba {numba.__version__}, threads: {numba.config.NUMBA_NUM_THREADS}"


def _driver() -> tuple[str | None, tuple[int, int] | None]:
    """A description of the driver, and the newest CUDA that it runs. Neither needs CuPy."""
    number = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except OSError:
        return None, None
    newest, release = _major_minor(number.value), ctypes.create_string_buffer(80)
    with suppress(OSError):
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        nvml.nvmlInit_v2()
        nvml.nvmlSystemGetDriverVersion(release, len(release))
    return f"{release.value.decode() or 'found'}, for CUDA up to {newest[0]}.{newest[1]}", newest


def _runtime() -> tuple[int, int] | None:
    with suppress(Exception):  # a broken install may raise anything
        import cupy

        return _major_minor(cupy.cuda.get_local_runtime_version())
    return None


def _nvrtc() -> str | None:
    with suppress(Exception):
        from cupy_backends.cuda.libs import nvrtc

        return "{}.{}".format(*nvrtc.getVersion())
    return None


def _cupy_builds() -> list[str]:
    names = ("cupy", *(f"cupy-cuda{major}x" for major in (11, *CUDA_MAJORS)))
    return [f"{name} {version}" for name in names if (version := _version(name))]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _major_minor(version: int) -> tuple[int, int]:
    return version // 1000, version % 1000 // 10

"""NVML for four made-up cards. Card 0 is cut into MIG slices if `$MIG` is set."""

import os
from types import SimpleNamespace

NVML_DEVICE_MIG_DISABLE, NVML_DEVICE_MIG_ENABLE = 0, 1
UUIDS = ["GPU-aaaa", "GPU-bbbb", "GPU-cccc", "GPU-dddd"]
CORES = [int(core) for core in os.environ.get("CORES", "0").split(",")]


class NVMLError(Exception):
    pass


def __getattr__(name):
    if name.startswith("NVMLError_"):
        return globals().setdefault(name, type(name, (NVMLError,), {}))
    raise AttributeError(name)


def nvmlInit():
    pass


def nvmlDeviceGetCount():
    return len(UUIDS)


def nvmlDeviceGetHandleByIndex(index):
    if index not in range(len(UUIDS)):
        raise NVMLError("Invalid Argument")
    return UUIDS[index]


def nvmlDeviceGetHandleByUUID(uuid):
    if uuid.decode() not in UUIDS and not uuid.startswith(b"MIG-"):
        raise NVMLError("Not Found")
    return uuid.decode()


def nvmlDeviceIsMigDeviceHandle(handle):
    return handle.startswith("MIG-")


def nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle):
    return UUIDS[0]


def nvmlDeviceGetMemoryInfo(handle):
    if handle == UUIDS[0] and "MIG" in os.environ:
        raise NVMLError("Insufficient Permissions")
    return SimpleNamespace(total=2**34, used=0)


def nvmlDeviceGetUtilizationRates(handle):
    if nvmlDeviceIsMigDeviceHandle(handle):
        raise NVMLError("Invalid Argument")
    return SimpleNamespace(gpu=0)


def nvmlDeviceGetCpuAffinity(handle, words):
    """Even cards are beside the first core, and odd ones beside the last."""
    mask = 1 << CORES[-(UUIDS.index(handle) % 2)]
    return [mask >> 64 * word & 2**64 - 1 for word in range(words)]


def nvmlDeviceGetMigMode(handle):
    return 0, 0


def nvmlDeviceGetComputeRunningProcesses(handle):
    return []


def nvmlDeviceGetUUID(handle):
    return handle


nvmlDeviceGetName = nvmlDeviceGetUUID

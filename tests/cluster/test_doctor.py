import pytest

from pairmill.pipeline.execute.devices import Card
from pairmill.workflows.cli import doctor
from tests.cluster.system import environment


def test_a_machine_without_a_card_is_healthy(command):
    report = command("doctor", env=environment(CUDA_VISIBLE_DEVICES="")).stdout
    for subject in ("driver", "CUDA runtime", "CuPy", "NVRTC", "dask-cuda", "staging"):
        assert subject in report
    assert "there is no card, so jobs use the CPU" in report


@pytest.fixture
def problems(monkeypatch):
    """The remedies by subject, on a made-up machine that differs so from a healthy one."""

    def problems(driver=(12, 4), runtime=(12, 9), nvrtc="12.9", packages=(), problem=None):
        versions = {"cupy-cuda12x": "14.2", "dask-cuda": "26.10"} | dict(packages)
        monkeypatch.setattr(doctor, "probe_card", lambda: Card("A card", 2**34, problem))
        monkeypatch.setattr(doctor, "_driver", lambda: (driver and "550", driver))
        monkeypatch.setattr(doctor, "_runtime", lambda: runtime)
        monkeypatch.setattr(doctor, "_nvrtc", lambda: nvrtc)
        monkeypatch.setattr(doctor, "_version", versions.get)
        return {f.subject: f.remedy for f in doctor.stack_findings(None) if f.state == "problem"}

    return problems


def test_a_healthy_stack_has_no_problem(problems):
    assert problems() == {}


@pytest.mark.parametrize(
    ("fault", "subject", "remedy"),
    [
        ({"driver": None}, "driver", "install NVIDIA's driver"),
        ({"runtime": (13, 0)}, "CUDA runtime", "uninstall CuPy and pip install 'pairmill[cuda12]'"),
        ({"driver": (11, 8)}, "CUDA runtime", "update the driver"),
        ({"nvrtc": None, "driver": (13, 0)}, "NVRTC", "pip install 'pairmill[cuda13]'"),
        ({"packages": {"cupy-cuda12x": None}}, "CuPy", "pip install"),
        ({"packages": {"cupy-cuda13x": "14.2"}}, "CuPy", "uninstall them all"),
        ({"packages": {"dask-cuda": None}}, "dask-cuda", "pip install"),
        ({"problem": "cudaErrorDevicesUnavailable"}, "check kernel", "nvidia-smi"),
    ],
)
def test_each_fault_has_its_remedy(problems, fault, subject, remedy):
    found = problems(**fault)
    assert list(found) == [subject]
    assert remedy in found[subject]


def test_an_unusable_staging_folder_is_a_problem(tmp_path):
    (tmp_path / "file").touch()
    finding = doctor._writable(tmp_path / "file" / "staging")
    assert finding.state == "problem"
    assert "Not a directory" in finding.text

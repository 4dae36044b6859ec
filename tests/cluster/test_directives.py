"""The options that a batch script asks of sbatch. `test_slurm.py` has Slurm's own verdict."""

import shutil

import pytest

from pairmill import InputError
from pairmill.pipeline.cluster.settings import CONFIGS, PRESETS, load_settings
from pairmill.pipeline.cluster.slurm import submitting_environment
from pairmill.workflows.cli.submit import slurm_settings

# What is given, and the directives of the preset that must give way to it.
RIVALS = {
    "gres=gpu:2": "gpus-per-node",
    "gres=gpu": "gpus-per-node",
    "gpus=2": "gpus-per-node",
    "gpus-per-task=2": "gpus-per-node",
    "gpus-per-socket=1 sockets-per-node=1": "gpus-per-node",
    "mem-per-cpu=1G": "mem",
    "mem-per-gpu=1G": "mem",
    "cpus-per-gpu=2": "cpus-per-task",
    "ntasks=2 cpus-per-task=1": "ntasks-per-node",
    "ntasks-per-gpu=1": "ntasks-per-node",
    "no-requeue": "requeue",
    "exclusive": "",
}
ELSEWHERE = {  # which the tests' Slurm lacks
    "gres=gpu:a100:4": "gpus-per-node",
    "gres=nvme:100,gpu:1": "gpus-per-node",
    "gres=shard:1": "gpus-per-node",
    "gres=nvme:100": "",
    "gres=gpumem:10G": "",
    "tres-per-task=gres/gpu:2": "gpus-per-node",
    "tres-per-task=cpu=2": "cpus-per-task",
}


def directives(given="", cluster="slurm"):
    return slurm_settings(str(cluster), given.split()).directives


@pytest.mark.parametrize(("given", "displaced"), (RIVALS | ELSEWHERE).items())
def test_a_directive_displaces_its_rivals(given, displaced):
    assert directives().keys() - directives(given).keys() == set(displaced.split())


def test_a_displaced_list_keeps_its_other_resources(tmp_path):
    (tmp_path / "site.yaml").write_text("extends: slurm\ndirectives:\n  gres: gpu:2,nvme:100")
    changed = directives("gpus=4", tmp_path / "site.yaml")
    assert (changed["gres"], changed["gpus"]) == ("nvme:100", "4")


@pytest.mark.parametrize(
    "given", ["mem=8G mem-per-cpu=1G", "gres=gpu:4 gpus-per-node=1", "exclusive oversubscribe"]
)
def test_rivals_side_by_side_are_refused_by_name(given):
    one, other = (word.partition("=")[0] for word in given.split())
    with pytest.raises(InputError, match=f"--directive: {one} and {other} exclude each other"):
        directives(given)


def test_rivals_that_agree_or_combine_are_taken():
    assert directives("gres=gpu:4 gpus-per-node=4") == directives("gres=gpu:4")
    assert {"gpus", "gpus-per-node"} <= directives("gpus=8 gpus-per-node=4").keys()


def test_sbatchs_variables_come_after_the_preset_and_before_the_user(monkeypatch):
    variables = {"TIMELIMIT": "9:00", "GRES": "gpu:4", "PARTITION": "a", "ACCOUNT": "b"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    assert (directives()["time"], directives()["gres"]) == ("9:00", "gpu:4")
    assert "gpus-per-node" not in directives()
    settings = slurm_settings("slurm", ["time=5", "gpus=2", "partition=c"])
    assert (settings.directives["time"], settings.directives.get("gres")) == ("5", None)
    passed = submitting_environment(settings)
    assert [name for name in variables if f"SBATCH_{name}" in passed] == ["ACCOUNT"]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_file_is_that_preset(preset, tmp_path):
    file = CONFIGS / f"{preset}.yaml"
    (tmp_path / "headed.yaml").write_text(f"extends: {preset}\n{file.read_text()}")
    for name in (file, shutil.copy(file, tmp_path), tmp_path / "headed.yaml"):
        assert load_settings(name) == load_settings(preset)


def test_what_is_added_to_a_copy_displaces_what_it_repeats(tmp_path):
    added = "  nodes: 2\n  gres: gpu:4\n  mem-per-gpu: 8G\n"
    copy = (CONFIGS / "slurm.yaml").read_text().replace("  nodes: 1\n", added)
    (tmp_path / "mine.yaml").write_text(copy)
    assert directives("", tmp_path / "mine.yaml") == directives("nodes=2 gres=gpu:4 mem-per-gpu=8G")

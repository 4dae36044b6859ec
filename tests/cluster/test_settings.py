import codecs
import random
import re
import shlex
import subprocess

import pytest

from pairmill import InputError
from pairmill.pipeline.cluster.settings import CONFIGS, PRESETS, load_settings
from pairmill.pipeline.cluster.slurm import batch_script
from tests.cluster.system import environment


@pytest.fixture
def load(tmp_path):
    def load(content, name="site.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(tmp_path / name)

    return load


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_are_private_by_default(preset):
    settings = load_settings(preset)
    assert (settings.protocol, settings.dashboard) == ("tls", "127.0.0.1:8787")


def test_a_file_changes_only_what_it_names(load):
    settings = load("extends: local-cuda\ndevices: [2, 0]\nmemory: 2 GiB\ndashboard: :0\n")
    assert (settings.devices, settings.memory) == (("2", "0"), 2**31)
    assert (settings.dashboard, settings.device, settings.wait) == ("127.0.0.1:0", "gpu", 60)


def test_directives_are_added_and_dropped_along_a_chain_of_files(load):
    load("extends: slurm\ndirectives: {partition: gpu, mem: null, account: 007}", "base.yaml")
    directives = load("extends: base.yaml\ndirectives:\n  time: 12:30:00\n  requeue: no").directives
    assert (directives["partition"], directives["nodes"]) == ("gpu", "1")
    assert (directives["time"], directives["account"]) == ("12:30:00", "007")  # not 45000 and 7
    assert not {"mem", "requeue"} & directives.keys()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("cp1252"),
        lambda text: f"---\n\n{text}\n\n".replace("3", "3  \t").encode(),
    ],
)
def test_files_as_people_save_them(load, save):
    text = "# Zoë's\nextends: local-cpu\nworkers: 3\nstaging: /data/é\n"
    assert load(save(text)) == load(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("extends: local-cpu\nwokers: 2", r"unknown key 'wokers' \(did you mean 'workers'\?\)"),
        ("extends: local-cpu\ndirectives: {}", "unknown key 'directives'.*local-cpu has workers"),
        ("extend: slurm", "unknown key 'extend'"),
        ("workers: 2", "add a line such as `extends: local-cuda`"),
        ("extends: site.yaml", "extends itself"),
        ("extends: slrum", "did you mean 'slurm'"),
        ("extends: local-cpu\nworkers: 0", "workers: expected a whole number from 1, not '0'"),
        ("extends: local-cpu\nworkers: 1\nworkers: 2", "line 3: workers is set twice"),
        ("extends: local-cpu\nmemory: much", "memory 'much' is not a size"),
        ("extends: local-cpu\nprotocol: null", "protocol: expected tls, tcp or ucx"),
        ("extends: local-cpu\ndashboard: 99999", "there is no port 99999"),
        ("extends: local-cuda\ndevices: 0,0", "a card is named twice"),
        ("extends: slurm\ninterface: a b", "interface: expected a network interface"),
        ("extends: slurm\ndirectives: {-N: 2}", "'-N' is not the long name"),
        ('extends: slurm\ndirectives: {comment: "a\\nrm x"}', "cannot hold a line break"),
        ("extends: slurm\nsetup:\n- echo a: b", "setup: expected lines of shell, in quotes"),
        ("extends: slurm\n  wait: [", "line 2"),
        ("extends: !!python/name:os.getcwd", "line 1"),
        ("", "expected lines of the form"),
        (b"\0\1\2", "not YAML"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_a_mangled_file_gives_settings_or_a_clear_error(load):
    chance, outcomes = random.Random(7), set()
    preset = re.sub(r" *#.*", "", (CONFIGS / "slurm.yaml").read_text())
    scraps = [*"[]{}:,&*!|>?-'\"\n\t\0é", "!!set ", "!!bool ", "!!binary ", "<<: ", "1e999", "~"]
    for _ in range(400):
        text = list(preset)
        for _ in range(chance.randint(1, 3)):
            text[chance.randrange(len(text))] += chance.choice(scraps)
        try:
            outcomes.add(batch_script(load("".join(text)), ["x.py"])[:11])
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"#!/bin/bash", "refused"}


def test_a_dry_run_prints_a_script_and_needs_no_slurm(command, tmp_path):
    words = ["a b.fasta", 'it\'s "$(touch x)" `y` *.fasta', "-o", "$HOME"]
    directives = ["-d", "nodes=3", "-d", "mem=", "-d", "--exclusive", "-d", "comment=a $b #c"]
    script = command(
        "submit", "--dry-run", *directives, "--", "search", *words, cwd=tmp_path, env=no_slurm()
    ).stdout
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    lines = script.splitlines()
    wanted = {"#SBATCH --nodes=3", "#SBATCH --exclusive", '#SBATCH --comment="a $b #c"'}
    assert wanted <= set(lines)
    assert "--mem=" not in script
    assert shlex.split(next(line for line in lines if "pairmill search" in line))[4:8] == words
    assert not list(tmp_path.iterdir())


def no_slurm():
    return environment(PATH="/absent")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dry-run", "--", "search", "a\nb", "c"], "holds a line break"),
        (["--dry-run", "--", "serach", "a", "b"], "unknown command 'serach'"),
        (["--dry-run", "--", "search", "a", "b", "--tpo", "3"], "--tpo"),
        (["--dry-run", "--", "search", "a", "b", "-o", "absent/x"], "there is no folder"),
        (["--dry-run", "--", "search", "a", "b", "--workers", "3"], "leave --workers out"),
        (["--dry-run", "--", "absent.py"], "there is no script absent.py"),
        (["--dry-run", "-d", 'comment=a"b', "--", "doctor"], "cannot hold"),
        (["--dry-run", "--cluster", "local-cpu", "--", "doctor"], "submit needs slurm"),
        (["-d", "output=absent/%j.log", "--", "doctor"], "a folder that does not exist: absent"),
        (["--", "doctor"], "there is no sbatch here"),
    ],
)
def test_a_bad_submission_is_refused_before_it_queues(command, tmp_path, arguments, message):
    assert message in command("submit", *arguments, status=2, cwd=tmp_path, env=no_slurm()).stderr


@pytest.mark.parametrize(("output", "status"), [(".", 0), ("new/", 0), ("absent/new", 2)])
def test_a_job_may_fill_a_folder_with_alignments(command, tmp_path, output, status):
    job = "search", "q.fasta", "t.fasta", "--format", "a3m", "-o", output
    done = command("submit", "--dry-run", *job, cwd=tmp_path, env=no_slurm(), status=status)
    assert ("--format a3m" in done.stdout) == (status == 0)

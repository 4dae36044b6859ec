"""The five jobs get their resuming and their splitting from the engine alone."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from tests.cluster.system import PATIENCE, environment, events

# The real command with tiny tiles, and a fault as its first argument.
FAULTY = """
import itertools, os, sys
from pairmill.pipeline import run
from pairmill.pipeline.checkpoint import packs
from pairmill.pipeline.execute.attempts import Attempts
from pairmill.workflows.cli import main

fault, run.TILE_SECONDS = sys.argv.pop(1), float(sys.argv.pop(1))
if fault == "kill":
    save, count = packs.Pack.save, itertools.count(1)
    def save_and_die(*arguments):
        record = save(*arguments)
        if next(count) == 3:
            os.kill(os.getpid(), 9)
        return record
    packs.Pack.save = save_and_die
else:
    real, count = Attempts._try, itertools.count()
    def cramped(self, step, tile, workspace, can_shrink):
        return None if next(count) < 3 and can_shrink else real(self, step, tile, workspace, False)
    Attempts._try = cramped
main()
"""


def protein(random, folder):
    for name, count in (("q.fasta", 12), ("t.fasta", 40)):
        sequences = ("".join(random.choice(list("ARNDCQEGHILK"), 50)) for _ in range(count))
        (folder / name).write_text("".join(f">s{n}\n{s}\n" for n, s in enumerate(sequences)))
    return 2e-7, "search q.fasta t.fasta --top 3 -o out.tsv"


def sparse(random, folder):
    scipy.sparse.save_npz(folder / "x.npz", scipy.sparse.csr_array(random.poisson(0.3, (300, 20))))
    return 1e-7, "knn x.npz -k 3 --metric cosine -o out.tsv"


def edits(random, folder):
    for name in ("ref.txt", "hyp.txt"):
        lines = (" ".join(random.choice(list("abc"), 9)) for _ in range(60))
        (folder / name).write_text("".join(f"u{n} {line}\n" for n, line in enumerate(lines)))
    return 1e-8, "wer ref.txt hyp.txt --json -o out.json"


def trips(random, folder):
    gifts = (f"{n},{random.uniform(-80, 80)},{random.uniform(-170, 170)},5" for n in range(1, 21))
    (folder / "gifts.csv").write_text("\n".join(["GiftId,Latitude,Longitude,Weight", *gifts]))
    for name in "abcdef":
        visits = (f"{gift + 1},{n // 5}" for n, gift in enumerate(random.permutation(20)))
        (folder / f"{name}.csv").write_text("\n".join(["GiftId,TripId", *visits]))
    return (
        1e-9,
        f"trips gifts.csv {' '.join(f'{name}.csv' for name in 'abcdef')} --json -o out.json",
    )


def extrema(random, folder):
    np.save(folder / "x.npy", random.integers(0, 9, (20, 600)))
    return 1e-7, "argmax x.npy --axis 1 -o out.npy"


@pytest.mark.parametrize("domain", [protein, sparse, edits, trips, extrema])
def test_a_job_survives_kill_9_and_a_lack_of_memory(domain, command, client, tmp_path):
    tile_seconds, line = domain(np.random.default_rng(0), tmp_path)
    arguments = [*line.split(), "--device", "cpu"]
    output, options = tmp_path / line.split()[-1], {"cwd": tmp_path, "env": environment()}

    def faulty(*more):
        script = [sys.executable, "-c", FAULTY, *map(str, more[:2]), *arguments, *more[2:]]
        return subprocess.run(script, timeout=PATIENCE, **options).returncode

    def taken():
        content = output.read_bytes()
        output.unlink()
        return content

    command(*arguments, **options)
    whole = taken()
    assert faulty("memory", 1) == 0
    assert taken() == whole

    assert faulty("kill", tile_seconds, "--run-dir", "run") == -signal.SIGKILL
    assert not list(tmp_path.glob("*out*"))
    resume = ("--run-dir", "run", "--cluster", client.scheduler.address, "--memory", "50MB")
    assert "resuming from run" in command(*arguments, *resume, **options).stderr
    assert taken() == whole
    tiles = [event["tile"] for event in events(tmp_path / "run", "compute")]
    assert len(tiles) == len(set(tiles)) > 3

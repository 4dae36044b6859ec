"""Writing Slurm batch scripts from the templates in `cluster_configs`, and submitting them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from pairmill.pipeline.cluster import tls
from pairmill.pipeline.cluster.cards import WITHOUT_NVML
from pairmill.pipeline.cluster.directives import settled_variables
from pairmill.pipeline.cluster.settings import (
    CONFIGS,
    DASK_CONFIG,
    SCHEDULER_FILE,
    SETTINGS_FILE,
    Settings,
)
from pairmill.pipeline.errors import InputError, RunError
from pairmill.pipeline.options import CLUSTER_VARIABLE, RUNS_VARIABLE

_SHARED_WITH_THE_JOB = ("preset", "device", "memory", "dashboard", "wait")
# Slurm describes an allocation by the same variables from which srun takes its options.
_OF_AN_ALLOCATION = re.compile(r"SLURM_|SLURMD_|SRUN_|CUDA_VISIBLE_DEVICES$")
_OF_THE_SITE = re.compile(r"SLURM_(CONF|CONF_SERVER|CLUSTERS|HINT|JWT|SACK_\w+|TIME_FORMAT)$")


def batch_script(settings: Settings, arguments: Sequence[str]) -> str:
    """Runs `python ARGUMENTS...` in the current folder, on a cluster over the whole allocation."""
    shared = {name: getattr(settings, name) for name in _SHARED_WITH_THE_JOB}
    return _render(
        "batch",
        settings,
        settings.directives,
        arguments=arguments,
        shared_settings=json.dumps(shared),
        settings_file=SETTINGS_FILE,
        scheduler_file=SCHEDULER_FILE,
        cluster_variable=CLUSTER_VARIABLE,
        runs_variable=RUNS_VARIABLE,
    )


def node_script(settings: Settings, cluster: Path, scheduler: str, name: str) -> str:
    """Runs one node's workers for `scheduler`, with the keys in the folder `cluster`."""
    # The signal asks a batch job to requeue itself, and would only kill these workers early.
    directives = {key: value for key, value in settings.directives.items() if key != "signal"}
    directives["nodes"] = "1"
    return _render("node", settings, directives, cluster=cluster, scheduler=scheduler, name=name)


def check_can_submit(settings: Settings) -> None:
    for name in ("output", "error"):
        folder = Path(str(settings.directives.get(name, ""))).parent
        if "%" not in str(folder) and not folder.is_dir():  # Slurm would fail the job silently
            raise InputError(f"the directive {name} names a folder that does not exist: {folder}")
    if not shutil.which("sbatch"):
        raise InputError("there is no sbatch here; run this on a Slurm login node")


def submitting_environment(settings: Settings) -> dict[str, str]:
    """This process's, less what would overrule the script or describes an allocation around it."""
    settled = settled_variables(settings.directives)
    return {
        name: value
        for name, value in os.environ.items()
        if name not in settled and (_OF_THE_SITE.match(name) or not _OF_AN_ALLOCATION.match(name))
    }


def sbatch(script: str, settings: Settings) -> str:
    """Submit the script, and return the job's id."""
    done = subprocess.run(
        ["sbatch", "--parsable"],
        input=os.fsencode(script),
        env=submitting_environment(settings),
        capture_output=True,
    )
    if done.returncode or not done.stdout.split():
        cause = "; ".join(done.stderr.decode(errors="replace").strip().splitlines())
        raise RunError(f"Slurm did not accept the job: {cause}")
    return done.stdout.decode().split()[-1].partition(";")[0]


def _render(
    template: str, settings: Settings, directives: dict[str, str | bool], **values: Any
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(CONFIGS), undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["quote"] = _quote
    # Below this level, a clean shutdown logs tracebacks of the heartbeats that it cuts off.
    config = DASK_CONFIG | {"logging.distributed": "critical"}
    config |= WITHOUT_NVML  # each card's worker turns it on, if NVML answers for that card
    return environment.get_template(f"{template}.sh.jinja").render(
        values,
        settings=settings,
        directives=[_directive(name, value) for name, value in directives.items()],
        folder=Path.cwd(),
        python=sys.executable,
        environment={_variable(key): value for key, value in config.items()},
        key_file=tls.KEY,
        certificate_file=tls.CERTIFICATE,
    )


def _quote(value: object) -> str:
    # The shell would take a line break in quotes, but sbatch might read what follows as an option.
    if set(text := str(value)) & set("\n\r\0"):
        raise InputError(f"{text!r} holds a line break, which cannot go into a batch script")
    return shlex.quote(text)


def _directive(name: str, value: str | bool) -> str:
    """Slurm reads these lines, not the shell: `$` is plain text, and quotes keep words together."""
    if isinstance(value, bool):
        return f"--{name}"
    return f"--{name}={value}" if shlex.quote(value) == value else f'--{name}="{value}"'


def _variable(dask_key: str) -> str:
    return "DASK_" + dask_key.upper().replace(".", "__").replace("-", "_")

"""Slurm for interactive use: the scheduler stays here, and dask-jobqueue queues the workers."""

import logging
import signal
from pathlib import Path
from typing import Any

from pairmill.pipeline.cluster.settings import LOOPBACK, Settings
from pairmill.pipeline.cluster.slurm import check_can_submit, node_script, submitting_environment
from pairmill.pipeline.errors import InputError


def check_can_queue(settings: Settings) -> None:
    """Call on the main thread: importing dask-jobqueue takes over Ctrl-C, which this undoes."""
    check_can_submit(settings)
    handler = signal.getsignal(signal.SIGINT)
    try:
        import dask_jobqueue  # noqa: F401
    except ImportError as error:
        raise InputError("queueing workers needs dask-jobqueue; install pairmill[slurm]") from error
    if signal.getsignal(signal.SIGINT) is not handler:
        signal.signal(signal.SIGINT, handler)


def start_jobs(settings: Settings, jobs: int | None, folder: Path, security: Any) -> Any:
    """A `SLURMCluster` with `jobs` jobs of one node each."""
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob

    class NodeJob(SLURMJob):
        def job_script(self) -> str:  # dask-jobqueue's own would leave paths unquoted
            return node_script(settings, folder, self.scheduler, self.name)

        async def _submit_job(self, script: str) -> str:
            return await self._call(["sbatch", script], env=submitting_environment(settings))

    if jobs is None:
        nodes = str(settings.directives.get("nodes", "1"))
        if not nodes.isdecimal():
            raise InputError(f"the directive nodes is {nodes}; queueing workers needs one number")
        jobs = int(nodes)
    started = SLURMCluster(
        job_cls=NodeJob,  # type: ignore[arg-type]
        cores=1,  # required, but used only by the script that `NodeJob` replaces
        memory="1GB",
        protocol=f"{settings.protocol}://",
        security=security,
        interface=settings.interface,
        silence_logs=logging.CRITICAL,
        scheduler_options={
            "dashboard": settings.dashboard is not None,
            "dashboard_address": settings.dashboard or f"{LOOPBACK}:0",
        },
    )
    try:
        started.scale(jobs)
        started.sync(started._correct_state)  # or a job that Slurm refuses would only be logged
    except BaseException:
        started.close()
        raise
    return started

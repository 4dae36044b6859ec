"""`census.py CLUSTER WORKERS` runs a GPU job on the stand-ins, and prints what each worker has."""

import json
import os
import sys
from pathlib import Path

import pairmill
from pairmill.pipeline.run import concatenate, run
from tests.cluster.system import PATIENCE, environment
from tests.pipeline import jobs

CORES = sorted(os.sched_getaffinity(0))


def stand_ins(**variables):
    """The environment of a process that has made-up cards."""
    path = os.pathsep.join(
        [str(Path(__file__).with_name("stand_ins")), environment()["PYTHONPATH"]]
    )
    return environment(PYTHONPATH=path, CORES=",".join(map(str, CORES)), **variables)


def describe_worker():
    import cupy

    traced = jobs.calls(Path(os.environ["TRACE"]))
    return cupy.VISIBLE[0], {
        "cores": sorted(os.sched_getaffinity(0)),
        "allocator": str(cupy.allocator),
        "worked": os.getpid() in {process for process, _, _ in traced},
    }


if __name__ == "__main__":
    with pairmill.cluster(sys.argv[1]) as client:
        client.wait_for_workers(int(sys.argv[2]), PATIENCE)
        job = jobs.nearest(before=jobs.record)
        answer = concatenate(run(job, {"client": client, "device": "gpu"}))
        assert jobs.as_lists(answer) == jobs.expected(job)
        print(json.dumps(dict(client.run(describe_worker).values())))

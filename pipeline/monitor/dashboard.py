"""The pairmill page of the Dask dashboard. Clients publish their runs; the scheduler serves it."""

import dataclasses
import weakref
from contextlib import suppress
from typing import Any

from tornado.web import RequestHandler

from pairmill.pipeline.monitor.progress import Status

PAGE = "pairmill"  # also the topic of the scheduler's event log, which is bounded
RUNS_SHOWN = 5

_installed: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


def install(client: Any) -> bool:
    """Add the page to the client's scheduler, if pairmill is installed there."""
    if client not in _installed:
        try:
            client.run_on_scheduler(_add_page)
            _installed[client] = True
        except ImportError:
            _installed[client] = False
    return _installed[client]


def publish(client: Any, run: str, status: Status, state: str) -> None:
    client.log_event(PAGE, {"run": run, "state": state, "status": dataclasses.asdict(status)})


class _Page(RequestHandler):
    def initialize(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    def get(self) -> None:
        from pairmill.pipeline.monitor.pages import render

        latest = {event["run"]: event for _, event in self._scheduler.get_events(PAGE)}
        runs = [(event["state"], Status(**event["status"])) for event in latest.values()]
        workers = [_describe(worker) for worker in self._scheduler.workers.values()]
        workers.sort(key=lambda worker: (len(worker["name"]), worker["name"]))
        self.write(render("dashboard", runs=runs[::-1][:RUNS_SHOWN], workers=workers))


def _describe(worker: Any) -> dict[str, Any]:
    # Dask's heartbeats carry NVML's readings. A MIG instance has no load to read.
    total = worker.metrics.get("gpu-memory-total")
    return {
        "name": str(worker.name),
        "host": worker.host,
        "tasks": len(worker.processing),
        "cpu": worker.metrics.get("cpu", 0),
        "memory": worker.metrics.get("memory", 0),
        "card": worker.metrics.get("gpu_name") or ("a GPU" if total else None),
        "load": worker.metrics.get("gpu_utilization"),
        "used": worker.metrics.get("gpu_memory_used"),
        "total": total,
    }


def _add_page(dask_scheduler: Any) -> None:
    server = dask_scheduler.http_application
    if PAGE in server.settings:
        return
    server.settings[PAGE] = True
    server.add_handlers(".*", [(f"/{PAGE}", _Page, {"scheduler": dask_scheduler})])
    # Dask has no hook for its menu. All its pages share this list; failing that, ours has no link.
    with suppress(AttributeError, LookupError):
        status_page = server.applications[0]._applications["/status"].application
        status_page.handlers[0]._func.args[1]["pages"].insert(1, PAGE)

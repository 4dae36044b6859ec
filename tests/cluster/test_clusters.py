"""The clusters that pairmill starts: who can reach them, and what their dashboard shows."""

import asyncio
import logging
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster, Security, Status
from distributed.comm import connect

import pairmill
from pairmill.pipeline.cluster import connection, tls
from pairmill.pipeline.cluster.settings import Settings
from pairmill.pipeline.execute import remote
from pairmill.pipeline.run import concatenate, run
from tests.cluster.system import PATIENCE, environment, fetch, listening, need_programs, until
from tests.pipeline.jobs import as_lists, expected, nearest


@pytest.fixture(scope="module")
def staging(tmp_path_factory):
    return tmp_path_factory.mktemp("staging")


@pytest.fixture(scope="module")
def started(tmp_path_factory, staging):
    settings = tmp_path_factory.mktemp("settings") / "cluster.yaml"
    settings.write_text(f"extends: local-cpu\nstaging: {staging}\nmemory: 5MB\ndashboard: 0\n")
    with connection.connect(str(settings), 2, as_default=False) as client:
        yield client
    assert not list(staging.rglob("*.pem"))


def test_its_settings_reach_the_job(started, staging):
    job = nearest()
    executor = remote.OnCluster(job, started, "auto", None)
    assert (executor.workspace.device, executor.workspace.memory) == ("cpu", 5_000_000)
    assert as_lists(concatenate(run(job, {"client": started}))) == expected(job)
    assert job.rows.paths[0].is_relative_to(staging)
    del job, executor
    until(lambda: not list(staging.rglob("*.npy")))
    with pytest.raises(pairmill.InputError, match="this cluster has CPU workers"):
        list(run(nearest(), {"client": started, "device": "gpu"}))


def test_everything_listens_on_loopback(started):
    workers = [psutil.Process(pid) for pid in started.run(lambda: psutil.Process().pid).values()]
    addresses = listening([psutil.Process(), *workers])
    assert len(addresses) >= 6
    assert {address.ip for address in addresses} == {"127.0.0.1"}


def test_only_the_owner_can_read_the_keys(started, staging):
    (key,) = staging.rglob("key.pem")
    assert [path.stat().st_mode & 0o777 for path in (key, key.parent)] == [0o600, 0o700]


def test_a_client_without_the_keys_is_refused(started, staging, tmp_path):
    async def identity(address, security):
        comm = await connect(address, timeout=2, **security.get_connection_args("client"))
        try:
            await comm.write({"op": "identity"})
            return (await comm.read())["type"]
        finally:
            comm.abort()

    (key,) = staging.rglob("key.pem")
    tls.write_keys(tmp_path)
    stranger = tls.security(tmp_path)
    stranger.tls_ca_file = str(key.with_name(tls.CERTIFICATE))  # it trusts; it is not trusted
    servers = {"Scheduler": started.scheduler.address, "Worker": min(started.nthreads())}
    for kind, address in servers.items():
        assert asyncio.run(identity(address, tls.security(key.parent))) == kind
        for attempt in [(address, stranger), (address.replace("tls:", "tcp:"), Security())]:
            with pytest.raises(OSError):  # noqa: PT011
                asyncio.run(identity(*attempt))


def test_the_log_says_how_to_reach_the_dashboard(started, caplog):
    caplog.set_level(logging.INFO, "pairmill")
    connection._announce_dashboard(started, "127.0.0.1:0")
    port = started.dashboard_link.split(":")[2].partition("/")[0]
    assert f"ssh -L {port}:127.0.0.1:{port} " in caplog.text


def browse(url, folder, *options):
    """The page as headless Chromium has rendered it."""
    need_programs("chromium")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]
    flags += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--disable-background-networking", f"--user-data-dir={folder / 'profile'}"]
    command = ["chromium", *flags, "--dump-dom", *options, url]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout


def test_the_dashboard_shows_the_run_and_each_card(started, tmp_path):
    def with_a_card(dask_worker):
        """Dask's own monitor, with an NVML that makes its readings up."""
        from distributed.diagnostics import nvml
        from distributed.system_monitor import SystemMonitor

        nvml.device_get_count = lambda: 1
        nvml.one_time = lambda: {"name": "<b>Card</b>", "memory-total": 16 * 2**30}
        nvml.real_time = lambda: {"utilization": 87, "memory-used": 3 * 2**30}
        SystemMonitor.__init__(dask_worker.monitor)

    def hold_one_tile(tile):
        import time

        while tile.rows.start == 20 and not (tmp_path / "go").exists():
            time.sleep(0.05)

    started.run(with_a_card)
    job = nearest(shape=(10, 30), before=hold_one_tile)
    thread = threading.Thread(target=lambda: list(run(job, {"client": started})))
    thread.start()
    home = started.dashboard_link.removesuffix("status")
    try:
        until(lambda: "75.0%" in (page := fetch(home + "pairmill")) and page.count("Card") == 2)
        page = browse(home + "pairmill", tmp_path)
    finally:
        (tmp_path / "go").touch()
        thread.join()
    text = re.sub(r"\s+", " ", re.sub("<[^>]*>", " ", page))
    assert re.search(r"75.0% of 1.2 k pairs Rate [\d.]+ (k )?pairs/s .* Time left 0:00:\d\d", text)
    assert text.count("&lt;b&gt;Card&lt;/b&gt; 87% 3.0 of 16 GiB") == 2
    until(lambda: "100.0%" in fetch(home + "pairmill"))
    assert 'href="pairmill"' in fetch(home + "status")


@pytest.mark.parametrize(
    ("line", "message"),
    [("protocol: tcp", "can run any code as you"), ("dashboard: 0.0.0.0:80", "has no password")],
)
def test_an_exposed_setting_draws_a_warning(command, tmp_path, line, message):
    (tmp_path / "open.yaml").write_text(f"extends: slurm\n{line}\n")
    done = command("submit", "--dry-run", "--cluster", tmp_path / "open.yaml", "--", "doctor")
    assert message in done.stderr
    assert ("--tls-key" in done.stdout) == ("tcp" not in line)


def test_a_script_needs_no_main_guard_and_may_choose_tcp(tmp_path):
    (tmp_path / "open.yaml").write_text("extends: local-cpu\nprotocol: tcp\ndashboard: null\n")
    (tmp_path / "script.py").write_text(
        "import os, pairmill\n"
        "print('top')\n"
        "with pairmill.cluster('open.yaml', workers=1) as client:\n"
        "    pids = pairmill.map_tiles(lambda a: a * os.getpid(), [1])\n"
        "    print(client.scheduler.address[:3], pids[0] != os.getpid())\n"
    )
    options = {"cwd": tmp_path, "env": environment(), "timeout": PATIENCE}
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, **options)
    assert done.stdout == "top\ntcp True\n", done.stderr
    assert "InputWarning: protocol tcp has no authentication" in done.stderr


@pytest.fixture
def impatient():
    """A client of a cluster without workers, which gives up on them after a second."""
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, processes=False, **options) as cluster,
        Client(cluster, set_as_default=False, timeout=2) as client,
    ):
        connection._settings[client] = Settings(wait=1)
        yield client


def test_no_workers_ever_arrive(impatient):
    with pytest.raises(pairmill.RunError, match=r"no worker joined the scheduler at .* in 1 s"):
        list(run(nearest(), {"client": impatient}))


def many_tiles_begun(client):
    client.cluster.scale(1)
    client.wait_for_workers(1)
    results = run(nearest(4000, 1, (1, 1)), {"client": client})
    next(results)
    return results


def test_all_workers_leave_for_good(impatient):
    results = many_tiles_begun(impatient)
    impatient.cluster.scale(0)
    with pytest.raises(pairmill.RunError, match=r"every worker has gone .* none came in 1 s"):
        list(results)


def test_the_scheduler_goes_away(impatient):
    results = many_tiles_begun(impatient)
    impatient.cluster.close()
    with pytest.raises(pairmill.RunError, match="lost the connection to the scheduler"):
        list(results)


def test_doctor_checks_every_worker(started, monkeypatch):
    from pairmill.workflows.cli.doctor import _examine_workers

    def states():
        return [{f.subject: f.state for f in found} for _, found in _examine_workers(started)]

    assert states() == [{"pairmill": "ok", "check kernel": "ok", "staging": "ok"}] * 2
    monkeypatch.setattr(Path, "read_text", lambda path: "what no worker sees in that file")
    assert [state["staging"] for state in states()] == ["problem"] * 2


def test_a_worker_is_restarted_after_a_sticky_error_and_retired_without_its_card(
    started, tmp_path, monkeypatch, caplog
):
    """The cards are make-believe. The last to use `started`: it costs that a worker."""
    from distributed import WorkerPlugin

    from pairmill.pipeline.execute.devices import Card
    from pairmill.pipeline.job import Workspace

    class MakeBelieve(WorkerPlugin):
        def setup(self, worker):
            from pairmill.pipeline.execute import tasks
            from pairmill.pipeline.execute import worker as module

            problem = "it fell off the bus" if (tmp_path / "failed").exists() else None
            module.probe_card = lambda: Card("A card", 2**30, problem)
            tasks._context_is_sound = lambda: False

    def fail_once(tile):
        import time

        with suppress(FileExistsError):
            (tmp_path / "failed").touch(exist_ok=False)  # atomic: both workers get here at once
            raise RuntimeError("an illegal memory access")
        time.sleep(0 if (tmp_path / "go").exists() else 0.3)

    def watch(record):
        if "it fell off the bus" in record.getMessage():
            (tmp_path / "go").touch()
        return True

    caplog.handler.addFilter(watch)
    started.register_plugin(MakeBelieve())
    monkeypatch.setattr(remote, "choose_workspace", lambda *_: Workspace("gpu", 2**30))
    job = nearest(300, 1, (1, 1), before=fail_once)
    assert as_lists(concatenate(run(job, {"client": started}))) == expected(job)
    caplog.handler.removeFilter(watch)
    assert re.search(r"lost worker \d \(nearest failed on .*illegal memory access", caplog.text)
    assert "its card does not work: it fell off the bus" in caplog.text
    until(lambda: len(started.nthreads()) == 1)


def test_a_cluster_closes_while_a_nanny_waits_for_its_worker_to_start():
    with pairmill.cluster("local-cpu", workers=1) as client:
        (nanny,) = client.cluster.workers.values()
        worker = psutil.Process(nanny.pid)
        # The state in which Dask leaves a nanny whose last worker died while starting.
        nanny.process.status = Status.starting
        nanny.process.running.clear()
    assert not worker.is_running()

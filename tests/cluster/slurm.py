"""A real Slurm of two nodes, in a network namespace of its own."""

import os
import re
import socket
import stat
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.cluster.system import environment, is_alive, until

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=60
KillWait=60
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=64000 Gres=gpu:2
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port=7001
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port=7002
PartitionName=normal Nodes=ALL Default=YES PriorityTier=1 GraceTime=90
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


class Slurm:
    def __init__(self, home):
        self.home, self._daemons = home, []
        self.variables = {"SLURM_CONF": home / "slurm.conf"}

    def start(self):
        home, host = self.home, socket.gethostname().partition(".")[0]
        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home, host=host))
        for card in range(2):  # Slurm wants a device file for each GPU, and any will do
            os.mknod(home / f"gpu{card}", stat.S_IFCHR | 0o600, os.makedev(1, 3))
        (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-1]\n")
        (home / "munge.key").write_bytes(os.urandom(128))
        (home / "munge.key").chmod(0o600)
        # Slurm resolves no name at all while 127.0.0.1 is the only address.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec cat"
        self._namespace = subprocess.Popen(
            ["unshare", "-n", "sh", "-c", network], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._daemons.append(self._namespace)
        assert self._namespace.stdout.readline() == b"up\n"
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        self._daemon("munged", "-Ff", *(f"--{k}={home}/munge.{v}" for k, v in files.items()))
        until((home / "munge.socket").exists, self.logs)
        self._daemon("slurmctld", "-D")
        for node in ("node1", "node2"):
            self._daemon("slurmd", "-D", "-N", node)
        until(lambda: self._check_daemons() or self.is_idle(), self.logs)

    def stop(self):
        leftovers = self.processes() if self._daemons else []
        for daemon in reversed(self._daemons):
            daemon.kill()
            daemon.communicate()
        for process in leftovers:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def run(self, *command, check=True, variables=(), **options):
        done = subprocess.run(
            self._inside(command),
            env=environment(**self.variables | dict(variables)),
            capture_output=True,
            text=True,
            **options,
        )
        assert not (check and done.returncode), done.stderr
        return done

    def pairmill(self, *arguments, **options):
        return self.run(sys.executable, "-m", "pairmill", *arguments, **options)

    def job(self, number):
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", number).stdout))

    def is_idle(self):
        nodes = self.run("sinfo", "-h", "-N", "-p", "normal", "-o", "%t", check=False).stdout
        return nodes.split() == ["idle", "idle"] and not self.run("squeue", "-h").stdout

    def processes(self):
        """Whatever the daemons and their jobs have started, found by its namespace."""
        ours, daemons = _network_of(self._namespace.pid), {daemon.pid for daemon in self._daemons}
        assert ours not in (None, _network_of(os.getpid()))
        inside = (process for process in psutil.process_iter() if _network_of(process.pid) == ours)
        return [p for p in inside if p.pid not in daemons and is_alive(p) and not _is_helper(p)]

    def logs(self):
        return (self.home / "daemons.log").read_text()

    def _check_daemons(self):
        assert all(daemon.poll() is None for daemon in self._daemons), self.logs()

    def _inside(self, command):
        return ["nsenter", f"--net=/proc/{self._namespace.pid}/ns/net", *map(str, command)]

    def _daemon(self, *command):
        with (self.home / "daemons.log").open("a") as log:
            options = {"env": environment(**self.variables), "stdout": log, "stderr": log}
            self._daemons.append(subprocess.Popen(self._inside(command), **options))


def _network_of(pid):
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/net")  # noqa: PTH115
    return None


def _is_helper(process):
    """slurmctld's own child, which ends with it."""
    with suppress(psutil.NoSuchProcess):
        return process.name() == "slurmscriptd"
    return True

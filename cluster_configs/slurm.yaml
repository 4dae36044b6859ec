# A Slurm allocation with one dask-cuda worker for each of its GPUs.
#
# `pairmill submit` runs scheduler, workers and job inside one batch job. `--cluster slurm` and
# `pairmill.cluster("slurm")` keep the scheduler where you are, and queue one job for each node.
#
# To change a setting, copy this file, or only the next line and the keys that differ, and pass
# it as --cluster FILE.yaml. What you leave out keeps the value that it has here.
extends: slurm

# Options of sbatch, by their long names. Yours are added to these: `true` gives a bare flag, and
# `null` drops an option. One such as gres or mem-per-cpu takes the place of its rival here.
directives:
  job-name: pairmill
  nodes: 1
  gpus-per-node: 1
  ntasks-per-node: 1 # that task starts all the node's workers
  cpus-per-task: 4
  mem: 32G
  time: 4:00:00
  output: pairmill-%j.log
  open-mode: append # a requeued job goes on with the same log
  requeue: true
  signal: B:USR1@120 # two minutes before the time limit, stop and requeue

# Lines of shell to run first, such as "module load cuda".
setup: []

# How many times a job may requeue itself.
requeues: 20

# gpu, or cpu for one CPU worker on each node. With cpu, set gpus-per-node to null too.
device: gpu

# Each worker's budget on its device for scratch and cached inputs, such as 8GB.
# null: the default of --memory, which also overrides this.
memory: null

# The host memory at which a worker is restarted. Inputs that it has mapped count. null: no limit.
host_memory: null

# tls makes fresh keys that only you can read. With tcp or ucx, anyone who can reach the ports
# can run code as you.
protocol: tls

# The network interface for scheduler and workers, such as ib0. null: that of the default route,
# or loopback in a batch job of one node.
interface: null

# Where keys and a copy of the inputs are kept during a run. Every node must see this folder.
staging: .

# Where the dashboard listens. A free port is taken if this one is busy. null: no dashboard.
dashboard: 127.0.0.1:8787

# A run fails after this many seconds without any worker. Queued workers' time in the queue counts.
wait: 600

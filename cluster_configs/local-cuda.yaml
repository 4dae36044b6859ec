# One worker process for each GPU of this machine: a dask-cuda LocalCUDACluster.
#
# To change a setting, copy this file, or only the next line and the keys that differ, and pass
# it as --cluster FILE.yaml. What you leave out keeps the value that it has here.
extends: local-cuda

# The cards to use, by number or UUID, such as [0, 2]. null: all that are visible.
# Numbers count the visible cards: under CUDA_VISIBLE_DEVICES=2,3, [0] is the machine's card 2.
devices: null

# How many of those cards get a worker. null: all. --workers overrides it.
workers: null

# Each worker's budget on its card for scratch and cached inputs, such as 8GB.
# null: the default of --memory, which also overrides this.
memory: null

# The host memory at which a worker is restarted. Inputs that it has mapped count. null: no limit.
host_memory: null

# tls makes fresh keys that only you can read. With tcp or ucx, anyone who can reach the ports
# can run code as you.
protocol: tls

# The network interface for scheduler and workers. null: loopback.
interface: null

# Where keys and a copy of the inputs are kept during a run. null: TMPDIR, or /tmp.
staging: null

# Where the dashboard listens. A free port is taken if this one is busy. null: no dashboard.
dashboard: 127.0.0.1:8787

# A run fails after this many seconds without any worker.
wait: 60

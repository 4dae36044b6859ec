# Worker processes that share this machine's cores: a Dask LocalCluster.
#
# To change a setting, copy this file, or only the next line and the keys that differ, and pass
# it as --cluster FILE.yaml. What you leave out keeps the value that it has here.
extends: local-cpu

# How many processes to start. null: four, or one a core if that is fewer. --workers overrides it.
workers: null

# Each worker's budget for scratch and cached inputs. null: --memory's default.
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

"""Starting or joining a cluster: its settings, its keys, local workers and Slurm."""

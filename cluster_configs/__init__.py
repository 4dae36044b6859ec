"""Cluster presets and the sbatch template, installed with the package."""

"""The engine: plan, stage, run, merge. It knows no domain.

A `job.Job` cuts its rows × columns into tiles of about equal cost. `run.run` sends a bounded
window of them to an executor, which is a thread of this process or a Dask cluster, merges the
tiles that share rows, and yields the outcome in row order. Merging always goes from the first
column to the last, so the answer does not depend on which tile finished first.

Inputs are never scattered, because Dask cancels every task that needs scattered data when its
holder dies. They are staged as files (`dataset`), which any worker can map at any time.
"""

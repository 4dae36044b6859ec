"""A progress bar on stderr, with rate and time left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pairmill.pipeline.job import Job

SILENT_SECONDS = 2  # short jobs show nothing


@contextmanager
def progress(job: Job, total: float, quiet: bool) -> Iterator[Callable[[float], object]]:
    """Yields the function to call with each finished tile's cost."""
    from tqdm import tqdm

    with tqdm(
        desc=job.name,
        total=total,
        unit=f" {job.unit}",
        unit_scale=True,
        delay=SILENT_SECONDS,
        disable=quiet or None,
    ) as bar:
        yield bar.update

"""Computing in the caller's own thread, for calls too short to repay the engine."""

from pairmill.pipeline.execute.devices import probe_card, workspace_here
from pairmill.pipeline.job import Rates, Workspace
from pairmill.pipeline.options import RunOptions, check_options, memory_in_bytes


def local_workspace(options: RunOptions, rates: Rates) -> Workspace:
    """The device and budget that the engine would choose for a run in this process."""
    check_options(options)
    memory = memory_in_bytes(options.get("memory"))
    return workspace_here(options.get("device", "auto"), rates, memory)


def needs_engine(options: RunOptions) -> bool:
    """Whether the options ask for something that this thread alone cannot give."""
    if options.get("client") is not None or options.get("run_dir") is not None:
        return True
    # An active client may have the card that this process lacks.
    return options.get("device") == "gpu" and probe_card().problem is not None


def stays_on_card(options: RunOptions) -> bool:
    """Whether an array that is already on a card is worked on there, or copied to the host."""
    check_options(options)
    return options.get("device") != "cpu" and not needs_engine(options)

"""The `pairmill` command: its frame, the options that jobs share, and commands of no domain."""


def main() -> None:
    # Not at the top: the frame imports every domain's command, and those import this package.
    from pairmill.workflows.cli import frame

    frame.main()

"""`python -m pairmill.pipeline.keys FOLDER`, which batch scripts call. Some are in a queue."""

import sys
from pathlib import Path

from pairmill.pipeline.cluster.tls import write_keys

if __name__ == "__main__":
    write_keys(Path(sys.argv[1]))

"""Reruns every benchmark that this machine can, and rewrites docs/performance.md.

Figures for a device that is absent, or a suite that is not named, are kept as they were.
"""

import argparse
import json
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import publish, publish_solve
from benchmarks.suite import run_suite
from pairmill.pipeline.execute.devices import count_cards


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(publish.SUITES))
    parser.add_argument("--device", choices=["gpu", "cpu"], help="by default, both")
    parser.add_argument("--redraw", action="store_true", help="only rewrite the page and the chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(publish.SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    devices = [arguments.device] if arguments.device else ["gpu"] * bool(count_cards()) + ["cpu"]

    results = json.loads(publish.RESULTS.read_text()) if publish.RESULTS.exists() else {}
    failed = False
    for suite in [] if arguments.redraw else arguments.suites or publish.SUITES:
        for device in devices:
            # A process for each, so that none inherits another's memory or warm caches.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                try:
                    task = pool.submit(run_suite, suite, device)
                    results.setdefault(suite, {})[device] = task.result()
                except Exception:
                    traceback.print_exc()
                    failed = True
            publish.RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
    publish.write_page(results)
    publish.draw_chart(results)
    publish.draw_sensitivity(results)
    publish_solve.redraw()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

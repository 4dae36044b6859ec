"""The HTML templates. Whatever is put into one is escaped."""

import functools
from pathlib import Path
from typing import Any

import jinja2

from pairmill.pipeline.monitor.progress import amount, clock


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"amount": amount, "clock": clock}
    return environment


def render(page: str, **values: Any) -> str:
    return _environment().get_template(f"{page}.html.jinja").render(values)

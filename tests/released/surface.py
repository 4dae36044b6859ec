"""Every public name, argument and flag, a line each: python -m tests.released.surface"""

import dataclasses
import inspect
from importlib import import_module

import click
import yaml

from pairmill.pipeline.cluster.settings import CONFIGS, PRESETS
from pairmill.pipeline.options import RunOptions
from pairmill.workflows.cli.frame import cli

MODULES = ("", ".edits", ".extrema", ".protein", ".sparse", ".trips")


def arguments(name, function):
    """A positional argument's place is promised, and so is every default."""
    for place, (word, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind is parameter.VAR_KEYWORD and word == "options":
            yield from (f"{name}({option}=)" for option in RunOptions.__annotations__)
        elif word != "self":
            position = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({position}{word}{default})"


def members(name, kind):
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{f.name}" for f in dataclasses.fields(kind) if f.name[0] != "_")
    elif "__init__" in vars(kind):
        yield from arguments(name, kind.__init__)
    for word, member in vars(kind).items():
        if not word.startswith("_"):
            yield f"{name}.{word}"
            if inspect.isfunction(member):
                yield from arguments(f"{name}.{word}", member)


def python_names():
    for module in (import_module(f"pairmill{suffix}") for suffix in MODULES):
        for word in module.__all__:
            name, value = f"{module.__name__}.{word}", getattr(module, word)
            yield name
            if inspect.isclass(value):
                yield from members(name, value)
            elif callable(value):
                yield from arguments(name, value)


def flags():
    for name, command in cli.commands.items():
        yield f"pairmill {name}"
        positional = [it for it in command.params if isinstance(it, click.Argument)]
        yield from (f"pairmill {name} argument {place}" for place in range(len(positional)))
        for option in (it for it in command.params if isinstance(it, click.Option)):
            for flag in option.opts + option.secondary_opts:
                yield f"pairmill {name} {flag}"
                choices = getattr(option.type, "choices", ())
                yield from (f"pairmill {name} {flag} {choice}" for choice in choices)
            if isinstance(option.default, str | int | float) and not option.is_flag:
                yield f"pairmill {name} {option.opts[-1]} is {option.default} by default"


def settings():
    for preset in PRESETS:
        keys = yaml.safe_load((CONFIGS / f"{preset}.yaml").read_text())
        yield from (f"{preset}.yaml {key}" for key in keys)


def surface():
    return sorted({*python_names(), *flags(), *settings()})


if __name__ == "__main__":
    print(*surface(), sep="\n")

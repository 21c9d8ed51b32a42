"""The library's refusals name Python's keywords; on the command line those are options."""

import re

import click

from dvalid.text import printable


def explained(error: Exception, command: click.Command) -> str:
    """Return an error's message, with the options that its keywords stand for."""
    options = {own.name: own.opts[0] for own in command.params if isinstance(own, click.Option)}
    options["checkpoint"] = "--out"
    named = dict.fromkeys(re.findall(r"\b(\w+)=", str(error)))
    hints = ", ".join(f"{name}= is {options[name]}" for name in named if name in options)
    return printable(str(error)) + (f" Here, {hints}." if hints else "")

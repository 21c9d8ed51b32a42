"""The `dvalid` command. A command imports the library only when it runs, so help is instant."""

from pathlib import Path
from typing import Any

import click

import dvalid as dv


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except dv.DvalidError as error:
            click.echo(f"dvalid: {error}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands)
@click.version_option(dv.__version__, prog_name="dvalid")
def main() -> None:
    """Tell how good a model really is, on data of any size."""


@main.command()
@click.option(
    "--store",
    type=click.Path(path_type=Path),
    help="Keep the zarr store at this new path. By default it is temporary.",
)
def demo(store: Path | None) -> None:
    """Validate three models on handwritten digits, from a zarr store."""
    from dvalid.cli.demo import run_demo

    run_demo(store)

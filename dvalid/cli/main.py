"""The `dvalid` command. A command imports the library only when it runs, so help is instant."""

import atexit
import gc
from pathlib import Path
from typing import Any

import click

import dvalid as dv
from dvalid.cli import options
from dvalid.cli.refusals import explained


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except dv.DvalidError as error:
            command = self.commands[str(ctx.invoked_subcommand)]
            click.echo(f"dvalid: {explained(error, command)}", err=True)
            ctx.exit(2)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"max_content_width": 100})
@click.version_option(dv.__version__, prog_name="dvalid")
def main() -> None:
    """Tell how good a model really is, on data of any size.

    \b
    Examples:
      dvalid cv flights.csv --target late --model logistic --model forest
      dvalid oob flights.csv --target late --trees 200 --out runs/forest
    """
    atexit.register(gc.freeze)  # Or Python spends half a second collecting the libraries' objects.


@main.command()
@click.option(
    "--store",
    type=click.Path(path_type=Path),
    help="Keep the zarr store at this new path. By default it is temporary.",
)
def demo(store: Path | None) -> None:
    """Validate three models on handwritten digits, from a zarr store.

    \b
    Example:
      dvalid demo --store digits.zarr
    """
    from dvalid.cli.demo import run_demo

    run_demo(store)


@main.command()
@click.argument("source", nargs=-1, required=True)
@click.argument("store")
@options.table
@click.option("--overwrite", is_flag=True, help="Replace a store that is there.")
@options.as_json
def ingest(source: tuple[str, ...], store: str, as_json: bool, **table: Any) -> None:
    """Turn CSV, TSV, Parquet or xlsx files into a zarr store.

    \b
    Examples:
      dvalid ingest flights.csv flights.zarr --target late --groups month --groups day
      dvalid ingest parts/*.parquet s3://lab/spectra.zarr --target fat
    """
    from dvalid.cli.loading import ingested
    from dvalid.cli.output import print_json

    report = ingested(source, store, table).report
    print_json(report.to_dict()) if as_json else click.echo(report)


@main.command()
@options.models(required=True)
@options.folds
@click.option("--train-score", is_flag=True, help="Also score the training rows.")
@click.option("--predictions", is_flag=True, help="Keep held-out predictions, for the report.")
@options.run
@options.data
def cv(**arguments: Any) -> None:
    """Cross-validate and rank models on a table file or a zarr store.

    \b
    Examples:
      dvalid cv flights.csv --target late --groups day --model logistic --model forest
      dvalid cv spectra.zarr --model pls --grid n_components=1..20 --cv loo
      dvalid cv meats.csv --target fat --model pls --grid n_components=1..20 --inner-cv 10
      dvalid cv s3://lab/big.zarr --model my_models:net --scheduler tls://host:8786 --out runs/net
    """
    from dvalid.cli.studies import cross_validate, run_study

    run_study(cross_validate, arguments)


@main.command()
@click.option("--trees", type=int, metavar="N", help="How many to grow.  [default: 100]")
@click.option("--mode", type=click.Choice(["cumulative", "individual", "ensemble"]))
@click.option(
    "--in-bag",
    type=click.Choice(["fill", "skip"]),
    default="fill",
    show_default=True,
    help="For a row that is out of bag for no tree: predict the mean, or leave it out.",
)
@options.models(default=["forest"], show_default=True)
@options.run
@options.data
def oob(**arguments: Any) -> None:
    """Grow a forest, and give its out-of-bag error.

    \b
    Examples:
      dvalid oob flights.csv --target late --trees 200 --out runs/forest
      dvalid oob sales.parquet --target price --grid min_samples_leaf=20 --metric rmse
    """
    from dvalid.cli.studies import out_of_bag, run_study

    run_study(out_of_bag, arguments)


@main.command()
@click.option(
    "--n-permutations", "--permutations", type=int, default=100, metavar="N", show_default=True
)
@options.models(required=True)
@options.folds
@options.run
@options.data
def yrand(**arguments: Any) -> None:
    """Check a model against chance, by permuting the target.

    A grid is tuned again for each permutation, by --inner-cv or else by 5 folds.

    \b
    Example:
      dvalid yrand meats.csv --target fat --model pls --grid n_components=1..20
    """
    from dvalid.cli.studies import randomize, run_study

    run_study(randomize, arguments)


@main.command()
@click.argument("result")
@click.argument("page", required=False)
@click.option("--out", "-o", metavar="PAGE", help="The same as PAGE.")
@options.as_json
def report(result: str, page: str | None, out: str | None, as_json: bool) -> None:
    """Print a saved result, finished or not, and write its HTML page.

    RESULT is the folder of --out or of checkpoint=. The page is its report.html by default.

    \b
    Examples:
      dvalid report runs/forest
      dvalid report s3://lab/runs/ridge ridge.html
    """
    from dvalid.cli.output import page_in, print_result, write_report
    from dvalid.data.stores import shown
    from dvalid.engine.checkpoint.folder import Folder
    from dvalid.errors import InputError

    saved = dv.open_result(result)
    if not (page or out or Folder.at(result).is_marked()):
        raise InputError(f"{shown(result)} is no checkpoint's folder. Name the page to write.")
    write_report(saved, page or out or page_in(result))
    print_result(saved, as_json)


@main.command()
@click.argument("store", required=False)
@options.cluster
@options.as_json
def doctor(store: str | None, as_json: bool, **cluster: Any) -> None:
    """Check that a cluster's packages match, and that it sees a store.

    The exit status is 2 if anything must be mended.

    \b
    Example:
      dvalid doctor s3://lab/spectra.zarr --scheduler tls://host:8786
    """
    from dvalid.cli.connection import connected
    from dvalid.cli.output import print_findings

    with connected(**cluster) as client:
        print_findings(dv.doctor(client=client, data=store), as_json)

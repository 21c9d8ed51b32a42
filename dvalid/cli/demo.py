"""The main job from end to end, on the digits that scikit-learn ships."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

import dvalid as dv
from dvalid.cli.output import print_table


def run_demo(store: Path | None) -> None:
    """Write a store, cross-validate two models, grow a forest, and print what comes out."""
    with TemporaryDirectory() as folder:
        digits = dv.Dataset(*load_digits(return_X_y=True))
        data = digits.to_zarr(store or Path(folder, "digits.zarr"), chunk_rows=256)
        click.echo(
            f"Handwritten digits (E. Alpaydin and C. Kaynak, UCI): {data.n_rows:,} rows and "
            f"{data.n_features} features, in a zarr store with 256 rows to a chunk."
        )
        models = {"lda": LinearDiscriminantAnalysis(), "knn": KNeighborsClassifier()}
        scores = dv.summary(dv.sweep(models, data, cv=10, metrics=["error", "kappa"])).rounded()
        _show(
            "10-fold cross-validation, with 95% intervals",
            scores.set_index("model").drop(columns="rank"),
        )
        cube = dv.oob_error(dv.ForestClassifier(200), data, metrics="error")
    curves = cube.sel(metric="error", tree=[0, 9, 49, 99, 199]).to_pandas().T
    _show("Out-of-bag error of a forest, by tree", curves.rename_axis(columns=None))
    _show("Over all 200 trees (a row that a tree drew gets the commonest class)", dv.summary(cube))


def _show(title: str, table: pd.DataFrame) -> None:
    click.echo(f"\n{title}")
    print_table(table)

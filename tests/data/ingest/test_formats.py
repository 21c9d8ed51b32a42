"""Parquet, xlsx, and several files as one."""

import datetime
import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from zarr.storage import MemoryStore

import dvalid as dv
from dvalid.data.ingest import is_table


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_parquet_keeps_its_types(read, small_batches):
    rng, n = np.random.default_rng(0), 200
    table = pd.DataFrame(
        {
            "single": rng.random(n, np.float32),
            "double": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n) * 1e30),
            "small": rng.integers(-5, 5, n, np.int8),
            "large": rng.choice([2**62 + 1, 3], n),
            "flag": rng.random(n) < 0.5,
            "grade": pd.Categorical(rng.choice(["low", "NA", None], n), ["low", "NA"], True),
            "when": pd.date_range("2024-03-30", periods=n, freq="h", tz="Europe/Oslo", unit="us"),
            "y": rng.choice(["a", "b"], n),
        },
        pd.Index(rng.random(n), name="saved"),
    )
    data = read(table.to_parquet(row_group_size=70), "a.parquet")
    X, y = data.load()
    pd.testing.assert_frame_equal(
        X, table.drop(columns="y").reset_index(drop=True), check_exact=True
    )
    assert y.tolist() == table["y"].tolist()
    assert data.report.left_out == {"saved": "a saved index"}


def test_parquet_types_that_pandas_lacks(read):
    columns = {
        "price": [Decimal("1.234"), None],
        "day": [datetime.date(2024, 1, 2), None],
        "wait": [datetime.timedelta(minutes=1), None],
        "tags": [[1], []],
        "y": [3, None],
    }
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    data = read(buffer.getvalue(), "a.parquet", decimal=",")
    X, y = data.load()
    assert X.iloc[0].tolist() == [1.234, pd.Timestamp(2024, 1, 2), 60]
    assert X.iloc[1].isna().all()
    assert list(map(repr, y)) == ["3", "None"]
    assert list(data.report.left_out) == ["tags"]
    with pytest.raises(dv.DvalidError, match=r"'tags' .* holds list"):
        read(buffer.getvalue(), "a.parquet", features="tags")


def test_xlsx(read, small_batches):
    day = datetime.datetime(2024, 1, 2, 3, 4)
    rows = [[None, day, 0.1 + i, "007", i % 2 == 0, " a "] for i in range(40)]
    head = [["Harvest"], [], [None, "day", 850.5, "code", "ripe", "Y"]]
    data = read(workbook(Notes=[["Read me"]], Data=[*head, *rows[:9], [], *rows[9:]]), "a.xlsx")
    X, y = data.load()
    assert X.columns.tolist() == ["day", "850.5", "code", "ripe"]
    assert X.to_numpy(object).tolist() == [row[1:5] for row in rows]
    assert y.tolist() == ["a"] * 40
    assert data.report.notes[0] == "Only the sheet 'Data' is read."


@pytest.mark.parametrize(
    ("cell", "message"),
    [("#DIV/0!", "Row 3 .* 'x', has '#DIV/0!'"), ("=1+1", "Row 3 .* column A, is a formula")],
)
def test_a_cell_without_a_result_is_not_taken_for_empty(read, cell, message):
    with pytest.raises(dv.DvalidError, match=message):
        read(workbook(Data=[["x", "y"], [1.5, 0], [cell, 1], [2.5, 0]]), "a.xlsx")


def test_a_choice_of_sheets(read):
    content = workbook(A=[["x", "y"], [1, 0]], B=[["x", "y"], [1.234, 1], ["2,5", 0]])
    with pytest.raises(dv.DvalidError, match="sheet='A'"):
        read(content, "a.xlsx")
    with pytest.raises(dv.DvalidError, match=r"sheet='C' .*\['A', 'B'\]"):
        read(content, "a.xlsx", sheet="C")
    assert read(content, "a.xlsx", sheet="b", decimal=",").load()[0]["x"].tolist() == [1.234, 2.5]


def test_files_are_matched_by_name_and_taken_in_natural_order(tmp_path):
    (tmp_path / "part2.csv").write_text("x,t,y\n1,b,2\n")
    (tmp_path / "part10.csv").write_text("Y;T;more;X\n10;a;1;2,5\n")
    pd.DataFrame({"x": [np.nan], "t": ["c"], "y": [11]}).to_parquet(tmp_path / "last [1].parquet")
    source = [tmp_path / "part*.csv", tmp_path / "last [1].parquet"]
    data = dv.ingest(source, MemoryStore(), target="y")
    X, y = data.load()
    expected = pd.DataFrame({"x": [1, 2.5, np.nan], "t": pd.Categorical(["b", "a", "c"])})
    pd.testing.assert_frame_equal(X, expected)
    assert y.tolist() == [2, 10, 11]
    assert data.report.left_out == {"more": "it is not in the first file"}

    (tmp_path / "part11.csv").write_text("x,y\n1,2\n")
    for wrong, message in [
        (source, "The first file has 't', which is not a column of .*part11.csv"),
        ([source[0], tmp_path / "part2.csv"], "named twice"),
        (tmp_path / "*.tsv", "No file is found"),
        (tmp_path, "is a folder"),
        ([], "names no file"),
    ]:
        with pytest.raises(dv.DvalidError, match=message):
            dv.ingest(wrong, MemoryStore(), target="y")


def test_is_table():
    assert all(map(is_table, ["a.CSV", "s3://b/*.tsv.gz", "a.parquet", "a.xlsx"]))
    assert not any(map(is_table, ["a.zarr", "a.zarr.zip", "csv"]))


def test_a_column_in_the_folders_names_is_reported_as_left_out(tmp_path):
    table = pd.DataFrame({"site": ["a", "b"], "x": [0.5, 1.5], "y": [0, 1]})
    table.to_parquet(tmp_path / "parts", partition_cols="site", index=False)
    data = dv.ingest(tmp_path / "parts/*/*.parquet", tmp_path / "store", target="y")
    assert data.report.left_out == {"site": "it is only in the folders' names"}

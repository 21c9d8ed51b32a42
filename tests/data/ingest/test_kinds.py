"""A column is judged by all of its cells, and loses nothing."""

import numpy as np
import pandas as pd
import pytest

import dvalid as dv


def table(cells, name="x"):
    return f"{name},z,y\n" + "".join(f'"{cell}",0.5,{i % 2}\n' for i, cell in enumerate(cells))


@pytest.fixture
def column(read):
    return lambda cells, **options: read(table(cells), features="x", **options).load()[0]["x"]


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["1", "-2"], "int64", [1, -2]),
        (["+1", "-1"], "float64", [1, -1]),
        (["1", ""], "float64", [1, None]),
        (["0.1", "1e-320", "inf", "1e300"], "float64", [0.1, 1e-320, np.inf, 1e300]),
        ([2**63 - 1, -(2**63), 2**53 + 1], "int64", [2**63 - 1, -(2**63), 2**53 + 1]),
        ([10**20 + 1, 10**20 + 2], "category", [str(10**20 + 1), str(10**20 + 2)]),
        (["007", "7", "12"], "category", ["007", "7", "12"]),
        (["TRUE", "false"], "bool", [True, False]),
        (["True", "NA"], "boolean", [True, None]),
        (["None", "Stone", "NA", ""], "category", ["None", "Stone", None, None]),
        (["9E", "1st", "18-25", "4", "May"], "category", ["9E", "1st", "18-25", "4", "May"]),
        (["1.2.10", "1.3.10"], "category", ["1.2.10", "1.3.10"]),
        (["", ""], "float64", [None, None]),
        (["1500-01-02", ""], "datetime64[us]", [pd.Timestamp("1500-01-02"), None]),
        (["2024-01-02 03:04:05.123456789"], "datetime64[ns]", [pd.Timestamp(1704164645123456789)]),
        (
            ["2024-01-02T03:00+01:00", "2024-01-02T03:00Z"],
            "datetime64[us, UTC]",
            [pd.Timestamp("2024-01-02 02:00Z"), pd.Timestamp("2024-01-02 03:00Z")],
        ),
    ],
)
def test_values_and_types(column, cells, dtype, values):
    found = column(cells)
    assert str(found.dtype) == dtype
    assert [None if pd.isna(value) else value for value in found.tolist()] == values


@pytest.mark.parametrize(
    ("first", "last", "values"),
    [
        (["1"] * 150, ["1.6"], [1] * 150 + [1.6]),
        (["7"] * 150, ["007"], ["7"] * 150 + ["007"]),
        (["1.0"] * 60, ["a", "b"] * 60, ["1.0"] * 60 + ["a", "b"] * 60),
        ([""] * 150, ["a"], [None] * 150 + ["a"]),
        ([""] * 150, ["true"], [None] * 150 + [True]),
        ([""] * 150, ["2024-01-02"], [None] * 150 + [pd.Timestamp("2024-01-02")]),
        (
            ["01/02/2024"] * 150,
            ["13/02/2024"],
            [pd.Timestamp("2024-02-01")] * 150 + [pd.Timestamp("2024-02-13")],
        ),
    ],
)
def test_the_last_rows_count_as_much_as_the_first(column, small_batches, first, last, values):
    assert [None if pd.isna(value) else value for value in column(first + last).tolist()] == values


@pytest.mark.parametrize(
    ("cells", "message", "options", "values"),
    [
        (["1", "2", "3+"], r"Row 4 .*categories=\['x'\]", {"categories": "x"}, ["1", "2", "3+"]),
        (["?"] * 5 + ["1", "2"], r"Row 2 .*'\?'", {"missing": "?"}, [1, 2]),
        (["5 kg", "6 kg"], "Row 2 .*'5 kg'", {"categories": "x"}, ["5 kg", "6 kg"]),
        *(
            ([cell, cell], "Row 2 .*not a number", None, None)
            for cell in ("21°C", "5ppm", "2.5‰", "3 mg/100g", "\u20135.5", "1.5D+00", "1,50,000")
        ),
        (["$5.50", "12%"], r"Row 2 .*'\$5.50'", None, None),
        ([2**53 + 1, ""], "Row 2 .*rounded", {"categories": "x"}, [str(2**53 + 1)]),
        (["0.5", 2**53 + 1], "Row 3 .*rounded", None, None),
        (["0.5", "1e999"], "Row 3 .*'1e999'", None, None),
        (["0.5", "1,5"], "Row 3 .*decimal=", None, None),
        (["01/02/2024"], "Row 2 .*date_order=", {"date_order": "dmy"}, [pd.Timestamp(2024, 2, 1)]),
        (["01/02/2024"], "day or the month", {"date_order": "mdy"}, [pd.Timestamp(2024, 1, 2)]),
        (["13/02/2024", "02/13/2024"], "Row 3 .*date_order='dmy'", None, None),
        (["2024-01-02", "2023-02-29"], "Row 3 .*not a possible date", None, None),
        (["2024-01-02", "2024-13-01"], "Row 3 .*not a possible date", None, None),
        (["2024-01-02", "2024-01-03", "5"], "Row 4 .*not a date", None, None),
        (["2024-01-02T00:00Z", "2024-01-02T00:00"], "Row 3 .*time zone", None, None),
        (["a", "A"], "Row 3 .*label_case='keep'", {"label_case": "keep"}, ["a", "A"]),
        (["a", "b", "#REF!"], "Row 4 .*#REF!", {"missing": "#REF!"}, ["a", "b"]),
    ],
)
def test_doubts(column, cells, message, options, values):
    with pytest.raises(dv.DvalidError, match=message):
        column(cells)
    if options:
        assert column(cells, **options).dropna().tolist() == values


@pytest.mark.parametrize(("content", "mark"), [("x;y\n1.234;1\n", "."), ('x,y\n"1,234",1\n', ",")])
def test_a_mark_that_may_be_for_thousands(read, content, mark):
    with pytest.raises(dv.DvalidError, match=r"Row 2 .*'x'.*decimal='\.' or decimal=','"):
        read(content)
    for decimal in ".,":
        assert read(content, decimal=decimal).load()[0]["x"][0] == (
            1.234 if decimal == mark else 1234
        )


@pytest.mark.parametrize("content", ['t,x,y\n"1,2",1.234,1\n', "t\tx\ty\n1,2\t1.234\t1\n"])
def test_a_list_does_not_make_a_fraction_a_thousand(read, content):
    with pytest.raises(dv.DvalidError, match=r"Row 2 .*'x', has '1.234'.*decimal="):
        read(content)
    assert read(content, decimal=".", categories="t").load()[0]["x"][0] == 1.234


def test_the_mark_may_first_show_late_among_semicolons(read, small_batches):
    whole = "x;y\n" + "7;1\n" * 300
    for last in ("1,5", "1.5"):
        assert read(f"{whole}{last};0\n").load()[0]["x"].tolist() == [7] * 300 + [1.5]
    with pytest.raises(dv.DvalidError, match=r"Row 302 .*'1.500'.*decimal="):
        read(f"{whole}1.500;0\n")


@pytest.mark.parametrize("order", [1, -1])
def test_another_files_decimal_comma_puts_a_point_in_doubt(tmp_path, order):
    files = [tmp_path / "comma.tsv", tmp_path / "either.tsv"]
    for file, cell in zip(files, ("2,5", "1.500"), strict=True):
        file.write_text(f"x\ty\n{cell}\t1\n")
    with pytest.raises(dv.DvalidError, match=r"Row 2 of .*either.tsv.*'1.500'.*decimal="):
        dv.ingest(files[::order], tmp_path / "store", target="y")


def test_padded_digits_are_reported_and_can_be_numbers(read, column):
    assert "numbers=['x']" in read(table(["0517", "1200"])).report.notes[0]
    assert column(["0517", "1200"], numbers="x").tolist() == [517, 1200]


@pytest.mark.parametrize("last", ["1.5", "1 000.5"])
def test_a_number_may_mean_missing(column, last):
    assert column(["-999", "-999.0", last], missing=-999).isna().tolist() == [True, True, False]


def test_na_among_codes(read):
    content = "x,y\n0.5,EU\n1.5,NA\n"
    with pytest.raises(dv.DvalidError, match=r"Row 3 .*missing=\['NA'\].*categories=\['y'\]"):
        read(content)
    assert read(content, categories="y").load()[1].tolist() == ["EU", "NA"]
    assert read(content, missing="NA").load()[1].tolist() == ["EU", None]
    assert "categories=['y']" in read(content, target="x").report.notes[0]


@pytest.mark.parametrize(
    ("name", "cells", "is_feature"),
    [
        ("x", [f"S{i}" for i in range(30)], False),
        ("x", [10**19 + i**2 for i in range(30)], False),
        ("x", range(1001, 1031), False),
        ("x", [i * 7 % 30 for i in range(30)], False),
        *(
            (name, [i**2 for i in range(30)], False)
            for name in ("PatientID", "PID", "customerid", "SampleNo", "Sample code number", "...1")
        ),
        *((name, [i**2 for i in range(30)], True) for name in ("paid", "ACID", "loan")),
        ("sample_id", ["a", "b", "c"], False),
        ("x", [""] * 3, False),
        ("cases", [i**2 for i in range(30)], True),
        ("shop_id", [i % 3 for i in range(30)], True),
        ("x", [f"2024-01-{i + 1:02}" for i in range(30)], True),
    ],
)
def test_an_identifier_is_a_feature_only_on_request(read, name, cells, is_feature):
    data = read(table(cells, name))
    assert data.feature_names == [name] * is_feature + ["z"]
    assert list(data.report.left_out) == [name] * (not is_feature)
    assert read(table(cells, name), features=[name]).feature_names == [name]


def test_limits_are_refused_before_the_rest_is_read(read, monkeypatch):
    monkeypatch.setattr("dvalid.data.ingest.survey.MAX_CATEGORIES", 1000)
    monkeypatch.setattr("dvalid.data.ingest.text.BLOCK_SIZE", 2**12)
    rows = "".join(f"a{i // 2},b{i},0.5\n" for i in range(20_000))
    content = f"x,id,y\n{rows}a ragged row\n"
    with pytest.raises(dv.DvalidError, match=r"'x' has more than 1,000 categories.*drop=\['x'\]"):
        read(content)
    with pytest.raises(dv.DvalidError, match="'id' has more than 10,000 classes"):
        read(content, target="id", drop="x")
    with pytest.raises(dv.DvalidError, match="200,001 columns, and the limit is 200,000"):
        read("x," * 200_000 + "y\n")


def test_identifiers_and_groups_have_no_limit(read, monkeypatch, small_batches):
    monkeypatch.setattr("dvalid.data.ingest.survey.MAX_CATEGORIES", 20)
    data = read("g,t,x,y\n" + "".join(f"a{i // 2},b{i},0.5,1\n" for i in range(200)), groups="g")
    assert list(data.report.left_out) == ["t"]
    assert data.source.read(0).groups.tolist() == [f"a{i // 2}" for i in range(200)]

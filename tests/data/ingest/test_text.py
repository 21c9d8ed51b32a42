"""Files as people save them give the clean file's result, or a message that settles the doubt."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dvalid as dv

CLEAN = """day,town,size,count,y
2024-01-15,Zürich,1.25,3,good
2024-02-03,Bad Ems,-22.5,14,bad
2024-03-28,Zürich,,1500,good
2024-04-04,Oslo,1234.5,7,bad
"""
HEADER, *ROWS = CLEAN.splitlines()
EXPECTED = pd.DataFrame(
    {
        "day": np.array(["2024-01-15", "2024-02-03", "2024-03-28", "2024-04-04"], "M8[us]"),
        "town": pd.Categorical(["Zürich", "Bad Ems", "Zürich", "Oslo"]),
        "size": [1.25, -22.5, np.nan, 1234.5],
        "count": [3, 14, 1500, 7],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def lines(*parts):
    return "\n".join(parts) + "\n"


def dated(form):
    return re.sub(r"\d{4}-\d\d-\d\d", lambda day: pd.Timestamp(day[0]).strftime(form), CLEAN)


def indexed(name, first=0):
    return lines(name + HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS, first)))


def zipped(content, names=("table.csv",)):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


def assert_clean(data):
    X, y = data.load()
    pd.testing.assert_frame_equal(X.rename(columns=str.lower), EXPECTED, check_exact=True)
    assert y.tolist() == ["good", "bad", "good", "bad"]


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("1500", "1.500"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234").replace("1500", "1 500"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1500", '"1,500"'),
    "typographic minus": CLEAN.replace("-22", "\u221222"),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and quotes": "\ufeff" + CLEAN.replace("day", '"day"'),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("good\n", "good\r\n"),
    "no last line end": CLEAN.rstrip(),
    "title": lines("Harvest of 2024", "", HEADER, *ROWS),
    "padded title": lines("Harvest,,,,", ",,,,", HEADER, *ROWS),
    "details that name the target": lines("target,y", "rows,4", HEADER, *ROWS),
    "names of groups of columns": lines("when,where,amounts,,verdict", HEADER, *ROWS),
    "sep line": "sep=;\n" + EUROPEAN,
    "empty rows": lines("", HEADER, "", ROWS[0], ",,,,", "  ", " , , , , ", *ROWS[1:], "", ""),
    "stray spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": re.sub(r"[^,\n]+", r' "\g<0>" ', CLEAN),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "upper-case names": lines(HEADER.upper(), *ROWS),
    "separate accents": CLEAN.replace("ü", "u\u0308", 1),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in rows": lines(HEADER, *(f"{row}," for row in ROWS)),
    "trailing delimiter in header": lines(f"{HEADER},", *ROWS),
    "pandas index": indexed(","),
    "pandas index saved again": indexed("Unnamed: 0,"),
    "R row names": indexed("rownames,", 1),
    "R row names without a cell": indexed("", 1).replace("day", '"day"'),
    "NA": CLEAN.replace(",,", ",NA,"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y"),
    "dotted dates with short years": dated("%d.%m.%y"),
    "SAS dates": dated("%d%b%Y"),
    "slashes around month names": dated("%d/%b/%Y"),
    "long dates": dated('"%A, %B %d, %Y"'),
    "tabs and thousands points": (
        EUROPEAN.replace("1234", "1.234").replace("1500", "1.500").replace(";", "\t")
    ),
    "year first": dated("%Y/%m/%d"),
    "month names": dated("%d %b %Y"),
    "twelve-hour clock": dated("%m/%d/%Y %I:%M %p"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(read, form):
    assert_clean(read(FORMS[form]))


@pytest.mark.parametrize("form", ["decimal commas", "padded title", "tabs", "pandas index"])
def test_the_header_is_found_without_a_target(read, form):
    X, y = read(FORMS[form], target=None).load()
    pd.testing.assert_frame_equal(X.drop(columns="y"), EXPECTED)
    assert y is None


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("csv.gz", gzip.compress),
        ("CSV.BZ2", bz2.compress),
        ("tsv.xz", lzma.compress),
        ("zip", zipped),
        ("csv.zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_compressed_text(read, suffix, pack):
    assert_clean(read(pack(CLEAN.encode()), f"table.{suffix}"))


DOUBTS = {
    "units": (
        lines(HEADER, ",,cm,pieces,", *ROWS),
        r"Row 2 .* 'size', has 'cm'.*skip_rows=\[2\]",
        {"skip_rows": 2},
    ),
    "totals": (
        lines(HEADER, *ROWS, ",Total,1213.25,1524,", ""),
        r"Row 6 .* 'town', has 'Total'.*skip_rows=\[6\]",
        {"skip_rows": -1},
    ),
    "totals without a word": (
        lines(HEADER, *ROWS, ",,1213.25,1524,"),
        r"Row 6 .* 'size', has the sum.*skip_rows=\[6\]",
        {"skip_rows": [6]},
    ),
    "totals under another word": (
        lines(HEADER, *ROWS, "2024-05-05,All,1213.25,1524,all").replace("Zürich,,", "Zürich,0,"),
        r"Row 6 .* 'size', has the sum",
        None,
    ),
    "totals first": (
        lines(HEADER, ",Total (n=4),1213.25,1524,", *ROWS, *ROWS),
        r"Row 2 .* 'town', has 'Total \(n=4\)'",
        {"skip_rows": [2, 7, 8, 9, 10]},
    ),
    "a spreadsheet's subtotal": (
        lines(HEADER, *ROWS[:2], ",Bad Ems Total,-22.5,14,", *ROWS[2:]),
        r"Row 4 .* 'town', has 'Bad Ems Total'.*skip_rows=\[4\]",
        {"skip_rows": 4},
    ),
    "word": (
        CLEAN.replace(",,", ",n.d.,"),
        r"Row 4 .* 'size', has 'n.d.'.*missing=\['n.d.'\]",
        {"missing": "n.d."},
    ),
    "error": (CLEAN.replace(",,", ",#DIV/0!,"), "Row 4 .* 'size'", {"missing": ["#DIV/0!"]}),
    "case": (
        CLEAN.replace("Zürich,,", "ZÜRICH,,"),
        "Row 4 .* 'town', has 'ZÜRICH'.*label_case='merge'",
        {"label_case": "merge"},
    ),
    "case in the target": (
        CLEAN.replace("1500,good", "1500,Good"),
        "Row 4 .* 'y', has 'Good'",
        {"label_case": "merge"},
    ),
    "short row": (
        lines(HEADER, ROWS[0], "2024-05-05,Oslo", *ROWS[1:]),
        "Row 3 .* ragged.*column 2.*ragged='skip'",
        {"ragged": "skip"},
    ),
    "long row": (
        lines(HEADER, *ROWS, "2024-05-05,Oslo,1,5,2,bad"),
        r"Row 6 .* ragged.*skip_rows=\[6\]",
        {"skip_rows": -1},
    ),
    "cp1252": (
        CLEAN.encode("cp1252"),
        "Row 2 .* 'town'.*encoding='cp1252'",
        {"encoding": "cp1252"},
    ),
    "UTF-16": (CLEAN.encode("utf-16"), "Row 1 .*encoding='utf-16'", {"encoding": "utf-16"}),
    "unmarked UTF-16": (CLEAN.encode("utf-16-le"), "encoding=", {"encoding": "utf-16-le"}),
    "colons": (CLEAN.replace(",", ":"), "delimiter=", {"delimiter": ":"}),
    "unclosed quote": (CLEAN.replace("Bad", '"Bad'), "Row 3 .* not closed", None),
    "two unclosed quotes": (CLEAN.replace("Zür", '"Zür'), "Row 2 .* not closed", None),
    "a name short": (indexed(""), "Row 2 .* ragged", None),
    "no rows": (HEADER, "no rows", None),
    "nothing": ("\n", "is empty", None),
    "a name twice": (CLEAN.replace("count", "size"), r"Columns \[3, 4\].*'size'", None),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_is_refused_and_its_option_settles_it(read, doubt):
    content, message, options = DOUBTS[doubt]
    with pytest.raises(dv.DvalidError, match=message):
        read(content)
    if options:
        assert_clean(read(content, **options))


def test_numeric_headers_are_names(read):
    data = read("850;852,5;y\n0,5;0,25;1\n0,75;0,125;2\n", features=[852.5, "850.0"])
    assert list(data.load()[0].to_dict("list").items()) == [
        ("852,5", [0.25, 0.125]),
        ("850", [0.5, 0.75]),
    ]


@pytest.mark.parametrize("n_rows", [4, 12])
@pytest.mark.parametrize(
    ("header", "row"), [('"x","spam"', '"{0}",{0}.5,{1}'), ("x,spam,", "{0}.5,{1},a note")]
)
def test_a_label_that_is_the_targets_name_makes_no_header(read, header, row, n_rows):
    labels = (["ham", "ham", "spam"] * 4)[:n_rows]
    content = lines(header, *(row.format(*pair) for pair in enumerate(labels)))
    X, y = read(content, target="spam").load()
    assert X.to_dict("list") == {"x": [i + 0.5 for i in range(n_rows)]}
    assert y.tolist() == labels


def test_total_may_be_a_label_or_part_of_one(read):
    labels = ["Total", "Partial", "Total", "Hip total", "Partial"]
    content = lines("x,y", *(f"{label},0.5" for label in labels))
    assert read(content).load()[0]["x"].tolist() == labels


def test_a_stated_header_and_delimiter(read):
    data = read("a:y\nx:y\n1:2\n", header_row=2, delimiter=":")
    assert data.load()[0].to_dict("list") == {"x": [1]}
    assert data.report.notes == ["The header is row 2; what is above it is left out."]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (b"oops,a,1", "'x', has 'oops'"),
        (b"1,a", "ragged"),
        (b'1,"a,1', "not closed"),
        (b"1,\xff,1", "'t', is not utf-8"),
    ],
)
def test_a_late_fault_has_its_row(read, small_batches, fault, message):
    rows = [b'0.5,"two\nlines",1', b"", b'1.5,5" pipe,0'] * 60
    with pytest.raises(dv.DvalidError, match=f"Row 182 .*{message}"):
        read(b"\n".join([b"x,t,y", *rows, fault, *rows]))


def test_rows_are_skipped_from_the_end_across_batches(read, small_batches):
    content = lines("x,y", *(f"{i}.5,{i}" for i in range(300)), *[""] * 600)
    data = read(content, skip_rows=[3, -1, -100])
    assert data.load()[1].tolist() == sorted(set(range(299)) - {1, 200})
    assert data.report.skipped_rows == {"empty": 600, "named in skip_rows": 3}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        ("a.zip", zipped(CLEAN, ["a.csv", "b.csv"]), "holds 2 files"),
        ("a.parquet", CLEAN, "cannot be read"),
        ("a.xlsx", CLEAN, "cannot be read"),
        ("a.xls", CLEAN, "Save it as"),
    ],
    ids=lambda value: str(value)[:9],
)
def test_a_damaged_or_foreign_file_is_refused(read, name, content, message):
    with pytest.raises(dv.DvalidError, match=message):
        read(content, name)


LABELS = st.text('ab ,;\t"\né', max_size=6).map(lambda text: f"x{text}x")


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False), LABELS, st.integers(-(2**63), 2**63 - 1)),
        min_size=1,
        max_size=25,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_python_writes_is_read_exactly(read, small_batches, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("x", "t", "y"), *rows])
    X, y = read(text.getvalue(), features=["x", "t"], decimal=".", label_case="keep").load()
    assert list(zip(X["x"], X["t"], y.tolist(), strict=True)) == rows

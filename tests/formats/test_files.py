import csv
import io
import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.load import validate
from monitor.core.errors import InputError
from monitor.formats import files, parse
from monitor.formats.decoders import delimited
from tests.support import saved
from tests.support.monitors import config

CONFIG = validate(config(segments=["city"]))


@pytest.mark.parametrize("content", saved.FILES.values(), ids=saved.FILES)
def test_each_way_of_saving_gives_the_same_events(tmp_path, content):
    (tmp_path / "events").write_bytes(content)
    found = []
    for chunk in files.read([tmp_path / "events"], CONFIG, block=200):
        assert chunk.first_row == len(found) + 1
        batch = CONFIG.models["m"].reader(256).read(chunk.table, 2e9)
        assert batch.row_errors.good.all()
        coded = (batch.segments["city"], batch.predicted, batch.actual)
        city, predicted, actual = (column.tolist() for column in coded)
        if len(chunk.table):
            found += zip(batch.ids, batch.time, city, batch.score, predicted, actual, strict=True)
    assert found == [
        (id, time.timestamp(), city, score, str(predicted), str(actual))
        for id, time, city, score, predicted, actual in map(dict.values, saved.ROWS)
    ]


def in_blocks(data, size, kind):
    blocks = (data[start : start + size] for start in range(0, len(data), size))
    tables = list(filter(None, parse.tables(blocks, kind, CONFIG)))
    assert not any(table.decode_errors for table in tables)
    return [
        [cell or "" for cell in row]
        for table in tables
        for row in zip(table.column("id"), table.column("actual"), strict=True)
    ]


CELL = st.text('ab ,;"\n\\[]{}é', max_size=6)
ROWS = st.lists(st.tuples(CELL.map("x".__add__), CELL).map(list), max_size=8)


@given(ROWS, st.integers(1, 60), st.sampled_from(",;\t"))
@settings(max_examples=150)
def test_csv_reads_as_it_was_written_wherever_the_blocks_end(rows, size, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerows([["id", "actual"], *rows])
    assert in_blocks(out.getvalue().encode(), size, "csv") == rows


@given(ROWS, st.integers(1, 60), st.sampled_from([None, 1]))
def test_a_json_array_reads_as_it_was_written_wherever_the_blocks_end(rows, size, indent):
    records = [{"id": id, "actual": actual, "more": [{}, []]} for id, actual in rows]
    assert in_blocks(json.dumps(records, indent=indent).encode(), size, "json") == rows


@pytest.mark.parametrize(
    "content",
    ["Title\n\ny;p;s\n1;0;0,5\n0;0;0,25\n", "Title;;\ny;p;s\n1;0;\n0;0;\n", ",y,p\n0,1,0\n1,0,0\n"],
)
def test_a_header_of_unknown_names_is_found_by_its_shape(tmp_path, content):
    (tmp_path / "events").write_text(content)
    (chunk,) = files.read([tmp_path / "events"], CONFIG)
    assert chunk.table.column("y").to_list() == ["1", "0"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (saved.CLEAN.encode("cp1252"), "not UTF-8.*--encoding"),
        (saved.CLEAN.encode("utf-16"), "not UTF-8.*--encoding"),
        ("id,actual\n".encode("utf-16-le"), "--encoding"),
        (saved.FILES["gzip"][:-20], "gzip data is damaged"),
        (saved.FILES["Parquet"][:-20], "not readable Parquet"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=["cp1252", "utf-16", "utf-16-le", "gzip", "Parquet", "xlsx"],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, content, words):
    (tmp_path / "events").write_bytes(content)
    with pytest.raises(InputError, match=f"events: .*{words}"):
        list(files.read([tmp_path / "events"], CONFIG))


RAW_CELL = st.sampled_from(["a", "007", "", " ", "é", "id", "actual", '"a"', '""', '"a""b"'])
RAW_CELL |= st.sampled_from(['"a\nb"', '"a,b; c"', 'a"b', '"a', ' "a"', "#", "\t"])


@given(st.lists(st.lists(RAW_CELL, min_size=1, max_size=3), max_size=4), st.sampled_from(",;\t "))
@settings(max_examples=150)
def test_polars_reads_delimited_text_as_it_is_read_row_by_row(rows, separator):
    lines = [["id", "actual"], ["1", "a"], *rows]
    data = "".join(separator.join(cells) + "\n" for cells in lines).encode()

    def read():
        return [
            (
                table.decode_errors.get(row) and str(table.decode_errors[row]),
                [cell or "" for cell in cells],
            )
            for table in parse.tables(iter([data]), "csv", CONFIG)
            for row, cells in enumerate(zip(*table.columns.values(), strict=True))
        ]

    with patch.object(delimited, "_parse_with_polars", return_value=None):
        row_by_row = read()
    assert read() == row_by_row

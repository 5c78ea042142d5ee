import gzip
import json

import pytest

from monitor.config.load import validate
from monitor.core.errors import InputError, LimitError, MediaTypeError
from monitor.events.table import Records
from monitor.formats import body as bodies
from monitor.formats.body import inflate
from monitor.formats.decoders.jsonl import decode_messages
from tests.support.monitors import config

CONFIG = validate(config({"limits": {"record_bytes": 500, "json_depth": 4}}))
GOOD = b'{"prediction": 1, "actual": 0}'
JSON, LINES, CSV = "application/json", "application/x-ndjson", "text/csv"


def decode(body, kind, config):
    table, *others = bodies.decode(body, kind, config)
    for other in others:
        faults = {len(table) + row: error for row, error in other.decode_errors.items()}
        table = Records([*table.records, *other.records], table.decode_errors | faults)
    if quick := bodies.decode_short_json(body, kind, config.limits):
        assert not table.decode_errors
        assert [*map(quick.column, table.names)] == [*map(table.column, table.names)]
    return table


READERS = {
    "array": lambda records: decode(b"[%b]" % b",".join(records), JSON, CONFIG),
    "lines": lambda records: decode(b"\n".join(records), LINES, CONFIG),
    "messages": lambda records: decode_messages(records, CONFIG),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"{oops}", "not valid JSON"),
        (b"7", "object"),
        (b'{"actual": "\\ud800"}', "not valid JSON"),
        (b'{"x": "%b"}' % (b"y" * 500), "limits.record_bytes"),
        (b'{"x": [[[[1]]]]}', "limits.json_depth"),
        (b"[" * 200_000 + b"]" * 200_000, "limits"),
    ],
    ids=["malformed", "number", "surrogate", "long", "deep", "very deep"],
)
def test_a_bad_record_is_rejected_alone(read, record, reason):
    table = read([GOOD, record, GOOD])
    assert table.column("prediction") == [1, None, 1]
    assert list(table.decode_errors) == [1]
    assert reason in str(table.decode_errors[1])


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_records_that_only_look_bad_are_read(read):
    records = [
        {"actual": float("nan"), "id": 'NaN "NaN\\'},
        {"actual": "[[[[[[,", "x": [[[float("inf")]]], "id": 12345678901234567890123},
    ]
    table = read([json.dumps(record).encode() for record in records])
    assert not table.decode_errors
    assert table.column("actual") == [None, "[[[[[[,"]
    assert table.column("id") == [record["id"] for record in records]


def test_a_message_is_one_row_whatever_it_holds():
    table = decode_messages([b"", GOOD + GOOD, b"\xff", b'{\n"actual": 1\n}'], CONFIG)
    assert (len(table), list(table.decode_errors)) == (4, [0, 1, 2])


def test_a_bad_csv_row_is_rejected_alone():
    rows = ["prediction,actual", "1,0,1", '1,"0', '5" pipe,1', "1," + "y" * 500, "0", "1,1"]
    table = decode("\n".join(rows).encode(), CSV, CONFIG)
    assert list(table.decode_errors) == [0, 1, 3]
    assert table.column("prediction").to_list() == [None, None, '5" pipe', None, "0", "1"]


@pytest.mark.parametrize(
    ("body", "kind", "error", "words"),
    [
        (GOOD, "text/plain", MediaTypeError, "Content-Type"),
        (GOOD, JSON + "; charset=rot13", MediaTypeError, "encoding"),
        (b"", JSON, InputError, "no rows"),
        (b"prediction,actual\n", CSV, InputError, "no rows"),
        (b"[" + GOOD, JSON, InputError, "never closed"),
        (b"[%b] x" % GOOD, JSON, InputError, "not valid JSON"),
        (b"prediction,actual\n\xe9,1", CSV, InputError, "not UTF-8.*charset"),
        (gzip.compress(GOOD, mtime=0), JSON, InputError, "Content-Encoding"),
        (b"x" * 5000, CSV, LimitError, "record_bytes"),
        (b"timestamp,prediction\n45355.4,1", CSV, InputError, "count of days"),
    ],
)
def test_a_body_that_cannot_be_read_says_why(body, kind, error, words):
    with pytest.raises(error, match=words):
        decode(body, kind, CONFIG)


def test_a_charset_is_honoured():
    table = decode("prediction\né".encode("cp1252"), "Text/CSV; charset=CP1252", CONFIG)
    assert table.column("prediction").to_list() == ["é"]


@pytest.mark.parametrize("kind", [LINES, CSV])
def test_a_body_of_many_blocks_keeps_its_rows_in_place(kind):
    pad = "p" * 400
    if kind == CSV:
        lines = ["id,actual,pad", *(f"{n},1,{pad}" for n in range(7000))]
    else:
        lines = [json.dumps({"id": str(n), "actual": 1, "pad": pad}) for n in range(7000)]
    lines[-2] += ",oops"
    tables = list(bodies.decode("\n".join(lines).encode(), kind, CONFIG))
    assert [row in table.decode_errors for table in tables for row in range(len(table))] == [
        row == 6998 for row in range(7000)
    ]
    ids = [id for table in tables for id in table.column("id")]
    assert ids == [*map(str, range(6998)), None, "6999"]


def test_a_body_of_too_many_tiny_rows_is_refused(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_ROWS", 10)
    with pytest.raises(LimitError, match="in parts"):
        decode(b"prediction\n" + b"1\n" * 11, CSV, CONFIG)


def test_inflating_stops_at_the_limit():
    packed = gzip.compress(bytes(1000))
    assert inflate(packed + packed, "GZIP", 2000) == bytes(2000)
    with pytest.raises(LimitError, match="body_bytes"):
        inflate(packed + packed, "gzip", 1999)
    with pytest.raises(InputError, match="not valid gzip"):
        inflate(packed[:-9], "gzip", 2000)
    with pytest.raises(MediaTypeError):
        inflate(packed, "br", 2000)


def test_a_deep_record_is_found_among_many_with_the_same_fields():
    lines = [GOOD] * 1000 + [b'{"prediction": [[[[1]]]], "actual": 0}']
    roomy = validate(config({"limits": {"json_depth": 4}}))
    table = decode(b"\n".join(lines), LINES, roomy)
    assert list(table.decode_errors) == [1000]
    assert "limits.json_depth" in str(table.decode_errors[1000])


@pytest.mark.parametrize("others", [[], [b"{oops}"]])
def test_a_line_of_two_records_is_rejected_whatever_the_other_lines_hold(others):
    table = decode(b"\n".join([GOOD, GOOD + GOOD, *others]), LINES, CONFIG)
    assert (len(table), min(table.decode_errors)) == (2 + len(others), 1)


@pytest.mark.parametrize("kind", [JSON, LINES])
@pytest.mark.parametrize("count", [1, 3])
def test_indented_objects_are_read_as_jq_prints_them(kind, count):
    text = "\n".join(json.dumps({"actual": n, "x": {"y": "}"}}, indent=2) for n in range(count))
    assert decode(text.encode(), kind, CONFIG).column("actual") == list(range(count))


def test_numbers_read_by_column_keep_their_type_and_digits():
    values = [1, 1.0, True, None, "1", 2**64 + 1, -(10**30), 1e300] * 40
    body = "\n".join(json.dumps({"id": value}) for value in values).encode()
    assert repr(decode(body, LINES, CONFIG).column("id")) == repr(values)

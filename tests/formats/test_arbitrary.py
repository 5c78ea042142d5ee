"""Whatever comes in, the outcome is a count or a clear error, and the scrape still parses."""

import gzip
import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.load import validate
from monitor.core.errors import InputError
from monitor.engine.engine import Engine
from monitor.events.row_errors import RowErrors
from monitor.events.schema import FIELDS
from monitor.events.table import Columns
from monitor.formats import body, files
from monitor.formats.decoders import jsonl
from monitor.interfaces.client import upload
from monitor.output.prometheus import series, text
from monitor.output.text.text import render
from tests.support import saved
from tests.support.basics import HOSTILE
from tests.support.monitors import config

NOW = 1.8e9
CONFIG = validate(config(classes=None, positive=1, segments=["city"]))
SENDER = validate(config(fields={"actual": "city"}, timestamp_format="%Y")).models["m"].reader(256)
KINDS = st.sampled_from(["application/json", "application/x-ndjson", "text/csv"])
SCALARS = st.one_of(
    st.sampled_from([*HOSTILE, "m", 0, 1, 0.5, None, True, "\ud800", "\x1b[2J", "\0", 10**400]),
    st.text(max_size=5),
    st.floats(),
    st.integers(),
)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.text(max_size=2), SCALARS)
KEYS = st.sampled_from([*FIELDS, "city", "score_0", "score_1", "Actual", "score_", ""])
RECORD = st.dictionaries(KEYS, VALUES, max_size=3).map(lambda more: {"prediction": 1, **more})


@st.composite
def damaged(draw):
    data = bytearray(draw(st.sampled_from(list(saved.FILES.values()))))
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(data)))
        patch = st.binary(max_size=3) | st.sampled_from([b'"', b"\n", b",", b"[", b"}", b"\\"])
        data[at : at + draw(st.integers(0, 3))] = draw(patch)
    return bytes(data)


BYTES = st.binary(max_size=60) | damaged()


def survives(tables):
    engine = Engine(CONFIG, NOW)
    with suppress(InputError):
        for table in tables():
            lines, _ = upload.lines(table, SENDER, RowErrors(len(table)))
            assert len(list(map(json.loads, lines))) == len(table)
            receipt = engine.apply(table, NOW).receipt()
            assert receipt.accepted + receipt.rejected == len(table)
            json.dumps(receipt.to_dict(), ensure_ascii=False).encode()
    snapshot = engine.snapshot(NOW)
    assert list(text_string_to_metric_families(text.render(series.series_of(snapshot)).decode()))
    for version in snapshot.model().live_versions:
        assert render(snapshot.model().report(None, version)).replace("\n", "").isprintable()


@given(BYTES, KINDS)
@settings(max_examples=100)
def test_any_body(data, kind):
    survives(lambda: body.decode(data, kind, CONFIG))


@given(BYTES | BYTES.map(gzip.compress))
def test_any_compressed_body(data):
    with suppress(InputError):
        assert body.inflate(data, "gzip", 1 << 20) == gzip.decompress(data)


@given(data=BYTES)
@settings(max_examples=100)
def test_any_file(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "arbitrary"
    path.write_bytes(data)
    survives(lambda: (chunk.table for chunk in files.read([path], CONFIG, block=150)))


@given(st.lists(RECORD | VALUES, max_size=6), st.lists(st.binary(max_size=9), max_size=1))
@settings(max_examples=100)
def test_any_records(records, noise):
    messages = [json.dumps(record).encode() for record in records] + noise
    table = jsonl.decode_messages(messages, CONFIG)
    assert len(table) == len(messages)
    survives(
        lambda: [table, *body.decode(json.dumps(records).encode(), "application/json", CONFIG)]
    )


@st.composite
def many_alike(draw):
    """Enough lines to be read by column. They have the same fields, but for perhaps one line."""
    keys = draw(st.lists(KEYS | st.sampled_from([*HOSTILE, "_1"]) | st.text(), max_size=4))
    values = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(KEYS, SCALARS, max_size=2)
    row = st.fixed_dictionaries({"prediction": SCALARS} | dict.fromkeys(keys, values))
    lines = [json.dumps(each).encode() for each in draw(st.lists(row, min_size=1, max_size=3))]
    lines *= 1 + 256 // len(lines)
    odd = st.just(b"") | BYTES | RECORD.map(lambda record: json.dumps(record).encode())
    lines.insert(draw(st.integers(1, len(lines))), draw(odd) if draw(st.booleans()) else lines[0])
    return b"\n".join(lines)


def test_lines_read_by_column_count_as_they_do_one_by_one():
    by_column = []

    def counted(table):
        engine = Engine(CONFIG, NOW)
        receipt = engine.apply(table, NOW).receipt().to_dict()
        return receipt, text.render(series.series_of(engine.snapshot(NOW)))

    @settings(max_examples=100)
    @given(many_alike())
    def check(data):
        if table := jsonl.decode_lines(data, CONFIG.limits):
            by_column.extend([table] * isinstance(table, Columns))
            each = jsonl.decode_each([*filter(bytes.strip, data.split(b"\n"))], CONFIG.limits)
            assert counted(table) == counted(each)

    check()
    assert len(by_column) > 10


@given(st.lists(RECORD, min_size=1, max_size=4), st.integers(1, 4), st.integers(20, 400))
@settings(max_examples=100)
def test_records_read_at_once_are_those_read_one_by_one(records, depth, size):
    limits = CONFIG.limits.model_copy(update={"json_depth": depth, "record_bytes": size})
    texts = [json.dumps(record).encode() for record in records]
    each = jsonl.decode_each(texts, limits)
    array = jsonl.decode_all([b"[%b]" % b",".join(texts)], limits, jsonl.OBJECT_OR_ARRAY)
    lines = jsonl.decode_lines(b"\n".join(texts), limits)
    for table in filter(None, [jsonl.decode_all(texts, limits), array, lines]):
        assert (table.records, {}) == (each.records, each.decode_errors)

import io
import zipfile

import openpyxl
import pytest

from monitor.config.load import validate
from monitor.core.errors import ConfigError, InputError
from monitor.formats import files
from tests.support import saved
from tests.support.monitors import config

CONFIG = validate(config({"limits": {"body_bytes": 200_000}}, segments=["city"]))
SHEET = "xl/worksheets/sheet1.xml"
PAIRS = [["actual", "prediction"], [1, 0], [0, 0]]


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def edited(old, new):
    source, out = zipfile.ZipFile(io.BytesIO(workbook(data=PAIRS))), io.BytesIO()
    assert old in source.read(SHEET)
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, data.replace(old, new) if name == SHEET else data)
    return out.getvalue()


def read(tmp_path, content):
    (tmp_path / "events.xlsx").write_bytes(content)
    (chunk,) = files.read([tmp_path / "events.xlsx"], CONFIG)
    return CONFIG.models["m"].reader(256).read(chunk.table, 2e9)


def test_a_sheet_with_a_title_beside_a_sheet_of_notes_reads_as_the_clean_file(tmp_path):
    rows = [
        [*(r | {"timestamp": r["timestamp"].replace(tzinfo=None)}).values()] for r in saved.ROWS
    ]
    content = workbook(notes=[["Read me"]], data=[["Title"], [], [*saved.ROWS[0]], *rows])

    def events(batch):
        coded = (batch.predicted, batch.actual, batch.segments["city"])
        return batch.ids, *(own.tolist() for own in (batch.time, batch.score, *coded))

    assert events(read(tmp_path, content)) == events(read(tmp_path, saved.CLEAN.encode()))


def test_a_sheet_that_declares_too_few_rows_is_read_whole(tmp_path):
    assert read(tmp_path, edited(b'ref="A1:B3"', b'ref="A1"')).actual.tolist() == ["1", "0"]


def test_an_id_that_the_sheet_rounded_is_rejected(tmp_path):
    batch = read(tmp_path, workbook(data=[["id", "actual"], [1234567890123450000, 1], ["007", 1]]))
    assert (batch.row_errors.good.tolist(), batch.ids[1]) == ([False, True], "007")


FAR = b"".join(b'<row r="%d"><c r="XFD%d"><v>1</v></c></row>' % (n, n) for n in range(4, 99))
REFUSED = {
    "two sheets": (workbook(train=PAIRS, test=PAIRS), "'train', 'test'"),
    "large": (edited(b"<sheetData>", b"<sheetData>" + b" " * 200_000), "limits.body_bytes"),
    "sparse": (edited(b"</sheetData>", FAR + b"</sheetData>"), "limits.body_bytes"),
    "deep": (edited(b"<sheetData>", b"<a>" * 200 + b"</a>" * 200 + b"<sheetData>"), "100 levels"),
    "entities": (edited(b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet'), "entities"),
    "endless": (edited(b'<row r="3"', b'<row r="999999999999"'), "1,048,576 rows"),
    "damaged": (edited(b"</sheetData>", b"<"), "not a readable workbook"),
    "cut short": (workbook(data=PAIRS)[:-40], "not a readable workbook"),
    "xls": (b"\xd0\xcf\x11\xe0" + bytes(20), "save it as"),
}


@pytest.mark.parametrize(("content", "words"), REFUSED.values(), ids=REFUSED)
def test_a_workbook_that_is_ambiguous_or_past_a_limit_is_refused(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content)


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    content = workbook(data=PAIRS)
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r"\[excel\]"):
        read(tmp_path, content)

"""An `.xlsx` workbook's sheet as CSV text, so that it is read by the rules of any other table."""

import csv
import io
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple
from xml.parsers import expat

from monitor.config.schema import Limits
from monitor.core.errors import EvalmonError, InputError, LimitError, listed, require
from monitor.events.table import fold

_MAX_DEPTH, _MAX_PARTS, _MAX_ROWS = 100, 10_000, 1 << 20
_HEADER_ROWS, _MAX_PADDING = 60, 256
_BLOCK = 1 << 20


def blocks(file: IO[bytes], known: Collection[str], limits: Limits) -> Iterator[bytes]:
    """The text of the sheet that holds events. `known` holds the folded names that are read."""
    try:
        _check_archive(zipfile.ZipFile(file), limits)
        require("openpyxl", "excel", "reading a workbook")
        import openpyxl

        # It warns of the styles and extensions that it could not write back.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        yield from _as_csv(_sheet_of_events(book.worksheets, known), limits)
    except EvalmonError:
        raise
    except Exception as error:  # a damaged workbook raises almost anything in openpyxl
        raise InputError(f"this is not a readable workbook: {str(error)[:200]!r}") from None


def _too_large(limits: Limits) -> LimitError:
    limit = f"{limits.body_bytes:,} bytes (limits.body_bytes)"
    return LimitError(f"the workbook, unpacked, is past the limit of {limit}: export it as CSV")


def _check_archive(archive: zipfile.ZipFile, limits: Limits) -> None:
    """Refuse an archive that is not a workbook, or that would take too much to unpack."""
    parts = archive.infolist()
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError("this is a zip archive but no .xlsx workbook: unpack it, or export CSV")
    if len(parts) > _MAX_PARTS:
        raise LimitError(f"the workbook is past the limit of {_MAX_PARTS:,} parts")
    # zipfile reads no more of a part than the size that is declared.
    if sum(part.file_size for part in parts) > limits.body_bytes:
        raise _too_large(limits)
    for part in parts:
        with archive.open(part) as xml, suppress(expat.ExpatError):  # such as an image
            _check_xml(xml)


def _check_xml(xml: IO[bytes]) -> None:
    """Refuse XML that is nested too deeply or that declares entities."""
    depth = 0

    def start(*_: Any) -> None:
        nonlocal depth
        if (depth := depth + 1) > _MAX_DEPTH:
            raise LimitError(f"the workbook is nested past the limit of {_MAX_DEPTH} levels")

    def end(_: str) -> None:
        nonlocal depth
        depth -= 1

    def document_type(*_: Any) -> None:
        raise InputError("the workbook declares XML entities, which could expand without limit")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.StartDoctypeDeclHandler = document_type
    while block := xml.read(_BLOCK):
        parser.Parse(block)


class _Sheet(NamedTuple):
    """A worksheet, and the number of cells to pad its rows to."""

    worksheet: Any
    width: int


def _sheet_of_events(worksheets: list[Any], known: Collection[str]) -> _Sheet:
    """The visible sheet that has two known column names or, if none has, the only one in use."""
    filled, named = [], []
    for worksheet in worksheets:
        if worksheet.sheet_state != "visible":
            continue
        sheet = _Sheet(worksheet, min(worksheet.max_column or 0, _MAX_PADDING))
        worksheet.reset_dimensions()  # some programs declare too few rows
        rows = [
            {fold(str(value)) for value in row if value is not None}
            for row in islice(worksheet.values, _HEADER_ROWS)
        ]
        if any(rows):
            filled.append(sheet)
        if any(len(row.intersection(known)) > 1 for row in rows):
            named.append(sheet)
    if not filled:
        raise InputError("the workbook has no visible sheet with rows at its top")
    if len(choices := named or filled) > 1:
        titles = listed([sheet.worksheet.title for sheet in choices])
        raise InputError(
            f"any of the sheets {titles} could be meant: save each in a file of its own"
        )
    return choices[0]


def _as_csv(sheet: _Sheet, limits: Limits) -> Iterator[bytes]:
    out, size = io.StringIO(), 0
    writer = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n")
    for number, row in enumerate(sheet.worksheet.values):
        if number >= _MAX_ROWS:
            raise LimitError(f"the sheet is past the limit of {_MAX_ROWS:,} rows")
        if row:
            size += writer.writerow([*map(_cell, row), *[""] * (sheet.width - len(row))])
        # A small archive can still give a huge text, if its cells are far apart or many of them
        # share one long string.
        if size > limits.body_bytes:
            raise _too_large(limits)
        if out.tell() >= _BLOCK:
            yield out.getvalue().encode()
            out.seek(0)
            out.truncate()
    yield out.getvalue().encode()


def _cell(value: Any) -> Any:
    # A sheet keeps only 15 digits of a number. A longer one is written with an exponent, as Excel
    # would export it, so that as an id it is rejected and not misread.
    if type(value) in (int, float) and 1e15 <= abs(value) < 1e300:
        return f"{value:.14E}"
    return value

"""Whether `1.250` in delimited text means 1.25, or 1250 in a file that has decimal commas.

One cell cannot say, so the other numbers in the text decide. The text is refused if there is a sign
of decimal commas, and nothing shows that the point is a decimal mark.
"""

import polars as pl

from monitor.core.errors import InputError, quoted
from monitor.events.schema import FIELDS, SCORE_PREFIX
from monitor.events.table import Columns, fold
from monitor.formats.options import ParseOptions

_POINT_MAY_GROUP = r"^\s*-?[1-9][0-9]{0,2}\.[0-9]{3}\s*$"
_DECIMAL_POINT = r"^\s*-?[0-9,]*\.[0-9]+\s*$"
_DECIMAL_COMMA = r"^\s*-?[0-9.\s]*,[0-9]+\s*$"
# By the decimal mark: a number with thousands separators, and that separator.
_GROUPED = {
    "comma": (r"^\s*-?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?\s*$", "."),
    "point": (r"^\s*-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?\s*$", ","),
}
_ROWS_OF_SCORES = 100


class DecimalMarks:
    """The decimal marks that one text has shown so far, by column."""

    def __init__(self, options: ParseOptions, semicolons: bool) -> None:
        """`semicolons` says that they separate the cells, which suggests decimal commas."""
        self._options, self._semicolons = options, semicolons
        self._point_columns: set[str] = set()
        self._comma_columns: set[str] = set()
        self._ambiguous: dict[str, str] = {}

    def settled(self, table: Columns) -> Columns:
        """Check the text's next rows, and raise `InputError` if a number could be read two ways.

        If the user has named the decimal mark, the numbers are rewritten in plain form.
        """
        quantities = [name for name in table.names if self._is_quantity(name)]
        if self._options.decimal:
            plain = {
                column: _ungrouped(table.columns[column], self._options.decimal)
                for column in quantities
            }
            return Columns(table.columns | plain, table.decode_errors, table.repeated)
        for name in quantities:
            if len(ambiguous := self._note_marks(name, table.columns[name])):
                self._ambiguous.setdefault(name, ambiguous[0])
        for name in table.names if self._ambiguous.keys() - self._point_columns else ():
            if fold(name) in self._options.scores or fold(name).startswith(SCORE_PREFIX):
                self._note_marks(name, table.columns[name].drop_nulls().head(_ROWS_OF_SCORES))
        for name, example in self._ambiguous.items():
            if reason := self._reason_to_doubt(name):
                raise InputError(
                    f"{quoted(example)} in the column {quoted(name)} may have a decimal point or a "
                    f"thousands separator, since {reason}. Give --decimal comma if it is "
                    f"{example.strip().replace('.', '')}, or --decimal point if not. Over HTTP, "
                    "send numbers with a decimal point and no thousands separator"
                )
        return table

    def _is_quantity(self, name: str) -> bool:
        if self._options.quantities is None:
            return fold(name) not in FIELDS and not fold(name).startswith(SCORE_PREFIX)
        return fold(name) in self._options.quantities

    def _note_marks(self, name: str, column: pl.Series) -> pl.Series:
        """Note which marks a column has, and return its values that could be read both ways."""
        if column.str.contains(_DECIMAL_COMMA).any():
            self._comma_columns.add(name)
        ambiguous = column.str.contains(_POINT_MAY_GROUP)
        if (
            name not in self._point_columns
            and (column.str.contains(_DECIMAL_POINT) & ~ambiguous).any()
        ):
            self._point_columns.add(name)
        return column.filter(ambiguous)

    def _reason_to_doubt(self, name: str) -> str | None:
        if name in self._comma_columns or (self._comma_columns and name not in self._point_columns):
            return "other numbers have a decimal comma"
        if self._semicolons and not self._point_columns:
            return "cells separated by semicolons usually have a decimal comma"
        return None


def _ungrouped(column: pl.Series, decimal: str) -> pl.Series:
    """Numbers without their thousands separators, and with a decimal point."""
    pattern, separator = _GROUPED[decimal]
    plain = column.str.replace_all(separator, "", literal=True).str.replace(",", ".", literal=True)
    is_number = column.str.contains(pattern)
    if decimal == "comma":
        is_number |= column.str.contains(r"^\s*-?[0-9]+,[0-9]+\s*$")
    return plain.zip_with(is_number.fill_null(False), column)

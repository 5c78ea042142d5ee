"""Each fast path gives what reading the values one by one gives."""

import math
from datetime import UTC, datetime

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.events import columns, values
from monitor.events.coded import categories
from monitor.events.row_errors import MAX_REASONS, RowErrors
from monitor.events.values import RowError

WORDS = ["", " ", "1", "1.0", "1,0", "007", "a", "a ", "a\n", "a|b", "NaN", "nan", "TRUE", "é"]
NUMBERS = ["0.5", "0,5", " .5", "50%", "1e-3", "inf", "-0", "1_0", "0x1", "1,2,3", "1.2E+18"]
TIMES = [
    "2024-03-04",
    "2024-02-30",
    "2024-03-04T09:30:00",
    "2024-03-04 09:30:00.25",
    "2024-03-04T09:30:60",
    "2024-03-04T09:30:00Z",
    "2024-03-04T09:30:00+05:30",
    "2024-03-04 09:30:00-0800",
    "2024-03-04T09:30",
    "20240304",
    "1709544600",
    "1709544600123",
    "1709544600123456789",
    "04/03/2024",
]
TEXT = st.none() | st.sampled_from(WORDS + NUMBERS + TIMES)
SCALAR = TEXT | st.booleans() | st.integers() | st.floats() | st.sampled_from([0, 1, 1.0])
COLUMNS = st.one_of(
    st.lists(SCALAR | st.just([1]) | st.just("\ud800"), min_size=1, max_size=6),
    st.lists(TEXT, min_size=1, max_size=3),
    st.lists(TEXT, min_size=1, max_size=4).map(lambda items: pl.Series(items, dtype=pl.String)),
    st.lists(st.sampled_from(TIMES), min_size=1).map(pl.Series),
    st.lists(st.none() | st.integers(-5, 2**62), min_size=1).map(pl.Series),
    st.lists(st.integers(0, 99), min_size=1).map(np.array),
)


def agree(column, whole, one):
    row_errors = RowErrors(len(column))
    found = whole(row_errors)
    for row, value in enumerate(column.tolist() if isinstance(column, np.ndarray) else column):
        try:
            expected = one(value)
        except RowError:
            assert not row_errors.good[row], value
        else:
            assert row_errors.good[row], value
            assert found[row] == expected or (math.isnan(expected) and math.isnan(found[row]))


@given(COLUMNS)
@settings(max_examples=300)
def test_a_column_reads_as_its_values_do(column):
    def category(value):
        return values.category(value, "actual", 20)

    def names(row_errors):
        coded = categories(column, len(column), category, row_errors)
        return [coded.names[code] for code in coded.codes]

    def score(value):
        if (number := values.number(value, "score")) < 0 or number > 1:
            raise RowError("bad_score", "")
        return number

    def ids(row_errors):
        return columns.as_list(columns.identifiers(column, 20, row_errors))

    agree(column, names, category)
    agree(column, ids, lambda value: values.identifier(value, 20))
    agree(column, lambda row_errors: columns.scores(column, "score", row_errors), score)
    agree(column, lambda row_errors: columns.instants(column, None, row_errors), values.instant)


def test_a_value_that_first_comes_late_is_not_missed():
    column = pl.Series(["a", "b"] * 5000 + ["c"])
    coded = categories(column, len(column), str, RowErrors(len(column)))
    assert [coded.names[code] for code in coded.codes] == column.to_list()


def test_a_32_bit_score_meets_its_own_threshold():
    column = pl.Series([0.29, 0.57, 0.58], dtype=pl.Float32)
    assert columns.scores(column, "score", RowErrors(3)).tolist() == [0.29, 0.57, 0.58]


def test_a_zoned_column_gives_the_same_instants():
    moment = datetime(2024, 3, 4, tzinfo=UTC)
    column = pl.Series([moment]).dt.convert_time_zone("Asia/Tokyo")
    assert columns.instants(column, None, RowErrors(1)).tolist() == [moment.timestamp()]


def test_very_many_bad_values_share_a_reason_and_spare_the_good_one():
    column = [f"x{n}" for n in range(2 * MAX_REASONS)] + ["0.5"]
    row_errors = RowErrors(len(column))
    assert columns.scores(column, "score", row_errors)[-1] == 0.5
    assert row_errors.by_code() == {"bad_score": 2 * MAX_REASONS}
    assert "'x3'" in str(row_errors.fault(3))
    assert str(row_errors.fault(MAX_REASONS)) == str(row_errors.fault(MAX_REASONS + 9))

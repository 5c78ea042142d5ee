"""Each fast path for a column gives what the plain path gives, value by value."""

from datetime import UTC, datetime, timedelta, timezone
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.events import coded, columns, values
from monitor.events.coded import categories
from monitor.events.fields import iso_times, score_lists
from monitor.events.row_errors import RowErrors


def by_the_rule(column, read):
    results = []
    for value in column:
        try:
            results.append(repr(read(value)))
        except values.RowError:
            results.append("rejected")
    return results


def outcome(found, errors):
    return [
        repr(value) if good else "rejected" for value, good in zip(found, errors.good, strict=True)
    ]


def instants_agree(column):
    found = columns.instants(column, None, errors := RowErrors(len(column)))
    assert outcome(found.tolist(), errors) == by_the_rule(column, values.instant)


@pytest.mark.parametrize("zone", [None, UTC, timezone(-timedelta(hours=3, minutes=30))])
@pytest.mark.parametrize("places", ["auto", "seconds", "milliseconds"])
@pytest.mark.parametrize("span", [100, 4e9])
def test_iso_timestamps(zone, places, span):
    offsets = np.random.default_rng(0).uniform(-span, span, 200)
    offsets[::7] = offsets[::7].round()
    moments = [datetime(2026, 1, 1, tzinfo=zone) + timedelta(seconds=offset) for offset in offsets]
    column = [
        moment.isoformat("T" if zone else " ", places).replace("+00:00", "Z") for moment in moments
    ]
    assert iso_times.parse_uniform(column) is not None
    instants_agree(column)


@pytest.mark.parametrize(
    "odd",
    [
        *("2026-02-30T10:00:00Z", "2026-03-04T24:00:01Z", "2026-03-04T10:00:60Z"),
        *("2026-03-04T10:00:00z", "2026-03-04T10:00:00.123456789Z", "2026-03-04T10:00:00+99:00"),
        *(
            "9999-03-04T10:00:00.000001Z",
            "2026-03-04T10:00:00Z\n2026-03-04T10:00:00Z",
            "2026-03-04",
        ),
        *("２026-03-04T10:00:00Z", "", "NA", None, 1.5e9, ["2026-03-04T10:00:00Z"]),  # noqa: RUF001
    ],
)
def test_one_odd_timestamp_among_plain_ones(odd):
    instants_agree(["2026-03-04T10:00:00Z"] * 70 + [odd])


ODD = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(max_size=9)
    | st.lists(st.floats(), max_size=2)
)


@given(st.floats(), st.sampled_from([1, 14, 15, 16, 70]), st.lists(ODD | st.floats(), max_size=3))
@settings(max_examples=150)
def test_floats(first, copies, rest):
    column = [first] * copies + rest
    found = columns.logits(column, "score", errors := RowErrors(len(column)))
    assert outcome(found.tolist(), errors) == by_the_rule(
        column, lambda v: values.number(v, "score")
    )


@pytest.mark.parametrize("odd", ["a", "b", "a\na", None, 1, ["a"], np.array(["a"])])
def test_a_column_of_one_text(odd):
    def read(value):
        return values.text(value, "version", 99)

    column = ["a", odd, "a"]
    found = categories(column, 3, read, errors := RowErrors(3))
    assert outcome(found.tolist(), errors) == by_the_rule(column, read)


@given(
    st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2250, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["", "Z", "+05:30", "-08:00"]),
    st.sampled_from(["auto", "seconds", "milliseconds"]),
)
def test_any_iso_timestamps_in_a_list_or_a_series(moments, zone, places):
    column = [moment.isoformat("T", places) + zone for moment in moments] * 64
    assert iso_times.parse_uniform(column) is not None
    instants_agree(column)
    in_series = columns.instants(pl.Series(column), None, RowErrors(len(column)))
    assert in_series.tolist() == pytest.approx(list(map(values.instant, column)), rel=0, abs=2e-6)


@given(st.lists(st.sampled_from(["a", "b", "c", " a", None]), min_size=1), st.integers(1, 6))
def test_a_series_whatever_its_first_rows_hold(column, sample_rows):
    def read(value):
        return values.category(value, "actual")

    with patch.object(coded, "SAMPLE_ROWS", sample_rows):
        series = pl.Series(column, dtype=pl.String)
        found = categories(series, len(column), read, RowErrors(len(column)))
    assert found.tolist() == list(map(read, column))


SCORE = st.none() | st.floats(0, 1)


@given(st.lists(st.none() | st.lists(SCORE, min_size=2, max_size=3), min_size=1, max_size=4))
@settings(max_examples=100)
def test_lists_of_scores_in_a_series(rows):
    def read(column):
        errors = RowErrors(len(rows))
        found = score_lists.by_class(column, ["a", "b"], str, errors)
        absent = [None] * len(rows)
        return [columns.as_list(found.get(name, absent)) for name in "ab"], errors.receipt()

    assert read(pl.Series(rows, dtype=pl.List(pl.Float64))) == read(rows)

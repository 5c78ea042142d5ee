"""Each quick way of reading a list gives what the rule gives, value by value."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.events import columns, values
from monitor.events.coded import categories
from monitor.events.fields import iso_times
from monitor.events.row_errors import RowErrors


def by_the_rule(column, read):
    found = []
    for value in column:
        try:
            found.append(repr(read(value)))
        except values.RowError:
            found.append("rejected")
    return found


def outcome(found, errors):
    return [repr(own) if good else "rejected" for own, good in zip(found, errors.good, strict=True)]


def instants_agree(column):
    found = columns.instants(column, None, errors := RowErrors(len(column)))
    assert outcome(found.tolist(), errors) == by_the_rule(column, values.instant)


@pytest.mark.parametrize("zone", [None, UTC, timezone(-timedelta(hours=3, minutes=30))])
@pytest.mark.parametrize("places", ["auto", "seconds", "milliseconds"])
@pytest.mark.parametrize("span", [100, 4e9])
def test_iso_timestamps(zone, places, span):
    offsets = np.random.default_rng(0).uniform(-span, span, 200)
    offsets[::7] = offsets[::7].round()
    moments = [datetime(2026, 1, 1, tzinfo=zone) + timedelta(seconds=own) for own in offsets]
    column = [own.isoformat("T" if zone else " ", places).replace("+00:00", "Z") for own in moments]
    assert iso_times.at_once(column) is not None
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


@pytest.mark.parametrize("rows", [15, 16, 65535, 65536])
def test_floats_of_any_length_take_the_quick_way(rows):
    column = np.random.default_rng(0).random(rows).tolist()
    assert columns._only_floats(column).tolist() == column


@pytest.mark.parametrize("odd", ["a", "b", "a\na", None, 1, ["a"], np.array(["a"])])
def test_a_column_of_one_text(odd):
    def read(value):
        return values.text(value, "version", 99)

    column = ["a", odd, "a"]
    found = categories(column, 3, read, errors := RowErrors(3))
    assert outcome(found.tolist(), errors) == by_the_rule(column, read)

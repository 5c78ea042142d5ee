import math
from datetime import UTC, datetime
from enum import Enum

import numpy as np
import pytest

from monitor.events import values
from monitor.events.fields.classes import ClassReader
from monitor.events.values import RowError

MOMENT = datetime(2024, 3, 4, 9, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("spellings", "name"),
    [
        ([1, 1.0, "1", " 1.0 ", "1,0", np.int8(1), Enum("Label", {"A": 1}).A], "1"),
        ([True, "TRUE", "true", np.True_], "true"),
        ([None, math.nan, "", "  ", "NaN"], None),
        (["Zürich", "Zu\u0308rich"], "Zürich"),
        (["NA"], "NA"),
        (["None"], "None"),
        (["1,000"], "1,000"),
    ],
)
def test_spellings_of_one_class(spellings, name):
    assert {values.category(value, "actual", 256) for value in spellings} == {name}


def test_ids_stay_exact():
    given = [7, 7.0, "7.0", "007", 1234567890123456789, "12e45", "NaN"]
    expected = ["7", "7", "7", "007", "1234567890123456789", "12e45", None]
    assert [values.identifier(value, 256) for value in given] == expected


@pytest.mark.parametrize("value", [1.2345678901234568e18, "1.23457E+18", "1,23457E+18"])
def test_an_id_that_has_lost_digits_is_rejected(value):
    with pytest.raises(RowError, match="lost digits"):
        values.identifier(value, 256)


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-04T09:30:00",
        "2024-03-04 09:30:00.000Z",
        "2024-03-04T15:00:00+05:30",
        "2024/3/4 9:30",
        " 2024-03-04 09:30:00 UTC",
        MOMENT,
        str(int(MOMENT * 1000)),
        int(MOMENT) * 10**9,
    ],
)
def test_spellings_of_one_time(value):
    assert values.instant(value) == MOMENT


def test_a_date_with_the_year_last_needs_a_format():
    with pytest.raises(RowError, match="timestamp_format"):
        values.instant("04/03/2024 09:30")
    assert values.instant("04/03/2024 09:30", "%d/%m/%Y %H:%M") == MOMENT


def test_letter_case_counts_only_where_classes_differ_by_it():
    assert ClassReader(["no", "yes"], 256)("YES", "actual") == "yes"
    with pytest.raises(RowError, match="not one of the classes"):
        ClassReader(["Ab", "aB"], 256)("ab", "actual")


@pytest.mark.parametrize("value", [0.99, "0,5", "1e-05", ".5"])
def test_a_score_is_no_class(value):
    with pytest.raises(RowError, match="looks like a score"):
        ClassReader(None, 256)(value, "prediction")

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor import ConfusionMatrix, InputError

PAIRS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc")), max_size=20)


def one_by_one(pairs):
    matrix = ConfusionMatrix()
    for pair in pairs:
        matrix.update(*pair)
    return matrix


@given(PAIRS, PAIRS)
def test_batches_sums_and_reverts_agree_with_single_updates(first, second):
    batch = ConfusionMatrix()
    batch.update_many([y for y, _ in first + second], [p for _, p in first + second])
    assert batch == one_by_one(first + second) == sum([one_by_one(first), one_by_one(second)])
    for pair in second:
        batch.revert(*pair)
    assert batch.report().to_dict() == one_by_one(first).report().to_dict()


@pytest.mark.parametrize(
    "kind", [list, tuple, np.array, pd.Series, pl.Series, lambda v: pd.Series(v, dtype="category")]
)
@pytest.mark.parametrize("no, yes", [(0, 1), (0.0, 1.0), ("0", " 1 "), (False, True), (-1, 700)])
def test_any_kind_of_sequence_gives_the_same_matrix(kind, no, yes):
    matrix = ConfusionMatrix()
    matrix.update_many(kind([yes, yes, no]), kind([yes, no, no]))
    assert matrix.report().to_dict()["matrix"] == [[1, 0], [1, 1]]


def test_spellings_of_a_class_are_one_class():
    matrix = one_by_one([(1, "1"), (1.0, "1.0"), (True, "TRUE"), ("NA", "None")])
    assert matrix.report().to_dict()["classes"] == ["1", "NA", "None"]


def test_learned_integer_classes_sort_as_numbers():
    assert one_by_one([(10, 9), (2, 2)]).report().to_dict()["classes"] == ["2", "9", "10"]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda m: m.revert(0, 1), "has been counted"),
        (lambda m: m.update(1, None), "y_pred is missing"),
        (lambda m: m.update_many([1, 1], [1, 0.99]), "row 2: .*looks like a score"),
        (lambda m: m.update_many([1, 1], [1]), "differ in length"),
        (lambda m: m.update_many(range(2000), range(2000)), "more than 1000 classes"),
        (lambda m: m.update_many(np.eye(2), np.eye(2)), "must be one column"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    matrix = one_by_one([(1, 1)])
    with pytest.raises(InputError, match=message):
        call(matrix)
    assert matrix.report().to_dict() == one_by_one([(1, 1)]).report().to_dict()


@pytest.mark.parametrize("shaped", [np.array, pl.DataFrame, pd.DataFrame])
def test_a_frame_or_an_array_of_one_column_is_that_column(shaped):
    def column(values):
        return pl.DataFrame({"y": values}) if shaped is pl.DataFrame else shaped(np.c_[values])

    (matrix := ConfusionMatrix()).update_many(column([1, 1, 0]), column([1, 0, 0]))
    assert matrix.report().to_dict()["matrix"] == [[1, 0], [1, 1]]

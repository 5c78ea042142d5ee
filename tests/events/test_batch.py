import pytest

from monitor.config.overrides import amend, bare_model
from monitor.config.schema import Config
from monitor.core.errors import InputError
from monitor.engine.pipeline import Pipeline
from monitor.events.table import Columns, Records
from monitor.events.values import RowError
from tests.support.monitors import monitor_of


def read(table, **model):
    return amend(bare_model(), **model).reader(256).read(table, 1e9)


def names(coded):
    return [coded.names[code] for code in coded.codes]


def test_keys_may_come_late_or_in_another_case():
    records = [{"prediction": "a"}, {"Prediction ": "b", "ACTUAL": "a"}, {"id": 0, "actual": "b"}]
    batch = read(Records(records))
    assert (names(batch.predicted), names(batch.actual)) == (["a", "b", None], [None, "a", "b"])
    assert batch.ids == [None, None, "0"]
    assert batch.row_errors.clean


def test_a_mapped_column_wins_and_is_not_read_twice():
    table = Columns({"actual": ["p"], "y": ["t"]})
    batch = read(table, fields={"prediction": "actual", "actual": "y"})
    assert (names(batch.predicted), names(batch.actual)) == (["p"], ["t"])
    assert names(read(table, fields={"prediction": "actual"}).actual) == [None]


def test_two_columns_for_one_field_are_refused():
    with pytest.raises(InputError, match="could be any of"):
        read(Columns({"Actual": [1], "ACTUAL": [0], "prediction": [1]}))


def test_the_highest_class_score_is_the_prediction():
    table = Columns({"score_a": [0.2, 0.3], "score_b": [0.7, 0.1], "actual": ["a", "b"]})
    assert names(read(table).predicted) == ["b", "a"]


def test_records_that_each_score_their_own_class_are_refused():
    batch = read(Records([{f"score_{n}": 0.5} for n in range(5000)]))
    assert batch.row_errors.by_code() == {"too_many_classes": 5000}


def test_among_very_many_classes_the_frequent_ones_are_still_read():
    batch = read(
        Columns({"prediction": [*map(str, range(30_000)), "a", "A", "a", "A"]}), classes=["a", "b"]
    )
    assert batch.row_errors.by_code() == {"unknown_class": 30_000}
    assert names(batch.predicted)[-4:] == ["a"] * 4


def test_an_undecodable_row_keeps_its_reason_when_it_names_no_model():
    table = Records([{"model": "a"}, {}, {}], {1: RowError("bad_record", "broken")})
    validated = Pipeline(Config(models=dict.fromkeys("ab", bare_model()))).read(table, 0)
    assert [(part.model, part.rows.tolist()) for part in validated.parts] == [("a", [0])]
    assert validated.unrouted.by_code() == {"bad_record": 1, "unknown_model": 1}


def test_a_learned_class_keeps_its_first_letter_case():
    monitor = monitor_of(classes=None)
    for _ in range(2):
        monitor.observe_many({"prediction": ["yes", "Yes"], "actual": ["no", "yes"]})
    report = monitor.report(window="total").to_dict()
    assert (report["classes"], report["matrix"]) == (["no", "yes"], [[0, 2], [0, 2]])

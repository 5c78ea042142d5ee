"""What values mean, by every way in: small files that were once misread, and their answers."""

import json
from functools import partial
from typing import NamedTuple

import pytest
import yaml

from monitor import InputError, Monitor
from monitor.config.load import validate
from tests.support import saved
from tests.support.fleet import Fleet
from tests.support.monitors import config, figures, monitor_of, scrape
from tests.support.servers import Service

LOGITS = "1,1,2.3 / 1,1,.4 / 0,1,.6 / 0,0,-1.2 / 1,0,-.3 / 0,0,-2"
CONFIDENCES = "1,1,.8 / 1,1,.7 / 0,0,.95 / 0,0,.9"
LETTERS = "t,true / t,false / f,false / f,false"
LABELS = "spam,LABEL_1 / ham,LABEL_0"


class Case(NamedTuple):
    rows: str
    expected: dict
    keys: dict = {}
    warnings: tuple = ()
    header: str = "actual,prediction,score"

    @property
    def text(self):
        width = self.rows.split(" / ")[0].count(",") + 1
        return "\n".join([",".join(self.header.split(",")[:width]), *self.rows.split(" / ")])

    @property
    def records(self):
        rows = (row.split(",") for row in self.rows.split(" / "))
        return [dict(zip(self.header.split(","), map(_typed, row), strict=False)) for row in rows]

    @property
    def model(self):
        return {"windows": {"total": {"lifetime": True}}, **self.keys}

    @property
    def flags(self):
        keys = self.keys
        return [
            *(f"--ignore={value}" for value in keys.get("ignore", ())),
            *(f"--alias={alias}={name}" for alias, name in keys.get("aliases", {}).items()),
            *(f"--field={name}=" for name in keys.get("fields", ())),
            *([f"--score-is={keys['score_is']}"] if "score_is" in keys else ()),
            *([f"--classes={','.join(keys['classes'])}"] if "classes" in keys else ()),
            *([f"--positive={keys['positive']}"] if "positive" in keys else ()),
        ]

    def check(self, report, but=()):
        found = report | report["activity"] | report["activity"]["events"]
        for key in self.expected.keys() - set(but):
            assert found[key] == pytest.approx(self.expected[key]), key
        assert tuple(warning["code"] for warning in report["warnings"]) == self.warnings


def _typed(cell):
    for kind in (int, float):
        try:
            return kind(cell)
        except ValueError:
            pass
    return {"True": True, "False": False, "": None}.get(cell, cell)


def missing(word):
    rows = f"1,1 / {word},1 / 0,0 / {word},0"
    return {
        word: Case(rows, {"accuracy": None}, warnings=("missing_value_as_class",)),
        f"{word} ignored": Case(rows, {"accuracy": 1, "awaiting_outcome": 2}, {"ignore": [word]}),
    }


DISJOINT = {"expected": {"accuracy": None}, "warnings": ("disjoint_classes",)}
FOLDS = {
    "rows": "1,1,1 / 0,0,1 / 1,0,1 / 0,0,2 / 1,1,2 / 0,1,2",
    "header": "actual,prediction,id",
}
CASES = {
    "booleans": Case(
        "1,True / 1,False / 0,False / 0,False", {"accuracy": 0.75, "classes": ["0", "1"]}
    ),
    "booleans alone": Case("True,True / False,True", {"classes": ["false", "true"]}),
    "letter case": Case("Yes,yes / no,No / yes,yes / no,no", {"accuracy": 1}),
    "letters": Case(LETTERS, **DISJOINT),
    "letters declared": Case(LETTERS, {"accuracy": 0.75}, {"classes": ["false", "true"]}),
    "labels": Case(LABELS, **DISJOINT),
    "weka": Case("spam,1:spam / ham,2:ham", **DISJOINT),
    "tensors": Case("1,[1] / 0,[0]", **DISJOINT)._replace(
        warnings=("decorated_classes", "disjoint_classes")
    ),
    "one of two differs": Case(
        " / ".join(["spam,spam", *["ham,not_spam"] * 20]),
        {"accuracy": None},
        warnings=("disjoint_classes",),
    ),
    "aliases": Case(
        LABELS,
        {"accuracy": 1, "classes": ["ham", "spam"]},
        {"aliases": {"LABEL_1": "spam", "LABEL_0": "ham"}},
    ),
    "aliases with =": Case("<=50K.,<=50K", {"accuracy": 1}, {"aliases": {"<=50K.": "<=50K"}}),
    "aliases of scores": Case(
        "spam,.2,.8 / ham,.7,.3",
        {"accuracy": 1, "classes": ["ham", "spam"]},
        {"aliases": {"LABEL_1": "spam", "LABEL_0": "ham"}},
        header="actual,score_LABEL_0,score_LABEL_1",
    ),
    **missing("NA"),
    **missing("\\N"),
    **missing("NULL"),
    **missing("-100"),
    "NA on both sides": Case(
        "1,1 / NA,NA / 0,0 / NA,0", {"accuracy": None}, warnings=("missing_value_as_class",)
    ),
    "North America": Case("NA,NA / EU,EU / NA,EU", {"pairs": 3}),
    "minus one": Case("-1,1 / 1,1", {"accuracy": 0.5}),
    "ignored rows": Case(
        "1,1,.9,a / 1,NA,.2,b / NA,NA,,a / 0,0,.1,c",
        {"pairs": 2, "accuracy": 1, "ignored": 2, "classes": ["0", "1"], "held_outcomes": 0},
        {"ignore": ["NA"]},
        header="actual,prediction,score,id",
    ),
    "no score": Case(
        "1,1,.9 / 1,0,NA / 0,0,.1 / 0,0,.2 / 1,1,\\N",
        {"accuracy": 0.8},
        warnings=("scores_incomplete",),
    ),
    "confidences": Case(CONFIDENCES, {"roc_auc": None}, warnings=("score_looks_like_confidence",)),
    "confidences declared": Case(CONFIDENCES, {"roc_auc": 1}, {"score_is": "confidence"}),
    "confidences of words": Case(
        "b,b,.8 / b,a,.6 / a,a,.95 / a,a,.55",
        {"roc_auc": 0.75},
        {"score_is": "confidence", "classes": ["a", "b"], "positive": "b"},
    ),
    "a high threshold": Case("1,1,.95 / 1,1,.91 / 0,0,.8 / 1,0,.6", {"roc_auc": 2 / 3}),
    "logits": Case(LOGITS, {"roc_auc": 7 / 9, "pairs": 6}, {"score_is": "logit"}),
    "logits of classes": Case(
        "a,5,3,-800 / b,-1,900,2 / c,0,-1,-2",
        {"accuracy": 2 / 3, "classes": ["a", "b", "c"]},
        {"score_is": "logit"},
        header="actual,score_a,score_b,score_c",
    ),
    "folds": Case(expected={"pairs": 2, "accuracy": None}, warnings=("repeated_ids",), **FOLDS),
    "folds as no id": Case(expected={"pairs": 6}, keys={"fields": {"id": None}}, **FOLDS),
    "folds of equal rows": Case(
        "1,1,1 / 1,1,1 / 1,1,1 / 0,0,2 / 0,0,2 / 0,0,2", {}, {}, ("repeated_ids",), FOLDS["header"]
    ),
    "one id for two cases": Case(
        "1,1,a / 0,0,a", {"accuracy": None}, {}, ("repeated_ids",), FOLDS["header"]
    ),
    "retries": Case("1,1,a / 0,0,b / 1,1,a / 0,0,b", {"pairs": 2}, header=FOLDS["header"]),
    "a true class outside": Case(
        "a,a / c,a / c,b / a,d",
        {"pairs": 1, "unknown_actuals": 2},
        {"classes": ["a", "b"]},
        ("rows_left_out",),
    ),
    "times": Case(
        "1,1,202603041000 / 1,1,1965-09-26 / 0,0,20260304100000 / 0,1,NaT / 0,0,-86400",
        {"pairs": 5},
        header="actual,prediction,timestamp",
    ),
}
each_case = pytest.mark.parametrize("name", CASES)
# With `send`, these are the monitor's to say.
LEFT_TO_THE_MONITOR = ("classes", "positive")


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    def run(verb, text, *flags):
        (tmp_path / "events.csv").write_text(text)
        return saved.command(capfd, monkeypatch, verb, tmp_path / "events.csv", *flags)

    return run


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    models = {}
    for number, case in enumerate(CASES.values()):
        own = {key: case.keys[key] for key in LEFT_TO_THE_MONITOR if key in case.keys}
        models |= {f"http{number}": case.model, f"send{number}": case._replace(keys=own).model}
    with Service(tmp_path_factory.mktemp("meanings"), json.dumps({"models": models})) as running:
        yield running


@each_case
def test_report(name, command):
    status, out, err = command("report", CASES[name].text, *CASES[name].flags, "--format=json")
    if f"{name} ignored" in CASES and name != "-100":  # beside numbers, such a word needs no flag
        name += " ignored"
    if None in CASES[name].expected.values():  # what is withheld live is refused in a file
        assert (status, out) == (2, "")
    else:
        assert status == 0, err
        CASES[name].check(json.loads(out))


@each_case
def test_python_at_once_and_one_by_one(name):
    case = CASES[name]
    many, single = (Monitor({"models": {"m": case.model}}) for _ in range(2))
    rejected = many.observe_many(case.records).rejected
    for record in case.records:
        try:
            single.observe(**record)
        except InputError:
            rejected -= 1
    case.check(figures(many))
    assert (figures(single)["per_class"], rejected) == (figures(many)["per_class"], 0)
    assert all(f'evalmon_warning{{code="{code}"' in scrape(single) for code in case.warnings)


@each_case
def test_kafka_workers(name):
    fleet = Fleet(validate({"models": {"m": CASES[name].model}}))
    for record in CASES[name].records:
        fleet.send(record)
    CASES[name].check(fleet.model().report())


@each_case
def test_http_and_send(name, service, command):
    case, number = CASES[name], list(CASES).index(name)
    flags = [flag for flag in case.flags if not flag.startswith("--positive")]
    send = partial(command, "send", case.text, "--url", service.url)
    assert send("--model", f"http{number}")[0] == 0
    case.check(service.report(f"http{number}", "total"))
    status, out, err = send("--model", f"send{number}", *flags)
    assert status == 0, err
    assert ("ignored 2" in out) == ("ignored" in case.expected)
    if name != "a true class outside":
        case.check(service.report(f"send{number}", "total"), but=["ignored"])


@pytest.mark.parametrize("year", [1965, 2025])
def test_replay_reads_the_flags_and_any_year(year, command, tmp_path):
    rule = {"name": "Poor", "metric": "roc_auc", "window": "day", "below": 0.6, "min_support": 1}
    silent = {"name": "Silent", "no_outcomes_for": "90m"}
    own = config({"alerts": [rule, silent]}, windows={"day": {"duration": "1d"}})
    (tmp_path / "config").write_text(yaml.safe_dump(own))
    rows = ["NA,yes,3", "NA,yes,3", "NA,yes,3", "yes,yes,2", "0,False,-1", "0,yes,4", "0,NA,9"]
    text = "actual,prediction,score,timestamp\n" + "".join(
        f"{row},{year}0304{hour:02}00\n" for hour, row in enumerate(rows)
    )
    flags = "--ignore=NA", "--alias=yes=1", "--score-is=logit", "--format=json"
    status, out, err = command("replay", text, "--config", tmp_path / "config", *flags)
    found = json.loads(out)
    assert (status, found["rejected"]) == (0, 0), err
    assert [(own["time"], own["state"]) for own in found["transitions"]] == [
        (f"{year}-03-04T01:30:00Z", "firing"),
        (f"{year}-03-04T03:00:00Z", "resolved"),
        (f"{year}-03-04T05:00:00Z", "firing"),
    ]


def test_logits_are_refused_with_the_flag_that_reads_them(command, service):
    text = Case(LOGITS, {}).text
    status, _, err = command("report", text)
    assert status == 2 and "--score-is logit" in err
    status, _, err = command("send", text, "--url", service.url, "--model", "send0")
    assert status == 2 and "logits" in err and "the flag is --score-is" in err
    monitor = monitor_of()
    monitor.observe_many(Case(LOGITS, {}).records)
    assert "set `score_is`" in figures(monitor)["warnings"][0]["message"]


def test_the_text_report_gives_its_warnings_above_the_figures(command):
    case = CASES["a true class outside"]
    out = command("report", case.text, *case.flags)[1]
    assert out.index("true class outside the declared ones: 2") < out.index("Confusion matrix")


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"ignore": [1]}, "both `classes` and `ignore`"),
        ({"aliases": {"yes": 2}}, "not one of the classes"),
        ({"aliases": {"a": "b", "b": 1}}, "itself an alias"),
        ({"classes": None, "positive": "x", "ignore": ["x"]}, "under `ignore`"),
        ({"score_is": "logits"}, "logit"),
    ],
)
def test_a_config_that_contradicts_itself_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        monitor_of(**keys)


def test_scores_that_cannot_predict_say_what_would_help(command):
    text = "actual,score\n1,.9\n0,.2\nNA,.4\n"
    assert "1 awaiting" in command("report", text)[1]
    placeholder = text.replace("NA", "-100")
    assert "--ignore" in command("report", placeholder)[2]
    assert "1 awaiting" in command("report", placeholder, "--ignore=-100")[1]
    assert "--field prediction=" in command("report", text, "--score-is=confidence")[2]


def test_declaring_both_spellings_keeps_them_apart():
    monitor = monitor_of(classes=[0, 1, True])
    monitor.observe_many({"actual": [1, True], "prediction": [True, True]})
    assert figures(monitor)["matrix"] == [[0, 0, 0], [0, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize("rule", [{"below": 0.5, "window": "total"}, {"falls_below": 0.9}])
def test_a_rule_on_class_1_watches_true(rule):
    rule = {"name": "Low", "metric": "recall", "class": 1, **rule}
    monitor = monitor_of(classes=None, top={"alerts": [rule]})
    for _ in range(30):
        monitor.observe_many({"actual": [True] * 1000, "prediction": [False] * 1000})
    assert [alert["state"] for alert in monitor.alerts()] == ["firing"]


def test_workers_take_false_for_the_0_that_an_assumption_names():
    outcomes = {"assume": {"class": 0, "after": "1m", "when_predicted": [0]}}
    fleet = Fleet(validate(config(classes=None, outcomes=outcomes)))
    fleet.send({"id": 1, "prediction": False}, {"id": 2, "prediction": True})
    fleet.wait(120)
    assert fleet.model().report()["matrix"] == [[1, 0], [0, 0]]


def test_a_confidence_of_three_classes_and_the_other_class_s_score_are_warned_of():
    monitor = monitor_of(classes=list("abc"), positive="a", score_is="confidence")
    monitor.observe_many({"prediction": list("abc"), "actual": list("abc"), "score": [0.9] * 3})
    assert "score_<class>" in figures(monitor)["warnings"][0]["message"]
    monitor = monitor_of()
    monitor.observe_many(
        {"prediction": [0, 1] * 10, "actual": [0, 1] * 10, "score": [0.9, 0.2] * 10}
    )
    assert "--positive" in figures(monitor)["warnings"][0]["message"]

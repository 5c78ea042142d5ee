import json
import random
import re
from functools import partial

import pytest
import yaml
from sklearn.metrics import confusion_matrix

from monitor.formats import files
from monitor.runners.files.reading.count import count
from monitor.runners.files.reading.options import ReportOptions
from tests.support import saved
from tests.support.basics import HOSTILE, dataset, run
from tests.support.monitors import config

BANK = [[11683, 294], [1032, 555]]


@pytest.fixture
def report(capfd, monkeypatch):
    return partial(saved.command, capfd, monkeypatch, "report")


@pytest.fixture
def figures(report):
    def of(*arguments):
        status, out, err = report(*arguments, "--format", "json")
        assert status == 0, err
        return json.loads(out)

    return of


@pytest.fixture
def file(tmp_path):
    def write(content, name="events.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def test_the_bank_data_gives_its_published_figures(figures):
    found = figures(dataset("bank_marketing.csv"), "--positive", "yes")
    assert (found["classes"], found["matrix"]) == (["no", "yes"], BANK)
    assert found["roc_auc"] == pytest.approx(0.90487, abs=4e-4)
    assert [round(found["macro"][key], 2) for key in ("precision", "recall")] == [0.79, 0.66]


def test_predictions_and_shuffled_outcomes_join_in_either_order(figures, tmp_path):
    paths = saved.split_bank(dataset("bank_marketing.csv"), tmp_path)
    for order in (paths, paths[::-1]):
        found = figures(*order)
        assert (found["matrix"], found["activity"]["duplicate_outcomes"]) == (BANK, 500)


def test_scores_alone_take_their_classes_from_the_outcomes(figures):
    found = figures(dataset("electricity.csv"), "--positive", "up")
    assert found["matrix"] == [[22507, 663], [10754, 6588]]


@pytest.mark.parametrize("content", (saved.FILES | saved.BOOLEAN_FILES).values(), ids=lambda _: "")
def test_each_way_of_saving_gives_the_same_report(figures, file, content):
    found = figures(file(content, "events"), "--segment", "city")
    assert (found["matrix"], found["roc_auc"]) == (saved.MATRIX, 0.6875)
    assert found["segments"]["city"]["Zürich"]["matrix"] == [[3, 0], [1, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_skipping_the_join_changes_nothing(file, seed):
    draw = random.Random(seed)
    lines, first, last = ["id,prediction,actual"], {}, {}
    for _ in range(200):
        id, predicted, actual = draw.randrange(300), draw.choice("ab "), draw.choice("ab ")
        lines.append(f"{draw.choice(['{}', '{}.0', ' {}']).format(id)},{predicted},{actual}")
        if predicted != " ":
            first.setdefault(id, predicted)
        if actual != " ":
            last[id] = actual
    path, request = file("\n".join(lines)), ReportOptions()
    counted = count(lambda _: files.read([path], request.base, block=300), request, 2e9)
    found, both = counted.snapshot().model().report(), first.keys() & last.keys()
    expected = confusion_matrix([last[id] for id in both], [first[id] for id in both])
    assert found["matrix"] == expected.tolist()
    assert found["awaiting_outcome"] == len(first) - len(both)
    # An outcome whose id has only blank predictions is a case that the model left unanswered.
    assert found["activity"]["held_outcomes"] == 0 < found["unanswered_share"]


def test_a_repeated_pair_counts_once(figures, file):
    assert figures(file("id,prediction,actual\n7,1,1\n8,0,0\n7.0,1,1\n"))["pairs"] == 2


def test_models_and_versions_are_never_pooled(figures, report, file):
    path = file("model,version,prediction,actual\na,1,1,1\na,2,0,1\na,2,0,0\nb,1,1,0\n")
    found = [(r["model"], r["version"], r["pairs"]) for r in figures(path)["reports"]]
    assert found == [("a", "1", 1), ("a", "2", 2), ("b", "1", 1)]
    assert figures(path, "--model", "a", "--version", "2")["pairs"] == 2
    assert report(path)[1].count("Confusion matrix") == 3


def test_a_column_named_model_can_be_the_version(figures, file):
    path = file("model,prediction,actual\na,1,1\nb,1,0\n")
    assert [r["version"] for r in figures(path, "--field", "version=model")["reports"]] == [
        "a",
        "b",
    ]


def test_outcomes_that_name_no_model_join_the_only_one(figures, file):
    predictions = file("model,id,score\nfraud,1,0.9\nfraud,2,0.4\n")
    outcomes = file("id,actual\n1,1\n2,1\n", "outcomes.csv")
    assert figures(predictions, outcomes)["matrix"] == [[0, 0], [1, 1]]
    assert figures(predictions, outcomes, "--threshold", "0.4")["matrix"] == [[0, 0], [0, 2]]


def test_a_config_gives_classes_fields_and_assumptions_but_not_windows(figures, file):
    document = config(
        classes=["legit", "fraud"],
        fields={"actual": "y"},
        windows={"recent": {"last": 1}},
        outcomes={"assume": {"class": "legit", "after": "1d"}},
    )
    path = file("id,timestamp,p,y\n1,2024-01-01,FRAUD,fraud\n2,2024-01-01,fraud,\n")
    flags = "--config", file(yaml.safe_dump(document), "c.yaml"), "--field", "prediction=p"
    assert figures(path, *flags)["matrix"] == [[0, 1], [0, 1]]


def test_rows_left_out_are_counted_and_explained(report, file):
    path = file("prediction,actual\n1,1\n0.99,1\n1,0,1\n0,0\n1,1\n")
    status, out, err = report(path)
    assert status == 0
    assert "3 pairs" in out
    assert "left out 2 of 5 rows" in err
    assert f"{path}, row 2: prediction '0.99' looks like a score" in err
    assert f"{path}, row 3: the row has more cells" in err


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        ("p,y\n1,1\n", [], "--field prediction=p"),
        ("prediction,note\n1,hello\n", [], "'prediction', 'note'.*--field actual=COLUMN"),
        ("id,actual,p\n1,1,1\n", [], "--field prediction=p"),
        ("prediction,actual\n1,1\n", ["--field", "actual=y"], "no column 'y'"),
        ("prediction,actual\n1,1\n", ["--field", "actuel=y"], "did you mean 'actual'"),
        ("prediction,actual\n1,1\n", ["--segment", "city"], "no column 'city'"),
        ("prediction,actual\n1,1\n", ["--version", "2"], "no version '2'"),
        ("prediction,actual\n1,1\n", ["--threshold", "50"], "threshold"),
        ("prediction,actual,actual\n1,1,0\n", [], "several columns"),
        ("prediction,actual\nyes,no\n", ["--positive", "yess"], "did you mean 'yes'"),
        ("prediction,actual\n" + "0,0\n1,1\n0.3,1\n" * 3, [], "looks like a score"),
        ("timestamp,prediction,actual\n03/04/2024,1,1\n", [], "timestamp_format"),
        ("score,actual\n0.3,a\n0.6,b\n", [], "--positive CLASS, one of 'a', 'b'"),
        ("score,actual\n0.3,a\n0.6,b\n0.6,c\n", ["--positive", "a"], "two classes"),
        ("prediction,actual\n", [], "no rows"),
        ("", [], "no rows"),
        (saved.CLEAN, ["--encoding", "nonsense"], "not a text encoding"),
    ],
)
def test_a_mistake_stops_with_its_fix(report, file, content, flags, words):
    status, out, err = report(file(content), *flags)
    assert (status, out) == (2, "")
    assert re.search(words, err), err


def test_flags_settle_encoding_and_dates(figures, file):
    content = saved.text(timestamp=lambda t: f"{t:%d/%m/%Y}").encode("utf-16")
    flags = "--encoding", "utf-16", "--timestamp-format", "%d/%m/%Y"
    assert figures(file(content), *flags)["matrix"] == saved.MATRIX


def test_a_positive_class_may_be_given_in_another_letter_case(figures, file):
    report = figures(file("prediction,actual\nyes,yes\nno,yes\n"), "--positive", "Yes")
    assert report["per_class"]["Yes"]["recall"] == 0.5


def test_the_text_labels_its_axes_and_shows_undefined_as_a_dash(report, file):
    out = report(file("prediction,actual\n" + "0,0\n" * 9 + "0,1\n"))[1]
    assert "actual \\ predicted" in out
    assert re.search(r"^  1 +- +0\.000 \[0\.000, 0\.793\]", out, re.MULTILINE)
    assert re.search(r"accuracy +0\.900 .* majority baseline 0\.900", out)


def test_hostile_names_stay_text(report, file):
    names = [*HOSTILE, "\x1b[2J", "[bold]x[/]", "\u202e"]
    rows = [{"prediction": n, "actual": n, "city": n, "version": names[4]} for n in names]
    out = report(file(json.dumps(rows), "events.json"), "--segment", "city")[1]
    assert out.replace("\n", "").isprintable()
    assert all(shown in out for shown in ("two\\nlines", "\\x1b[2J", "[bold]x[/]"))


def test_many_classes_show_the_worst_confusions(report, file):
    rows = "".join(f"c{n},c{n}\n" for n in range(300))
    out = report(file("prediction,actual\n" + rows + "c1,c2\n" * 5))[1]
    assert re.search(r"c2 +c1 +5\n", out)
    assert len(out.splitlines()) < 90


def test_advice_follows_its_flags(figures, file):
    found = figures(file(saved.CLEAN), "--required-recall", "0.75")
    assert found["threshold_advice"]["best_precision"]["threshold"] == 0.5


def test_html_is_one_document(report, file):
    status, out, _ = report(file(saved.CLEAN), "--format", "html")
    assert status == 0
    assert out.lower().startswith("<!doctype html>")
    assert '<figure class="chart">' in out


def test_standard_input_can_be_joined():
    done = run("report", "-", "--format", "json", input="id,prediction,actual\n1,a,\n1,,a\n")
    assert json.loads(done.stdout)["matrix"] == [[1]]

"""Several reviewers' opinions of one case give the same figures live and from files."""

import numpy as np
import pytest
from sklearn.metrics import recall_score

from monitor import report
from tests.support.monitors import figures, monitor_of

CASES = 4000


def story():
    """Predictions with a recall of 0.7, and the labels of three reviewers who err 1 time in 20."""
    random = np.random.default_rng(0)
    truth = random.random(CASES) < 0.1
    flagged = random.random(CASES) < np.where(truth, 0.7, 0.02)
    labels = {name: truth ^ (random.random(CASES) < 0.05) for name in ("r1", "r2", "r3")}
    return flagged, labels | {"judge": random.random(CASES) < 0.3}


def both_ways(flagged, labels, precedence=()):
    rows = [{"id": n, "prediction": int(flag)} for n, flag in enumerate(flagged)]
    for name, said in labels.items():
        rows += [{"id": n, "actual": int(each), "reviewer": name} for n, each in enumerate(said)]
    (monitor := monitor_of(outcomes={"precedence": list(precedence)})).observe_many(rows)
    return figures(monitor), report(rows, precedence=precedence).to_dict()


@pytest.mark.parametrize("precedence", [(), ("*", "judge")])
def test_the_majority_stands_and_a_judge_overwrites_no_person(precedence):
    flagged, labels = story()
    people = [labels[name] for name in ("r1", "r2", "r3")]
    if not precedence:
        del labels["judge"]
    for found in both_ways(flagged, labels, precedence):
        recall = found["per_class"]["1"]["recall"]
        assert recall == pytest.approx(recall_score(np.sum(people, axis=0) >= 2, flagged))
        assert recall > 0.6 > recall_score(people[-1], flagged)


def test_a_tie_waits_for_one_more_and_agreement_is_reported():
    flagged, labels = story()
    agree = labels["r1"] == labels["r2"]
    for found in both_ways(flagged, {name: labels[name] for name in ("r1", "r2")}):
        assert (found["pairs"], found["awaiting_outcome"]) == (agree.sum(), (~agree).sum())
        assert found["activity"]["reviewer_agreement"] == pytest.approx(agree.mean())

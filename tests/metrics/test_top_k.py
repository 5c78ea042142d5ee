"""Top-k accuracy equals scikit-learn's, by every way in and wherever figures are shown."""

import numpy as np
import pytest
from sklearn.metrics import top_k_accuracy_score

from monitor import report
from tests.support.basics import Clock, run
from tests.support.monitors import config, monitor_of, scrape
from tests.support.servers import ServiceInThread

CLASSES = list("abcdefgh")


@pytest.fixture(params=["scores", "ranked lists"])
def case(request):
    """Some records, and their true top-k accuracies."""
    random = np.random.default_rng(3)
    actual = random.integers(len(CLASSES), size=600)
    scores = random.dirichlet(np.ones(len(CLASSES)), 600) + 0.1 * np.eye(len(CLASSES))[actual]
    scores /= scores.sum(axis=1, keepdims=True)
    records = [
        {"id": n, "actual": CLASSES[code], "shop": "xy"[n % 2]} for n, code in enumerate(actual)
    ]
    for record, row in zip(records, scores.tolist(), strict=True):
        if request.param == "scores":
            record |= {f"score_{name}": score for name, score in zip(CLASSES, row, strict=True)}
        else:
            record["prediction"] = [CLASSES[index] for index in np.argsort(row)[::-1][:5]]

    def truth(rows=slice(None)):
        return {str(k): top_k_accuracy_score(actual[rows], scores[rows], k=k) for k in (3, 5)}

    return records, truth


def test_a_report_has_it_overall_and_in_segments(case):
    records, truth = case
    found = report(records, top_k=[3, 5], segments="shop").to_dict()
    assert found["top_k_accuracy"] == pytest.approx(truth())
    assert found["segments"]["shop"]["y"]["top_k_accuracy"] == pytest.approx(
        truth(slice(1, None, 2))
    )


def test_live_it_follows_late_and_corrected_outcomes_into_windows_scrape_and_rules(case):
    records, truth = case
    rule = {"name": "Low", "metric": "top_3_accuracy", "window": "total"}
    rules = [rule | {"below": truth()["3"] + 0.01}, rule | {"name": "Lower", "below": 0.3}]
    windows = {"total": {"lifetime": True}, "recent": {"last": 100}}
    monitor = monitor_of(
        clock := Clock(), {"alerts": rules}, classes=CLASSES, top_k=[3, 5], windows=windows
    )
    monitor.observe_many([{k: v for k, v in r.items() if k != "actual"} for r in records])
    monitor.observe_many([{"id": record["id"], "actual": "a"} for record in records])
    clock.now += 60
    monitor.observe_many([{"id": record["id"], "actual": record["actual"]} for record in records])
    for window, rows in (("total", slice(None)), ("recent", slice(-100, None))):
        found = monitor.report(window=window).to_dict()["top_k_accuracy"]
        assert found == pytest.approx(truth(rows))
    series = [line for line in scrape(monitor).splitlines() if "top_k_accuracy_ratio{" in line]
    (line,) = [line for line in series if 'k="3"' in line and 'window="total"' in line]
    assert float(line.split()[-1]) == pytest.approx(truth()["3"])
    states = {alert["name"]: alert["state"] for alert in monitor.alerts()}
    assert (states["Low"], states["Lower"]) == ("firing", "ok")


@pytest.mark.parametrize("flags", [[], ["--alias=A1=a"]])
def test_send_keeps_a_ranked_list(tmp_path, flags):
    first = "A1" if flags else "a"
    (path := tmp_path / "e.csv").write_text(f"actual,prediction\nb,{first}|b|c\nd,{first}|b|c\n")
    with ServiceInThread(tmp_path, config(classes=CLASSES, top_k=[3])) as service:
        assert (
            run("send", path, "--url", service.url, "--config", service.config, *flags).returncode
            == 0
        )
        assert service.report("m", "total")["top_k_accuracy"] == {"3": 0.5}

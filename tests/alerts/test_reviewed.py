"""Rules and explanations on a model whose outcomes are drawn for review."""

import numpy as np

from monitor.queries import explain
from monitor.queries.ranges import Range
from tests.support.review_streams import Team

RULES = [
    {"name": "Floor", "metric": "recall", "window": "week", "below": 0.6},
    {"name": "Fall", "metric": "recall", "falls_below": "baseline"},
]


def test_a_fall_in_recall_is_paged_and_explained_and_users_reports_page_nobody():
    team, fired = Team(top={"alerts": RULES}, per_day=1000, guide="judge", segments=["shop"]), {}
    for day in range(15):
        is_app = np.arange(3000) % 2 == 0
        recall = np.where(is_app & (day >= 9), 0.1, 0.8)
        known = len(team.misses)
        team.predict(3000, recall=recall, shop=np.where(is_app, "app", "web").tolist())
        team.label(team.misses[known::2] if day >= 4 else [])
        team.review()
        team.engine.evaluate(team.now)
        for alert in team.engine.alerts.statuses:
            if alert.state == "firing":
                fired.setdefault(alert.name, day)
    assert fired.keys() == {"Floor", "Fall"}
    assert min(fired.values()) >= 9
    found = explain.explain(Range(team.model, ""), "recall").to_dict()
    assert found["slices"][0]["value"] == "app"

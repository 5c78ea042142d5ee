"""A stream with a known truth, and a team that reviews what a monitor draws from it."""

import numpy as np

from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Columns, Records
from monitor.queries import review
from tests.support.monitors import config

DAY, HOUR = 86400, 3600
MONDAY = 1_800_230_400
WINDOWS = {"total": {"lifetime": True}, "week": {"duration": "7d"}, "recent": {"last": 1000}}


def cases(random, times, recall=0.7, first=0, prevalence=0.1):
    """Predictions at some times, as columns, with the truth under `truth` and a good `judge`."""
    size = len(times)
    truth = random.random(size) < prevalence
    flagged = random.random(size) < np.where(truth, recall, 0.02)
    passed = np.where(truth, random.beta(2, 3, size), random.beta(1, 12, size)) / 2
    return {
        "id": [f"c{n}" for n in range(first, first + size)],
        "timestamp": np.asarray(times, float),
        "score": np.where(flagged, random.uniform(0.5, 1, size), passed).round(4),
        "truth": truth * 1,
        "judge": (random.random(size) < np.where(truth, 0.85, 0.05)) * 1,
    }


class Team:
    """An engine whose model `m` draws `per_day` cases, and the truth of all that it was sent."""

    def __init__(self, seed=0, per_day=300, guide=None, top=None, store=None, **model):
        self.random, self.now, self.store = np.random.default_rng(seed), MONDAY, store
        model = {"windows": WINDOWS, "review": {"per_day": per_day, "guide": guide}} | model
        self.config = config(top, **model)
        self.engine = Engine(validate(self.config), self.now, store)
        self.truth, self.hits, self.misses = {}, [], []

    def predict(self, size, hours=24, recall=0.7, **columns):
        """Send the predictions of the next hours, and give them."""
        times = self.now + np.sort(self.random.random(size)) * hours * HOUR
        sent = cases(self.random, times, recall, len(self.truth)) | columns
        ids, is_positive = np.array(sent["id"]), sent["truth"] == 1
        self.truth |= zip(sent["id"], sent["truth"].tolist(), strict=True)
        self.hits += ids[is_positive & (sent["score"] >= 0.5)].tolist()
        self.misses += ids[is_positive & (sent["score"] < 0.5)].tolist()
        self.wait(hours)
        self.send(Columns(sent))
        return sent

    def wait(self, hours):
        """Let time pass in steps, so that it is not taken for a jump of the clock."""
        for self.now in range(self.now + 60, self.now + hours * HOUR + 1, 60):  # noqa: B020
            self.engine.clock.move(self.now)

    def send(self, table):
        assert self.engine.apply(table, self.now).clean

    def label(self, ids):
        self.send(Records([{"id": id_, "actual": self.truth[id_]} for id_ in ids]))

    def waiting(self, limit=None):
        return [case["id"] for case in review.cases(self.model, limit)]

    def review(self, limit=None):
        self.label(ids := self.waiting(limit))
        return ids

    @property
    def model(self):
        return self.engine.snapshot(self.now).model("m")

    @property
    def true_recall(self):
        return len(self.hits) / (len(self.hits) + len(self.misses))

    def report(self, window="total", version=None):
        return self.model.report(window, version)

    def recall(self, window="total", version=None):
        """The reported recall, and its interval."""
        figures = self.report(window, version)["per_class"]["1"]
        return figures["recall"], figures["recall_interval"]

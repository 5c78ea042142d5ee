"""A phishing classifier in use: its predictions at once, and their outcomes a second later."""

import random
import uuid
from collections import deque
from typing import Any, NamedTuple

from river import datasets, linear_model, preprocessing

from monitor.interfaces.client import Client

FAULT = "the mobile client now reports popup_window = 1 for every page"
_BROKEN = {"popup_window": 1.0}
_TRAINING_ROWS = 600
_PASSES = 3
_OUTCOME_DELAY = 1.0
_CLIENTS = ("web", "mobile")
_CLASSES = ("benign", "phishing")


class _Page(NamedTuple):
    """A web page's score, its score under the fault, and its true class."""

    score: float
    faulty_score: float
    actual: str


class Traffic:
    """Trains on half of river's phishing data, and scores pages drawn from the other half."""

    def __init__(self) -> None:
        rows = list(datasets.Phishing())
        self._model: Any = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        for features, truth in rows[:_TRAINING_ROWS] * _PASSES:
            self._model.learn_one(features, truth)
        self._pages = [
            _Page(self._score(features), self._score(features | _BROKEN), _CLASSES[truth])
            for features, truth in rows[_TRAINING_ROWS:]
        ]
        self._random = random.Random(0)
        self._pending: deque[tuple[float, str, str]] = deque()

    def past(self, seconds: int, pages: int, now: float) -> list[dict[str, Any]]:
        """Scored pairs with no fault, spread evenly over the `seconds` before `now`."""
        return [
            {
                "timestamp": now - seconds * (1 - number / pages),
                "score": page.score,
                "actual": page.actual,
                "client": self._random.choice(_CLIENTS),
            }
            for number, page in enumerate(self._random.choices(self._pages, k=pages))
        ]

    def send(self, client: Client, pages: int, faulty: bool, now: float) -> None:
        """Send predictions for some pages, and the outcomes that are now due.

        One outcome in twenty is sent twice, to show that a duplicate is not counted.
        """
        for page in self._random.choices(self._pages, k=pages):
            source, key = self._random.choice(_CLIENTS), uuid.uuid4().hex
            score = page.faulty_score if faulty and source == "mobile" else page.score
            client.predict(id=key, score=score, client=source)
            self._pending.append((now + _OUTCOME_DELAY, key, page.actual))
        while self._pending and self._pending[0][0] <= now:
            _, key, actual = self._pending.popleft()
            for _ in range(1 + (self._random.random() < 0.05)):
                client.outcome(id=key, actual=actual)

    def _score(self, features: dict[str, float]) -> float:
        return float(self._model.predict_proba_one(features)[True])

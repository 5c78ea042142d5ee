"""Reads a metric as a sequence of Bernoulli trials, each a success or a failure.

For recall, say, each actual case of the class is a trial, which fails if the model missed it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.counting.counts.changes import stack
from monitor.events.fields.classes import default_positive
from monitor.events.vocabulary import UNSEEN, Vocabulary

Mask = NDArray[np.bool_]
# Which pairs are trials of each metric, given which of them are actually of the class and which
# were predicted as it. A trial fails if those two differ.
_IS_TRIAL: dict[str, Callable[[Mask, Mask], Mask]] = {
    "recall": lambda actual, predicted: actual,
    "precision": lambda actual, predicted: predicted,
    "f1": lambda actual, predicted: actual | predicted,
    "specificity": lambda actual, predicted: ~actual,
    "accuracy": lambda actual, predicted: np.ones(len(actual), bool),
}


class Steps(Struct, frozen=True, eq=False, array_like=True):
    """What a detector takes in. Each step is a single trial, or a whole bucket of trials."""

    failures: NDArray[Any]
    trials: NDArray[Any]
    """The trials in each step. -1 withdraws a trial whose assumed outcome has been replaced."""
    keys: NDArray[Any]
    """One column with the key of each step's detector, or no column if the rule has only one."""
    weights: NDArray[Any] | None = None
    """Four columns: the total weight of a step's successes and of its failures, and then the unit
    of each. A unit is the largest weight of one such trial: see `weighting.py`."""

    def __len__(self) -> int:
        return len(self.trials)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Steps":
        weights = None if self.weights is None else self.weights[rows]
        return Steps(self.failures[rows], self.trials[rows], self.keys[rows], weights)

    @property
    def failure_rate(self) -> float:
        """The failure rate over all the steps, weighted if they have weights."""
        if self.weights is None:
            return int(self.failures.sum()) / int(self.trials.sum())
        successes, failures = self.weights[:, :2].sum(axis=0, dtype=np.float64).tolist()
        return float(failures / (successes + failures))


def singles(failed: Mask, weights: NDArray[Any] | None = None) -> Steps:
    """One step for each trial."""
    if weights is not None:
        weights = (np.column_stack([~failed, failed] * 2) * weights[:, None]).astype(np.float32)
    keys = np.zeros((len(failed), 0), np.uint16)
    return Steps(failed.view(np.uint8), np.ones(len(failed), np.uint8), keys, weights)


def bucket(failures: int, trials: int, weights: Sequence[float] | None = None) -> Steps:
    """One step for many trials whose order is unknown."""
    weight_row = None if weights is None else np.array([weights], np.float32)
    return Steps(np.array([failures]), np.array([trials]), np.zeros((1, 0), np.uint16), weight_row)


def joined(parts: list[Steps]) -> Steps:
    """The steps of several parts, one part after another."""
    weights = [part.weights for part in parts if part.weights is not None]
    arrays = (stack([getattr(p, name) for p in parts]) for name in ("failures", "trials", "keys"))
    return Steps(next(arrays), next(arrays), next(arrays), stack(weights) if weights else None)


def class_code(rule: AlertConfig, model: ModelConfig, vocabulary: Vocabulary) -> int | None:
    """The code of the rule's class, or None while nothing says which class that is."""
    seen = vocabulary.classes
    name = (
        rule.named_class(model)
        or model.positive_class
        # The positive class is guessed before it is seen, since a stream that has had only 0s
        # already has trials of specificity.
        or default_positive({*seen, "1"})
        or default_positive({*seen, "true"})
    )
    return seen.get(vocabulary.class_name(name), UNSEEN) if name else None


def classify(
    metric: str, code: int | None, actual: NDArray[Any], predicted: NDArray[Any]
) -> tuple[Mask, Mask]:
    """Two masks: which pairs are trials, and which would be failures if they were trials.

    `code` is the rule's class. None means accuracy over all classes.
    """
    if code is None:
        return np.ones(len(actual), bool), actual != predicted
    actual, predicted = actual == code, predicted == code
    return _IS_TRIAL[metric](actual, predicted), actual != predicted


def by_class(
    metric: str, actual: NDArray[Any], predicted: NDArray[Any]
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """The trials of every class at once: the index of each trial's pair, and the trial's class.

    A wrong pair can be two trials, one of its actual class and one of its predicted class.
    """
    right = actual == predicted
    is_trial = _IS_TRIAL[metric]
    of_actual, of_predicted = is_trial(right | True, right), is_trial(right, ~right) & ~right
    rows, side = np.column_stack([of_actual, of_predicted]).nonzero()
    return rows, np.where(side, predicted[rows], actual[rows])


def figure(metric: str | None, failure_rate: float) -> float:
    """The metric's value at a failure rate. F1 is 2J / (1 + J), where J is the success rate."""
    success = 1 - failure_rate
    return 2 * success / (1 + success) if metric == "f1" else success


def failure_rate(metric: str | None, value: float) -> float:
    """The failure rate at which the metric has this value. It is the inverse of `figure`."""
    return 1 - (value / (2 - value) if metric == "f1" else value)

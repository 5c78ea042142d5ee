"""A metric as a run of trials, each a success or a failure."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.config.alerts import AlertConfig
from monitor.config.models import ModelConfig
from monitor.counts.changes import stack
from monitor.events.classes import default_positive
from monitor.events.vocabulary import UNSEEN, Vocabulary

Mask = NDArray[np.bool_]
# From "is of the class" and "was predicted as it" to "is a trial". A trial fails if they differ.
_IS_TRIAL: dict[str, Callable[[Mask, Mask], Mask]] = {
    "recall": lambda actual, predicted: actual,
    "precision": lambda actual, predicted: predicted,
    "f1": lambda actual, predicted: actual | predicted,
    "specificity": lambda actual, predicted: ~actual,
    "accuracy": lambda actual, predicted: np.ones(len(actual), bool),
}


class Steps(Struct, frozen=True, eq=False, array_like=True):
    """What a detector takes in: single trials, or whole buckets of them."""

    failures: NDArray[Any]
    trials: NDArray[Any]
    slices: NDArray[Any]
    """For single trials, the slice code in each segment."""

    def __len__(self) -> int:
        return len(self.trials)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Steps":
        return Steps(self.failures[rows], self.trials[rows], self.slices[rows])


def singles(failed: Mask, slices: NDArray[Any] | None = None) -> Steps:
    """One step for each trial."""
    slices = np.zeros((len(failed), 0), np.uint16) if slices is None else slices
    return Steps(failed.view(np.uint8), np.ones(len(failed), np.uint8), slices)


def bucket(failures: int, trials: int) -> Steps:
    """One step for many trials whose order is unknown."""
    return Steps(np.array([failures]), np.array([trials]), np.zeros((1, 0), np.uint16))


def joined(parts: list[Steps]) -> Steps:
    """One after another. The number of segments may have changed between them."""
    return Steps(*(stack([getattr(p, name) for p in parts]) for name in Steps.__struct_fields__))


def class_code(rule: AlertConfig, model: ModelConfig, vocabulary: Vocabulary) -> int | None:
    """The code of the rule's class, or None while nothing says which class that is."""
    seen = vocabulary.classes
    name = (
        (rule.class_ and model.class_named(rule.class_))
        or model.positive_class
        # A stream of 0s has trials of specificity before its first 1.
        or default_positive({*seen, "1"})
        or default_positive({*seen, "true"})
    )
    return seen.get(name, UNSEEN) if name else None


def classify(
    metric: str, code: int | None, actual: NDArray[Any], predicted: NDArray[Any]
) -> tuple[Mask, Mask]:
    """Which pairs are trials, and which would be failures. With no `code`, accuracy is overall."""
    if code is None:
        return np.ones(len(actual), bool), actual != predicted
    actual, predicted = actual == code, predicted == code
    return _IS_TRIAL[metric](actual, predicted), actual != predicted


def figure(metric: str | None, failure_rate: float) -> float:
    """The metric, from its trials' failure rate. F1 is 2J / (1 + J) of their success rate J."""
    success = 1 - failure_rate
    return 2 * success / (1 + success) if metric == "f1" else success


def failure_rate(metric: str | None, value: float) -> float:
    """The reverse of `figure`."""
    return 1 - (value / (2 - value) if metric == "f1" else value)

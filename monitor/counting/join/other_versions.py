"""Placing each of an id's predictions in the hidden slices of `counts/other_versions.py`."""

from collections.abc import Sequence

from monitor.counting.counts.other_versions import COLUMNS, slice_code
from monitor.counting.join.matcher import Prediction
from monitor.events.vocabulary import Vocabulary


class OtherVersions:
    """Notes on each of an id's predictions what the other versions predicted for that id."""

    def __init__(self, vocabulary: Vocabulary, positive: str | None) -> None:
        self._vocabulary, self._positive = vocabulary, positive
        self._names: dict[int, str] = {}

    def __call__(self, predictions: Sequence[Prediction]) -> list[dict[str, float]]:
        """For each prediction, its slices by the name of their column."""
        positive = self._vocabulary.classes.get(self._vocabulary.class_name(self._positive or ""))
        # By name, since each worker has codes of its own for the versions.
        ordered = sorted(predictions, key=self._version_name)
        slices: list[dict[str, float]] = []
        for prediction in predictions:
            others = [other for other in ordered if other is not prediction][: len(COLUMNS)]
            codes = (
                slice_code(group, prediction.predicted, other.predicted, other.bin, positive)
                for group, other in enumerate(others)
            )
            slices.append(dict(zip(COLUMNS, codes, strict=False)))
        return slices

    def _version_name(self, prediction: Prediction) -> str:
        if prediction.version not in self._names:
            self._names |= {code: name for name, code in self._vocabulary.versions.items()}
        return self._names.setdefault(prediction.version, "")  # a forgotten one has no name

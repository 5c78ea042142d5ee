"""The one model and version in counted files that a question is about."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.core.caching import cached_property
from monitor.core.errors import InputError, one_of, quoted
from monitor.events.values import RowError
from monitor.metrics.window_stats import Classes, WindowStats
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timeline import Bucket
from monitor.queries.evening import Evened, evened
from monitor.queries.snapshot import ModelSnapshot
from monitor.queries.warnings import warnings_of
from monitor.queries.warnings.scope import Scope
from monitor.runners.files.reading.read import Reading


@dataclass(frozen=True)
class FileVersion:
    """One version of one model in some files. `code` stands for it in `Changes.version`."""

    model: ModelSnapshot
    name: str
    code: int

    @classmethod
    def of(cls, reading: Reading, version: str | None) -> "FileVersion":
        """The version that is named, or the only one. Versions are never pooled."""
        models = reading.models
        if len(models) > 1:
            one_of(None, [model.name for model in models], "model with --model")
        (model,) = models
        codes = reading.counts.engine.models[model.name].vocabulary.versions
        if not codes:
            raise InputError(f"there are no predictions for the model {quoted(model.name)}")
        version = one_of(version, codes, "version" if version else "version with --version")
        return cls(model, version, codes[version])

    @cached_property
    def template(self) -> WindowStats:
        """Empty stats with the version's classes, weights and general doubts."""
        return self.model.empty_stats(self.name)

    @cached_property
    def stats(self) -> WindowStats:
        """The version's stats over all the files."""
        return self.model.stats(self.name, self.model.config.first_window)

    def evened(
        self, buckets: Sequence[Bucket], measures: Sequence[Measure], always: bool = False
    ) -> Evened:
        """Buckets of the version's counts, corrected for delay and for review sampling."""
        return evened(self.model, self.name, buckets, measures, always)

    def measure(self, metric: str, class_name: str | None, classes: Classes) -> Measure:
        """The figure that a reader means."""
        return Measure.find(metric, classes, self.class_named(class_name))

    def class_named(self, class_name: str | None) -> str | None:
        """The class that a user names, normalized as the rows' classes are, so `1.0` is `1`."""
        try:
            return self.model.config.class_named(class_name)
        except RowError:
            return class_name

    def warnings(self) -> list[dict[str, str]]:
        """The warnings that a report on the version would have."""
        return warnings_of(Scope(self.stats, self.model, self.name))

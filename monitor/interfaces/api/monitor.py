"""The engine inside the user's own process."""

import time
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from monitor.config import load
from monitor.config.schema import Config
from monitor.core.errors import InputError
from monitor.engine import lifecycle
from monitor.engine.engine import Engine
from monitor.events.fields.label_sets import frozen
from monitor.events.fields.score_lists import SCORES
from monitor.events.row_errors import Receipt
from monitor.events.table import Columns, Records, Table
from monitor.events.values import category
from monitor.interfaces.api.fork import ForkSafeLock, fork_safe
from monitor.interfaces.api.validation_cache import ValidationCache
from monitor.metrics.goals import Goals
from monitor.queries import compare, examples, explain, reports, review
from monitor.queries.figures import Report
from monitor.queries.ranges import Range, Time
from monitor.queries.snapshot import Snapshot

if TYPE_CHECKING:
    from prometheus_client.registry import Collector

# `observe` counts the records that wait once they are this many, or this many seconds old.
_MAX_WAITING = 4096
_LONGEST_WAIT = 1.0


class Monitor:
    """Windows, the join and alert rules: in process, in memory and thread-safe.

    >>> monitor = Monitor({"models": {"spam": {"windows": {"recent": {"last": 1000}}}}})
    >>> monitor.observe(id=7, prediction="spam")
    >>> monitor.observe(id=7, actual="ham")
    >>> monitor.report("spam", "recent").to_dict()["matrix"]
    [[0, 1], [0, 0]]
    """

    def __init__(
        self, config: Mapping[str, Any] | Config, *, clock: Callable[[], float] = time.time
    ) -> None:
        """`config` has the keys of the YAML file. `clock` gives Unix seconds."""
        valid = config if isinstance(config, Config) else load.validate(dict(config))
        self._clock, self._lock = clock, ForkSafeLock()
        self._engine = Engine(valid, clock())
        self._cache = ValidationCache(self._engine.pipeline, clock)
        self._waiting: list[dict[str, Any]] = []
        self._stamps: list[float] = []
        self._multilabel = any(model.multilabel for model in valid.all_settings)

    @classmethod
    def from_yaml(
        cls, path: str | PathLike[str], *, clock: Callable[[], float] = time.time
    ) -> "Monitor":
        """A monitor with the config in a file.

        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     path = Path(folder, "monitor.yaml")
        ...     _ = path.write_text("models: {spam: {windows: {recent: {last: 1000}}}}")
        ...     monitor = Monitor.from_yaml(path)
        >>> monitor.observe("spam", prediction=1, actual=1)
        """
        return cls(load.load(path), clock=clock)

    def observe(self, model: str | None = None, **fields: Any) -> None:
        """Count one record. A bad one is counted as rejected, and raises `InputError`.

        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> monitor.observe(prediction="spam", actual="spam")
        >>> monitor.report().to_dict()["pairs"]
        1
        """
        if model is not None:
            fields["model"] = model
        if self._multilabel:  # the cache cannot hash a list, and the caller may change it later
            fields = {name: frozen(value) for name, value in fields.items()}
        # The plain lock is used where it can be: `ForkSafeLock` adds a tenth to this call's time.
        with self._lock if self._lock.must_warn else self._lock.lock:
            now, stamps = self._clock(), self._stamps
            if stamps and (len(stamps) >= _MAX_WAITING or now - stamps[0] > _LONGEST_WAIT):
                self._flush()
            if now > self._cache.expires:
                self._cache = ValidationCache(self._engine.pipeline, self._clock)
            # Records that are known to be valid wait to be counted together, which is far faster.
            if self._cache.is_valid(fields) or self._cache.is_valid(
                fields := self._cache.without_absent(fields)
            ):
                self._waiting.append(fields)
                self._stamps.append(now)
                return
            self._flush()
            for error in self._apply(Records([fields]), now).errors:
                raise InputError(error["reason"])
            self._cache.add(fields)

    def observe_many(
        self, events: Any, model: str | None = None, *, backfill: bool = False
    ) -> Receipt:
        """Count a mapping of columns, a pandas or polars DataFrame, or a list of records.

        Bad rows are rejected one by one, and the receipt lists them. With `backfill` the events are
        old ones, which teach the rules and fire none.

        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> receipt = monitor.observe_many({"prediction": [1, 0.7], "actual": [1, 0]})
        >>> receipt.accepted, receipt.rejected, receipt.errors[0]["row"]
        (1, 1, 2)
        """
        table = _table(events, self._engine.config)
        with self._lock:
            self._flush()
            return self._apply(table, self._clock(), model, backfill)

    def report(
        self,
        model: str | None = None,
        window: str | None = None,
        *,
        version: str | None = None,
        segment: str | None = None,
        value: Any = None,
        start: Time = None,
        end: Time = None,
        for_class: Any = None,
        beta: float | None = None,
        required_recall: float | None = None,
        required_precision: float | None = None,
        false_positive_cost: float | None = None,
        false_negative_cost: float | None = None,
    ) -> Report:
        """The figures of one window or, with `start` or `end`, of a range of history.

        The model, window and version may each be left out if there is only one.
        The arguments from `for_class` on say what the threshold advice is to aim for.

        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> _ = monitor.observe_many({"prediction": [1, 0], "actual": [1, 1]})
        >>> monitor.report().to_dict()["per_class"]["1"]["recall"]
        0.5
        """
        goals = Goals.read(
            {
                "for_class": for_class,
                "beta": beta,
                "required_recall": required_recall,
                "required_precision": required_precision,
                "false_positive_cost": false_positive_cost,
                "false_negative_cost": false_negative_cost,
            }
        )
        if start is None and end is None:
            model_snapshot = self._snapshot().model(model)
            return Report(reports.report(model_snapshot, window, version, segment, value, goals))
        if window is not None:
            raise InputError("give a window, or `start` and `end`, but not both")
        return Report(
            reports.range_report(self._range(model, version, start, end), segment, value, goals)
        )

    def explain(
        self,
        model: str | None = None,
        metric: str = "recall",
        *,
        for_class: Any = None,
        since: Time = None,
        version: str | None = None,
        start: Time = None,
        end: Time = None,
    ) -> dict[str, Any]:
        """When a figure got worse, unless `since` says when, and in which slice.

        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> for days_ago, hits in [(3, 90), (2, 90), (1, 50)]:
        ...     row = {"actual": 1, "timestamp": time.time() - days_ago * 86400}
        ...     _ = monitor.observe_many([row | {"prediction": int(n < hits)} for n in range(100)])
        >>> found = monitor.explain(metric="recall")
        >>> found["finding"], found["before"], found["after"]
        ('everywhere', 0.9, 0.5)
        """
        name = category(for_class, "for_class")
        return explain.answer(self._range(model, version, start, end), metric, name, since)

    def compare(
        self,
        model: str | None = None,
        metric: str | None = None,
        *,
        baseline: str,
        candidate: str,
        for_class: Any = None,
        margin: float = 0.0,
        start: Time = None,
        end: Time = None,
    ) -> dict[str, Any]:
        """Whether one version is better than another. It stays valid however often you ask.

        With no `metric`, a class's recall and precision are judged together, or else accuracy.

        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> _ = monitor.observe_many([
        ...     {"version": version, "actual": 1, "prediction": int(n < hits), "timestamp": when}
        ...     for when in range(int(time.time()) - 12 * 3600, int(time.time()), 3600)
        ...     for version, hits in [("v6", 7), ("v7", 9)]
        ...     for n in range(10)
        ... ])
        >>> found = monitor.compare(baseline="v6", candidate="v7", metric="recall")
        >>> found["verdict"], found["baseline"], found["candidate"]
        ('better', 0.7, 0.9)
        """
        old = self._range(model, baseline, start, end)
        new = Range(old.model, old.model.choose_version(candidate), start, end)
        return compare.answer(old, new, metric, category(for_class, "for_class"), margin)

    def examples(
        self,
        model: str | None = None,
        *,
        actual: Any = None,
        predicted: Any = None,
        version: str | None = None,
    ) -> list[dict[str, Any]]:
        """The newest wrong pairs, of one cell or of all. The model needs `examples`.

        >>> model = {"examples": 5, "windows": {"all": {"lifetime": True}}}
        >>> monitor = Monitor({"models": {"m": model}})
        >>> monitor.observe(id="mail-7", prediction="spam", actual="ham")
        >>> [example["id"] for example in monitor.examples(actual="ham")]
        ['mail-7']
        """
        actual, predicted = category(actual, "class"), category(predicted, "class")
        return examples.examples(self._snapshot().model(model), actual, predicted, version)

    def review(self, model: str | None = None, *, limit: int | None = None) -> list[dict[str, Any]]:
        """The cases that are drawn for review and have no outcome, in the order to review them.

        >>> monitor = Monitor({"models": {"m": {"review": {"per_day": 300}}}})
        >>> monitor.observe(id="mail-7", prediction="spam")
        >>> [case["id"] for case in monitor.review()]
        ['mail-7']
        """
        return review.cases(self._snapshot().model(model), limit)

    def _range(self, model: str | None, version: object, start: Time, end: Time) -> Range:
        model_snapshot = self._snapshot().model(model)
        return Range(model_snapshot, model_snapshot.choose_version(version), start, end)

    def delays(self, model: str | None = None, *, version: str | None = None) -> dict[str, Any]:
        """The share of each class's hits and misses that has arrived after how long.

        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> monitor.observe(id=7, prediction="spam")
        >>> monitor.observe(id=7, actual="ham")
        >>> monitor.delays()["model"]
        'm'
        """
        return self._snapshot().model(model).delays(version)

    def alerts(self) -> list[dict[str, Any]]:
        """Evaluate the rules now, and give each one's state on each slice.

        >>> rule = {"name": "Quiet", "no_predictions_for": "1h"}
        >>> config = {"models": {"spam": {"windows": {"recent": {"last": 9}}}}, "alerts": [rule]}
        >>> now = 0
        >>> monitor = Monitor(config, clock=lambda: now)
        >>> _ = monitor.alerts()
        >>> now = 3600
        >>> [alert["name"] for alert in monitor.alerts() if alert["state"] == "firing"]
        ['Quiet']
        """
        snapshot = self._evaluated()
        return [alert.to_dict(snapshot.config.external_url) for alert in snapshot.alerts]

    def incidents(self) -> list[dict[str, Any]]:
        """Evaluate the rules now, and give each time that one has fired, newest first.

        >>> rule = {"name": "Quiet", "no_predictions_for": "1h"}
        >>> config = {"models": {"spam": {"windows": {"recent": {"last": 9}}}}, "alerts": [rule]}
        >>> now = 0
        >>> monitor = Monitor(config, clock=lambda: now)
        >>> monitor.incidents()
        []
        >>> now = 3600
        >>> monitor.incidents()[0]["explanation"]
        "In model 'spam', no predictions have arrived for 1h."
        """
        page_url = self._evaluated().config.external_url
        with self._lock:
            return [
                incident.to_dict(page_url)
                for incident in self._engine.alerts.incidents.newest_first()
            ]

    def retire(
        self, model: str | None = None, *, version: str, dry_run: bool = False
    ) -> dict[str, Any]:
        """Take a version out of the scrape and resolve its alerts, until it predicts again.

        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> monitor.observe(version="v7", prediction=1)
        >>> monitor.retire(version="v7")["summary"]
        "Retired version 'v7' in model 'm': 0 firing alerts."
        """
        return self._change(lifecycle.retire, model, version, dry_run)

    def retract(
        self, model: str | None = None, *, ids: Iterable[Any], dry_run: bool = False
    ) -> dict[str, Any]:
        """Take ids that are within the horizon out of the counts, as if they had never been sent.

        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> monitor.observe(id="test-1", prediction=1, actual=0)
        >>> monitor.retract(ids=["test-1"])["summary"]
        "Retracted 1 id in model 'm': 1 prediction."
        """
        return self._change(lifecycle.retract, model, ids, dry_run)

    def forget(
        self,
        model: str | None = None,
        *,
        version: str | None = None,
        segment: str | None = None,
        value: Any = None,
        every_value: bool = False,
        class_: Any = None,
        all: bool = False,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """Delete the counts and the text of a version, a segment's value, a class, or all.

        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> monitor.observe(prediction="sapm", actual="ham")
        >>> monitor.forget(class_="sapm")["summary"]
        "Forgot class 'sapm' in model 'm': 1 prediction, 0 firing alerts, 0 incidents."
        """
        target = lifecycle.Target(version, segment, value, every_value, class_, all)
        return self._change(lifecycle.forget, model, target, dry_run)

    def _change(self, action: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        with self._lock:
            self._flush()
            self._engine.advance(self._clock())
            # A model, version or class that the cache knows may lose its place under a limit.
            self._cache = ValidationCache(self._engine.pipeline, self._clock)
            return action(self._engine, *arguments)

    def collector(self) -> "Collector":
        """A collector for the application's own Prometheus registry.

        >>> from prometheus_client import CollectorRegistry, generate_latest
        >>> monitor = Monitor({"models": {"m": {"windows": {"all": {"lifetime": True}}}}})
        >>> monitor.observe(prediction=1, actual=1)
        >>> registry = CollectorRegistry()
        >>> registry.register(monitor.collector())
        >>> b'model="m"' in generate_latest(registry)
        True
        """
        from monitor.output.prometheus.collector import SeriesCollector
        from monitor.output.prometheus.series import series_of

        return SeriesCollector(lambda: series_of(self._evaluated()))

    def _evaluated(self) -> Snapshot:
        """A snapshot whose alerts are explained. That work is done outside the lock."""
        alerts = self._engine.alerts
        with self._lock:
            self._flush()
            self._engine.evaluate(self._clock())
            questions = dict(alerts.questions)
        answers = {serial: question.answer() for serial, question in questions.items()}
        with self._lock:
            for serial, answer in answers.items():
                if alerts.questions.get(serial) is questions[serial]:  # else `forget` withdrew it
                    alerts.record(serial, answer)
        return self._snapshot()

    def _snapshot(self) -> Snapshot:
        with self._lock:
            self._flush()
            return self._engine.snapshot(self._clock())

    def _flush(self) -> None:
        if self._waiting:
            records, stamps, self._waiting, self._stamps = self._waiting, self._stamps, [], []
            self._apply(Records(records, stamps=np.array(stamps)), stamps[-1])

    def _apply(
        self, table: Table, now: float, model: str | None = None, backfill: bool = False
    ) -> Receipt:
        if self._engine.config.alerts and now >= self._engine.next_evaluation:
            self._engine.evaluate(now)
        receipt = self._engine.apply(table, now, model, backfill).receipt()
        if self._cache.config is not self._engine.config:  # a model has been discovered
            self._cache = ValidationCache(self._engine.pipeline, self._clock)
        return receipt


def _table(events: Any, config: Config) -> Table:
    if isinstance(events, Mapping):
        # The array of `predict_proba`, or of a multilabel model's 0s and 1s, is a column of lists.
        models, set_fields = config.all_settings, ("prediction", "actual")
        list_fields = {model.fields.get(SCORES) for model in models}
        list_fields |= {
            model.fields.get(name, name)
            for model in models
            if model.multilabel
            for name in set_fields
        }
        list_fields |= {m.fields.get("prediction", "prediction") for m in models if m.top_k}
        as_lists = {
            k: list(v) for k, v in events.items() if k in list_fields and isinstance(v, np.ndarray)
        }
        return Columns({name: fork_safe(column) for name, column in events.items()} | as_lists)
    if hasattr(events, "columns"):
        return Columns({name: fork_safe(events[name]) for name in events.columns})
    if isinstance(events, list | tuple) and all(isinstance(e, Mapping) for e in events):
        return Records(events)
    raise InputError("events must be a mapping of columns, a DataFrame, or a list of records")

"""The state of every rule on every slice."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from monitor.alerts import built_in, finding, flapping, intake, threshold
from monitor.alerts.detectors.corrected import CorrectedDetectors
from monitor.alerts.explaining import ExplanationRequest, explainable
from monitor.alerts.finding import Finding
from monitor.alerts.incidents import Incident, Incidents, Recovery
from monitor.alerts.intake import Listening, RowCounts
from monitor.alerts.new_classes import KnownClasses
from monitor.alerts.result import RuleResult
from monitor.alerts.worse_than import VersionComparisons
from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.core.storage import keys
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.store import Store, under
from monitor.queries.alert_status import AlertStatus, State, key_of
from monitor.queries.snapshot import ModelSnapshot, Snapshot

# An explanation is worked out again each time that its incident's age has doubled, from this age.
_FIRST_REFRESH = 300.0
# Each request for an explanation holds a snapshot, and under `Monitor` nobody may ever answer it.
# Past this many requests, those of incidents that end are dropped.
_MAX_STALE_QUESTIONS = 20
Memory = RowCounts | KnownClasses
# The kinds of rule that remember something about a model's input, and where it is stored.
_MEMORIES: dict[str, tuple[bytes, type[Memory]]] = {
    "rejected": (keys.REJECTED_ROWS, RowCounts),
    "new_class": (keys.KNOWN_CLASSES, KnownClasses),
}


@dataclass(frozen=True)
class Transition:
    """An alert has begun or ceased to fire."""

    time: float
    state: Literal["firing", "resolved"]
    alert: AlertStatus
    finding: Finding
    reopens: bool = False
    """Whether this firing goes on with the last one's incident, and so notifies nobody."""


class Alerts:
    """Evaluates the rules, and remembers what they said."""

    def __init__(self, config: Config, store: Store) -> None:
        self._store = store
        self._statuses: dict[bytes, AlertStatus] = self._load(keys.ALERT_STATUS, AlertStatus)
        self._memories: dict[bytes, Memory] = {
            prefix + key: memory
            for prefix, kind in _MEMORIES.values()
            for key, memory in self._load(prefix, kind).items()
        }
        self.incidents = Incidents(store)
        self.questions: dict[int, ExplanationRequest] = {}
        """The incidents that are due an explanation, by serial number.

        The caller works out each answer when it has time, and passes it to `record`.
        """
        stored = store.metadata(keys.LISTENING)
        self._listening = decode(stored, Listening) if stored else Listening()
        self._interrupted = True
        self._closed: dict[bytes, Finding] = {}
        """What receivers are to be told of each incident that the last evaluation closed."""
        self.results: dict[bytes, tuple[AlertConfig, RuleResult]] = {}
        """What the last evaluation saw, by `key_of`."""
        self.catching_up = False
        """Set while a source works through a backlog, when recent data is bound to be missing."""
        self.configure(config)

    def _load(self, prefix: bytes, kind: type) -> dict[bytes, Any]:
        return {key: decode(value, kind) for key, value in under(self._store, prefix).items()}

    def _save(self, key: bytes, value: object) -> None:
        self._store.set_metadata({key: None if value is None else encode(value)})

    def configure(self, config: Config) -> None:
        """Take new rules. One that keeps its name keeps its state."""
        self._config, self._comparisons = config, VersionComparisons()
        self.detectors = CorrectedDetectors()
        self._learns_silences = any(rule.silence == "usual" for rule in config.alerts)
        wanted = {
            self._memory_key(rule): _MEMORIES[rule.kind][1]()
            for rule in config.alerts
            if rule.kind in _MEMORIES
        }
        for key in self._memories.keys() - wanted:
            self._save(key, None)
        self._memories = {key: self._memories.get(key, empty) for key, empty in wanted.items()}

    def _memory_key(self, rule: AlertConfig) -> bytes:
        return _MEMORIES[rule.kind][0] + encode([self._config.model_of(rule), rule.name])

    def resolve(
        self, model: str, labels: Sequence[Mapping[str, str]], now: float, dry_run: bool
    ) -> int:
        """End a model's alerts that have any of some sets of labels. Returns how many fired."""
        found = {
            key: status for key, status in self._statuses.items() if status.is_about(model, labels)
        }
        self._drop(() if dry_run else found, now)
        return sum(status.state == "firing" for status in found.values())

    def accept(self, alerts: Iterable[AlertStatus], now: float) -> None:
        """End some alerts, whose detectors have just taken their present level as normal."""
        self.detectors = CorrectedDetectors()
        self._drop([alert.key for alert in alerts], now, Recovery(0, finding.ACCEPTED))

    def _drop(self, alerts: Iterable[bytes], now: float, recovery: Recovery | None = None) -> None:
        """Forget the state of some alerts, given by their keys, and end their incidents."""
        for key in alerts:
            del self._statuses[key]
            self._save(keys.ALERT_STATUS + key, None)
            if key in self.incidents.recovering:
                self.incidents.close(key)
            if key in self.incidents.open:
                self.incidents.end(key, now, recovery)

    def forget(self, model: str, labels: Sequence[Mapping[str, str]], dry_run: bool) -> int:
        """After `resolve`, delete those alerts' incidents too, and say how many there were."""
        if not dry_run:
            self.questions = {n: q for n, q in self.questions.items() if q.model.name != model}
            self._comparisons, self.detectors = VersionComparisons(), CorrectedDetectors()
        for rule in self._config.alerts if {} in labels and not dry_run else ():
            if rule.kind in _MEMORIES and self._config.model_of(rule) == model:
                self._memories[key := self._memory_key(rule)] = _MEMORIES[rule.kind][1]()
                self._save(key, None)
        return self.incidents.forget(model, labels, dry_run)

    def listen_afresh(self) -> None:
        """Count no silence from before the next evaluation, since the clock has jumped."""
        self._interrupted = True

    @property
    def statuses(self) -> list[AlertStatus]:
        """Each rule on each slice, as last evaluated."""
        found = dict(self._statuses)
        for key, serial in self.incidents.open.items():
            as_explained = self.incidents.all[serial].alert
            found[key] = replace(
                found[key],
                description=as_explained.description,
                explanation=as_explained.explanation,
                view=as_explained.view,
            )
        for key in self.incidents.recovering.keys() & found.keys():
            found[key] = replace(found[key], recovering=True)
        return list(found.values())

    def evaluate(self, snapshot: Snapshot) -> list[Transition]:
        """Evaluate every rule, and return the alerts that have begun or ceased to fire."""
        if self._interrupted or self.catching_up:
            self._listening.resume(snapshot.time)
        self._interrupted = False
        if self._listening.note(snapshot.time) and self._learns_silences:
            self._save(keys.LISTENING, self._listening)
        before = self._statuses
        self.results = {
            key_of(rule.name, result.slice): (rule, result)
            for rule in self._config.alerts
            for result in self._read(rule, snapshot)
        }
        for rule, result in list(
            built_in.read(snapshot, self.results.values(), before, self.catching_up)
        ):
            self.results[key_of(rule.name, result.slice)] = rule, result
        self._statuses = {
            key: _step(rule, result, before.get(key), snapshot.time)
            for key, (rule, result) in self.results.items()
        }
        self._hold_covered(before)
        self._close_incidents(before, snapshot.time)
        recovering = set(self.incidents.recovering)
        self._update_incidents(snapshot)
        transitions = []
        for key in before | self._statuses:
            old, new = before.get(key), self._statuses.get(key)
            if (old and (old.state, old.covered_at)) == (new and (new.state, new.covered_at)):
                continue
            self._save(keys.ALERT_STATUS + key, new)
            if new and new.state == "firing":
                words = self.explain(key, snapshot)
                transitions.append(
                    Transition(snapshot.time, "firing", new, words, reopens=key in recovering)
                )
            elif old and old.state == "firing":
                status, words = new or replace(old, value=None), self.explain(key, snapshot)
                transitions.append(Transition(snapshot.time, "resolved", status, words))
        return transitions

    def _hold_covered(self, before: Mapping[bytes, AlertStatus]) -> None:
        """Keep back the alerts that a broader one covers, which fires or has only just resolved."""
        statuses = self._statuses
        firing = {
            flapping.scope_of(status.name, status)
            for status in (*before.values(), *statuses.values())
            if status.state == "firing"
        }
        for key, (rule, result) in self.results.items():
            old, new = before.get(key), statuses[key]
            statuses[key] = flapping.unless_covered(rule, result, old, new, firing)

    def _close_incidents(self, before: Mapping[bytes, AlertStatus], now: float) -> None:
        """Close the incidents whose alerts have stayed resolved for long enough, or have gone."""
        self._closed = {}
        for key, serial in list(self.incidents.recovering.items()):
            incident = self.incidents.all[serial]
            assert incident.recovery and incident.end is not None
            relapsing = key in before and before[key].state == "pending"
            too_soon = 0 <= now - incident.end < incident.recovery.span
            if key not in self._statuses or not (too_soon or relapsing):
                self._closed[key] = incident.recovery.finding
                self.incidents.close(key)

    def _recovery(self, key: bytes, snapshot: Snapshot) -> Recovery | None:
        """The recovery of an alert that has just resolved, unless its incident is over at once."""
        if key not in self.results:
            return None
        rule, result = self.results[key]
        model = snapshot.models[result.slice["model"]]
        span = flapping.recovery_span(rule, self.incidents.all[self.incidents.open[key]], model)
        return Recovery(span, finding.explain(rule, result, model, False)) if span else None

    def _update_incidents(self, snapshot: Snapshot) -> None:
        """End and begin incidents as alerts do, and ask for the explanations that are due."""
        incidents, now = self.incidents, snapshot.time
        firing = {key: status for key, status in self._statuses.items() if status.state == "firing"}
        for key in [key for key in incidents.open if key not in firing]:
            serial = incidents.end(key, now, self._recovery(key, snapshot))
            if len(self.questions) > _MAX_STALE_QUESTIONS:
                self.questions.pop(serial, None)
        self.questions = {
            serial: question
            for serial, question in self.questions.items()
            if serial in incidents.all
        }
        for key, status in firing.items():
            (rule, result), model = self.results[key], snapshot.models[status.slice["model"]]
            if key in incidents.recovering:
                since = incidents.reopen(key).alert.since
                self._statuses[key] = replace(status, since=since)
            elif key not in incidents.open:
                words = finding.explain(rule, result, model, True)
                view = {"metric": rule.catalog_metric.key} if rule.metric else {}
                incident = Incident(status, words, pairs=flapping.pairs_so_far(status, model))
                incidents.begin(key, incident.saying(words, view))
            incident = incidents.all[serial := incidents.open[key]]
            last, since = incident.explained_at, incident.alert.since
            due = last is None or now - last >= max(last - since, _FIRST_REFRESH)
            if due and result.value is not None and explainable(rule, model):
                question = ExplanationRequest(rule, result, model, since)
                self.questions.setdefault(serial, question)

    def record(self, serial: int, answer: tuple[Finding, Mapping[str, str]] | None) -> None:
        """Take the answer to one of `questions`. With None, the incident keeps its last words."""
        if (question := self.questions.pop(serial, None)) is None:
            return
        incident = replace(self.incidents.all[serial], explained_at=question.model.time)
        if answer:
            incident = incident.saying(
                answer[0], {"metric": question.rule.catalog_metric.key, **answer[1]}
            )
        self.incidents.put(serial, incident)

    def explain(self, key: bytes, snapshot: Snapshot) -> Finding:
        """One alert in words, from the snapshot that was last evaluated."""
        if key in self.incidents.open:
            return self.incidents.all[self.incidents.open[key]].finding
        if key in self._closed:
            return self._closed[key]
        if key not in self.results:
            return finding.GONE
        rule, result = self.results[key]
        model = snapshot.models[result.slice["model"]]
        return finding.explain(rule, result, model, self._statuses[key].state == "firing")

    def _read(self, rule: AlertConfig, snapshot: Snapshot) -> Iterator[RuleResult]:
        model = snapshot.models[self._config.model_of(rule)]
        if rule.kind in _MEMORIES:
            memory = self._memories[key := self._memory_key(rule)]
            if memory.update(rule, model, snapshot):
                self._save(key, memory)
            yield from memory.read(rule, model)
        elif rule.metric is None:
            yield intake.silence(rule, model, self._listening)
        elif rule.applies(model.classes.positive):
            yield from self._read_versions(rule, model)

    def _read_versions(self, rule: AlertConfig, model: ModelSnapshot) -> Iterator[RuleResult]:
        # A retired version's alerts end only if another has taken over. Otherwise the data has
        # just stopped, and that resolves nothing.
        if not any(version.live for version in model.versions.values()):
            for old in self._statuses.values():
                of_this_rule = (old.name, old.slice["model"]) == (rule.name, model.name)
                version = old.slice.get("version")
                if of_this_rule and old.state == "firing" and version and rule.covers(version):
                    yield RuleResult(dict(old.slice))
        read = self.detectors.read if rule.sequential else threshold.read
        read = self._comparisons.read if rule.worse_than else read
        lacks_recent_data = self.catching_up and (
            rule.catalog_metric.key == "coverage" or threshold.on_volume(rule)
        )
        if not (versions := list(filter(rule.covers, model.live_versions))):
            yield RuleResult({"model": model.name})
        for version in versions:
            # A backfill must fire nothing. A detector keeps old events apart by itself, but a
            # window cannot, nor can a figure that is corrected from history.
            for result in read(rule, model, version):
                has_old_events = model.versions[version].backfilled and (
                    result.drifts or not rule.sequential
                )
                unjudged = lacks_recent_data or (has_old_events and result.bad)
                yield RuleResult(result.slice, result.value) if unjudged else result


def _step(
    rule: AlertConfig, result: RuleResult, old: AlertStatus | None, now: float
) -> AlertStatus:
    """An alert's next status, from its last one and what its rule says now."""
    state: State
    if old and old.state == "firing":
        state = "ok" if result.recovered else "firing"
    elif not result.bad:
        state = "ok" if result.enough else "no_data"
    else:
        began = min(old.since, now) if old and old.state == "pending" else now
        state = "firing" if now - began >= rule.for_ else "pending"
    return AlertStatus(
        rule.name,
        state,
        result.slice,
        rule.labels,
        rule.annotations,
        result.value,
        min(old.since, now) if old and old.state == state else now,
        result.evidence,
        result.design_effect,
        result.floor,
        result.comparison.overall.interval if result.comparison else None,
        result.problem,
        reason=result.problem if state == "no_data" else None,
    )

"""An engine with rules, driven by hand."""

from monitor.config.load import validate
from monitor.engine.durable import DurableEngine
from monitor.engine.engine import Engine
from monitor.events.table import Records
from tests.support.monitors import config

START = 1_700_000_100.0  # a multiple of 300


def pairs(hits=0, misses=0, **fields):
    """Actual positives: those that were found, and then those that were missed."""
    return [{"actual": 1, "prediction": found, **fields} for found in [1] * hits + [0] * misses]


def trials(failed, **fields):
    """Actual positives, missed where `failed` is true."""
    return [{"actual": 1, "prediction": int(not miss), **fields} for miss in failed]


def with_rules(*rules, top=None, **model):
    """The model `m` and some rules, which are named A unless they say otherwise."""
    return config({"alerts": [{"name": "A", **rule} for rule in rules], **(top or {})}, **model)


class Rig:
    """With a `folder`, state is stored after each step and `restart` works."""

    def __init__(self, data, folder=None):
        self.now, self.folder, self.transitions = START, folder, []
        self.state = DurableEngine(folder, validate(data), START) if folder else None
        self.engine = self.state.engine if folder else Engine(validate(data), START)
        self.wait(0)

    def apply(self, records):
        self.engine.apply(Records(records), self.now)
        self._commit()

    def send(self, records):
        """Apply records, evaluate, and give the one alert's state."""
        self.apply(records)
        return self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        self.transitions += self.engine.evaluate(self.now)
        self._commit()
        return self.engine.alerts.statuses[0].state if self.engine.alerts.statuses else None

    def _commit(self):
        if self.state:
            self.state.commit()

    def reload(self, data):
        (self.state or self.engine).configure(validate(data))
        return self.wait(0)

    def restart(self, after=0):
        self.now += after
        self.state.close()
        self.state = DurableEngine(self.folder, self.engine.config, self.now)
        self.engine = self.state.engine

    @property
    def alert(self):
        (only,) = self.engine.alerts.statuses
        return only

    def states(self, label):
        """Each alert's state, by one of its labels or by its name."""
        found = self.engine.alerts.statuses
        return {a.name if label == "name" else a.slice.get(label): a.state for a in found}

    @property
    def changes(self):
        return [change.state for change in self.transitions]

"""A source driven by hand, in the test's own process."""

import time
from contextlib import closing, contextmanager

from monitor.config.load import validate
from monitor.engine.durable import DurableEngine
from monitor.runners.service.sources import factory

WINDOWS = {"total": {"lifetime": True}, "hour": {"duration": "1h"}}
MODELS = {"m": {"classes": ["a", "b", "c"], "segments": ["country"], "windows": WINDOWS}}


class Session:
    """A source and the state that it fills, driven step by step."""

    def __init__(self, state, source):
        self.state, self.source = state, source

    def report(self, model, window, **which):
        return self.state.engine.snapshot(time.time()).model(model).report(window, **which)

    @property
    def accepted(self):
        return sum(self.state.engine.snapshot(time.time()).model("m").activity.events.values())

    def step(self, writes=1):
        if batch := self.source.poll(self.state.engine.config):
            for _ in range(writes):
                batch.write(self.state, time.time())
                self.state.commit()
            batch.committed()
        return batch

    def read(self, total, writes=1):
        deadline = time.monotonic() + 60
        while self.accepted < total:
            assert time.monotonic() < deadline, f"only {self.accepted} of {total} came"
            self.step(writes)

    def lag(self):
        self.source.check_health()
        assert self.source.health.up
        return sum(self.source.health.lag.values())


@contextmanager
def session(folder, sources, models=MODELS):
    config = validate({"models": models, "sources": sources})
    state = DurableEngine(folder, config, time.time())
    with closing(state), closing(factory(config.sources[0])()) as source:
        source.restore(state.database)
        source.check_health()
        yield Session(state, source)

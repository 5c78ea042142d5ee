"""A one-model config and monitor, to vary from test to test."""

import time

from prometheus_client import CollectorRegistry, generate_latest

from monitor import Monitor


def config(top=None, **model):
    """The model `m`. By default it has classes 0 and 1, the window `total`, and no rules."""
    model = {"classes": [0, 1], "windows": {"total": {"lifetime": True}}, **model}
    return {"models": {"m": model}, "alerts": [], **(top or {})}


def monitor_of(clock=time.time, top=None, **model):
    return Monitor(config(top, **model), clock=clock)


def figures(monitor, window=None, **choice):
    return monitor.report("m", window, **choice).to_dict()


def scrape(monitor):
    registry = CollectorRegistry()
    registry.register(monitor.collector())
    return generate_latest(registry).decode()

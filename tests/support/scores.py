"""Simulated models with scores, as columns of events."""

import time

import numpy as np

from monitor import Monitor

YES_NO = {"classes": ["no", "yes"], "positive": "yes"}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def binary(rng, rows, centre=-1.5, spread=2.5, truth=1.0):
    """Scores that are calibrated when `truth` is 1, and mean less as it falls to 0."""
    logit = rng.normal(centre, spread, rows)
    happened = rng.random(rows) < sigmoid(centre + truth * (logit - centre))
    return {"score": sigmoid(logit), "actual": np.where(happened, "yes", "no")}


def multiclass(rng, rows, names, skill=3.0):
    """A score for each class. Some classes are harder, and each is most like the next."""
    actual = rng.integers(len(names), size=rows)
    logits = rng.normal(size=(rows, len(names)))
    logits[np.arange(rows), actual] += skill * np.linspace(1.2, 0.7, len(names))[actual]
    logits[np.arange(rows), (actual + 1) % len(names)] += skill / 3
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    columns = {f"score_{name}": scores[:, index] for index, name in enumerate(names)}
    return {"actual": np.array(names)[actual], **columns}


def records(columns, **same):
    """Columns as JSON records, each with the fields of `same`."""
    lists = (np.asarray(column).tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True), **same) for row in zip(*lists, strict=True)]


def watching(model=YES_NO, alerts=(), clock=time.time):
    """A monitor of one model, by default with one lifetime window, `w`."""
    models = {"m": {"windows": {"w": {"lifetime": True}}, **model}}
    return Monitor({"models": models, "alerts": list(alerts)}, clock=clock)


def report_on(events, model=YES_NO, **goals):
    monitor = watching(model)
    assert monitor.observe_many(events).rejected == 0
    return monitor.report(**goals).to_dict()


def falling(rng, start, days=20, rows=12_000):
    """Positives in order of time. In the last quarter, BR's recall falls from 0.9 to 0.6.

    IN is always weaker than that.
    """
    times = start + np.arange(rows) * days * 86400 / rows
    country = rng.choice(["DE", "US", "BR", "IN"], rows)
    fallen = (country == "BR") & (np.arange(rows) >= 0.75 * rows)
    hit = rng.random(rows) < np.select([fallen, country == "IN"], [0.6, 0.5], 0.9)
    return {
        "id": [f"case{row}" for row in range(rows)],
        "timestamp": times,
        "country": country,
        "actual": ["yes"] * rows,
        "prediction": np.where(hit, "yes", "no"),
    }

"""Streams of which only a sample is reviewed, and where a detector fires on them."""

import numpy as np

from monitor.alerts.detectors.sequential import SequentialRule
from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Columns
from tests.support.alerting import START, with_rules

SAMPLED, WEIGHTED = {"outcomes": {"sampled_by": "prediction"}}, {"weight": "w"}
PREVALENCE, FALSE_FLAGS = 0.2, 0.05


def reviewed(rng, recall, rate):
    """Every flag is reviewed, and `rate` of the rest. `recall` has a value for each prediction."""
    actual = rng.random(len(recall)) < PREVALENCE
    flagged = rng.random(len(recall)) < np.where(actual, recall, FALSE_FLAGS)
    chance = np.where(flagged, 1, rate)
    seen = rng.random(len(recall)) < chance
    return {"prediction": flagged * 1, "actual": np.where(seen, actual, np.nan), "w": 1 / chance}


def transitions(columns, model, **rule):
    """The rows at which a detector on recall fires and resolves, by turns."""
    config = validate(with_rules({"metric": "recall", "falls_below": 0.8} | rule, **model))
    engine = Engine(config.model_copy(update={"alerts": []}), START)
    paired = np.flatnonzero(~np.isnan(columns["actual"]))
    if "outcomes" not in model:
        columns = {name: column[paired] for name, column in columns.items()}
    (part,) = engine.pipeline.read(Columns(columns), START, "m").parts
    changes = engine.count("m", part.batch, START)
    own = SequentialRule(config.alerts[0], config.models["m"], engine.models["m"].vocabulary)
    return paired[own.transitions(changes)]

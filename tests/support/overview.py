"""Models with a known standing in the overview."""

import numpy as np

MODEL = {"classes": [0, 1], "windows": {"recent": {"last": 500}, "total": {"lifetime": True}}}


def pairs(rng, size, accuracy, **columns):
    """Columns of pairs in two equal classes, of which the share `accuracy` is right."""
    actual = rng.integers(0, 2, size)
    prediction = np.where(rng.random(size) < accuracy, actual, 1 - actual)
    more = {name: np.broadcast_to(values, size) for name, values in columns.items()}
    return {"actual": actual, "prediction": prediction, **more}

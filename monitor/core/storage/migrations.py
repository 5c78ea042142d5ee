"""From the data formats of earlier releases to the present one.

The steps work on plain values and not on the package's types, so that those types are free to
change. Whatever a step does not mention is read as it is: ids, queues, receipts, alerts,
notifications and offsets.
"""

from typing import Any

import msgspec
import numpy as np

from monitor.core.storage import keys
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.directory import Directory
from monitor.core.storage.store import Store, under


def migrate(directory: Directory, store: Store) -> None:
    """Bring a store up to date, as part of its next commit. Until then a kill changes nothing."""
    if store.metadata(keys.FORMAT_NUMBER) != encode(keys.FORMAT):
        directory.state_format()
        upgrade(store)


def upgrade(store: Store) -> None:
    """Run the migration steps that a store still needs."""
    if store.metadata(keys.FORMAT_NUMBER) is None:
        for name, value in under(store, keys.MODEL).items():
            _model_from_1(store, name.decode(), *decode(value))
    for name, value in under(store, keys.MODEL).items():
        if "outcome delays" in (record := decode(value))["aggregators"]:
            _delays_from_2(store, name.decode(), record)
    store.set_metadata({keys.FORMAT_NUMBER: encode(keys.FORMAT)})


def _model_from_1(store: Store, model: str, clock: float, record: dict[str, Any]) -> None:
    """Format 1 kept windows and detectors under keys of their own. Both become aggregators."""
    aggregators = {"lifetime": {"shape": "lifetime"}}
    for name, window in record.pop("windows").items():
        window["first_sequences"] = window.pop("first_marks")
        aggregators[f"window {name}"] = window
    counts = b"c" + keys.of(model)
    for key, value in under(store, counts).items():
        (version, name, number, serial), part = decode(key), decode(value)
        if "matched" in part:
            part["assumed"] = np.zeros(part["matched"][1], bool)
        prefix = keys.aggregator(model, f"window {name}" if name else "lifetime", version)
        store.set_metadata({counts + key: None, keys.chunk(prefix, number, serial): encode(part)})
    _, versions, _ = decode(store.metadata(keys.VOCABULARY + model.encode()) or b"")
    for key, value in under(store, b"aw").items():
        # The key is two values, one after the other. This byte makes them a list.
        identity, (version, number) = decode(b"\x92" + key)
        if identity[0] == model:
            name = f"rule {identity[3]['name']}"
            aggregators[name] = {"shape": msgspec.json.encode(identity, order="sorted").decode()}
            part = value
            if version is None:  # trials that wait for the detectors
                (version, part), number = decode(value), -1 - number
            prefix = keys.aggregator(model, name, versions.index(version))
            store.set_metadata({b"aw" + key: None, keys.chunk(prefix, number): encode(part)})
    record |= {"clock": clock, "aggregators": aggregators}
    record["next_sequences"] = record.pop("next_marks")
    store.set_metadata({keys.MODEL + model.encode(): encode(record)})


def _delays_from_2(store: Store, model: str, record: dict[str, Any]) -> None:
    """Convert format 2's optional counts of pairs by period, cell and delay into cohorts.

    Format 2 did not count predictions there, so the pairs get cohort keys that only the delay
    curves read.
    """
    settled_after = float(record["aggregators"].pop("outcome delays")["shape"].split()[1])
    record["aggregators"]["cohorts"] = {
        "shape": "cohorts",
        "first_sequences": record["next_sequences"],
        "started": record["clock"],
    }
    for version in record["last_seen"]:
        prefix = keys.aggregator(model, "outcome delays", version)
        old_chunks = {prefix + key: value for key, value in under(store, prefix).items()}
        chunks = [(keys.chunk_numbers(key)[0], decode(value)) for key, value in old_chunks.items()]
        store.set_metadata(dict.fromkeys(old_chunks))
        latest = max((part for _, part in chunks if isinstance(part, float)), default=0.0)
        # Periods were a sixteenth of `settled_after`, and all beyond the last 80 were one chunk.
        width, cohort_prefix = settled_after / 16, keys.aggregator(model, "cohorts", version)
        periods = [
            (max(n, latest // width - 81), part) for n, part in chunks if isinstance(part, dict)
        ]
        arrivals: dict[int, float] = {}
        for serial, (number, part) in enumerate(periods, 1):
            cells, counts = (
                np.frombuffer(part[key][2], part[key][0]) for key in ("keys", "values")
            )
            # An old key has the cell above bit 12, and the delay's bin in its low 11 bits.
            cell = cells >> 12 << 12
            bins = ((cells & 2047) + 1) // 2  # bins are twice as wide now
            cohort_keys = np.append(cell | 1 << 40, (cell | 3 << 40 | bins)[bins > 0])
            cohort = {
                "numbers": np.array([int(min(latest, (number + 0.5) * width))]),
                "sizes": np.array([len(cohort_keys)]),
                "cells": {"keys": cohort_keys, "values": np.append(counts, counts[bins > 0])},
            }
            store.set_metadata({keys.chunk(cohort_prefix, 0, serial): encode(cohort)})
            arrivals |= dict.fromkeys(cell[bins > 0].tolist(), latest)
        times = {"latest": latest, "last_arrivals": arrivals}
        store.set_metadata({keys.chunk(cohort_prefix, 1, 1): encode(times) if periods else None})
    store.set_metadata({keys.MODEL + model.encode(): encode(record)})

"""Rejecting rows that are older than everything that a model keeps."""

import math

import numpy as np

from monitor.config.sections.models import ModelConfig
from monitor.config.sections.windows import WindowConfig
from monitor.counting.counts.tiers import Tiers
from monitor.events.batch import Batch
from monitor.events.values import RowError, iso


def reject_too_old(batch: Batch, model: ModelConfig, now: float, backfill: bool = False) -> None:
    """Add to a batch's errors the rows that neither history nor any window would hold.

    A live outcome is let through whatever its time, since its prediction may be recent.
    """
    oldest = oldest_kept(model, now, backfill)
    if batch.time.min(initial=np.inf) >= oldest:
        return
    too_old = batch.time < oldest
    if not backfill:
        too_old &= batch.predicted.present
    if any(window.by == "outcome_time" for window in model.windows.values()):
        # Such a window will hold an old prediction if its outcome comes now.
        too_old &= batch.actual.present | ~batch.has_id
    remedy = "raise `history.keep`" if model.history else "remove `history: false`"
    reason = (
        f"the row would count nowhere: its timestamp is before {iso(oldest)}, the oldest time that "
        f"the model keeps. To count it, {remedy} in the model's config"
    )
    batch.row_errors.reject(too_old, RowError("too_old", reason))


def oldest_kept(model: ModelConfig, now: float, backfill: bool = False) -> float:
    """The earliest timestamp that history or some window still holds."""
    windows = list(model.windows.values())
    if not model.history:
        return min(_start(window, now) for window in windows)
    if backfill:  # a `last` window would hold only the end of it, and none once live pairs came
        windows = [window for window in windows if window.last is None]
    history_start = Tiers.at(now, model.history.keep).days
    return min([history_start, *(_start(window, now) for window in windows)])


def _start(window: WindowConfig, now: float) -> float:
    if window.duration is None:
        return -math.inf
    return math.floor((now - window.offset - window.duration) / window.bucket) * window.bucket

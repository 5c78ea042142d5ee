"""Files that hold cases which `evalmon review` drew are counted with those cases' weights."""

from collections.abc import Iterable
from dataclasses import replace

from monitor.events.schema import REVIEW_WEIGHT
from monitor.events.table import fold
from monitor.runners.files.reading.options import ReportOptions


def without_live_draw(options: ReportOptions) -> ReportOptions:
    """The options without their config's `review`, since counting files draws no cases."""
    if not options.config or not any(m.reviews_per_day for m in options.config.all_settings):
        return options
    config = options.config.amended(lambda model: model.model_copy(update={"review": None}))
    return replace(options, config=config)


def with_review_weights(options: ReportOptions, columns: Iterable[str]) -> ReportOptions | None:
    """The options under which only drawn cases count, if the files call for them."""
    model, columns = options.spec(options.model or ""), set(map(fold, columns))
    if REVIEW_WEIGHT not in columns or model.review_weight:
        return None
    guide = model.guide if fold(model.guide or "") in columns else None
    keys = {**options.model_keys, "review": {"weight": REVIEW_WEIGHT, "guide": guide}}
    if fold(keys.get("weight") or "") == REVIEW_WEIGHT:
        del keys["weight"]
    return replace(options, model_keys=keys)

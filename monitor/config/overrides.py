"""A model's config as the command line changes it."""

from typing import Any

from pydantic import ValidationError

from monitor.config.sections.models import ModelConfig
from monitor.core.errors import InputError

LIFETIME = {"total": {"lifetime": True}}
# Only the keys that were given are dumped. A window's defaults include keys that are refused unless
# it has a duration.
_AS_GIVEN: dict[str, Any] = {"exclude_unset": True, "by_alias": True}


def bare_model() -> ModelConfig:
    """The model to use when there is no config. It has one lifetime window."""
    return ModelConfig.model_validate({"windows": LIFETIME})


def amend(model: ModelConfig, **changes: Any) -> ModelConfig:
    """A copy of a model with some keys changed, validated again. None leaves a key as it is.

    `aliases` and `ignore` are added to those that the model already has.
    """
    given = {key: value for key, value in changes.items() if value is not None}
    if "aliases" in given:
        given["aliases"] = model.aliases | given["aliases"]
    if "ignore" in given:
        given["ignore"] = [*model.ignore, *given["ignore"]]
    try:
        return ModelConfig.model_validate(model.model_dump(**_AS_GIVEN) | given)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        raise InputError(str(cause or f"{first['loc'][0]}: {first['msg']}")) from None

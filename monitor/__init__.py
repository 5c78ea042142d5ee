"""Streaming evaluation of classifiers. The names in `__all__` are the whole public Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monitor.version import VERSION

if TYPE_CHECKING:
    from monitor.api.matrix import ConfusionMatrix
    from monitor.api.monitor import Monitor
    from monitor.api.river import RiverMetric
    from monitor.client import Client
    from monitor.errors import ConfigError, EvalmonError, InputError

__version__ = VERSION
__all__ = [
    "Client",
    "ConfigError",
    "ConfusionMatrix",
    "EvalmonError",
    "InputError",
    "Monitor",
    "RiverMetric",
]

# Loaded on first use, so that a model server that only wants the client pays for nothing else.
_HOMES = {
    "Client": "client",
    "ConfigError": "errors",
    "ConfusionMatrix": "api.matrix",
    "EvalmonError": "errors",
    "InputError": "errors",
    "Monitor": "api.monitor",
    "RiverMetric": "api.river",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(f"monitor.{_HOMES[name]}"), name)

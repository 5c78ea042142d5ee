"""Streaming evaluation of classifiers. The names in `__all__` are the whole public Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monitor.core.version import VERSION

if TYPE_CHECKING:
    from monitor.core.errors import ConfigError, EvalmonError, InputError
    from monitor.interfaces.analysis.functions import compare, explain, report
    from monitor.interfaces.analysis.results import CompareResult, ExplainResult, ReportResult
    from monitor.interfaces.api.matrix import ConfusionMatrix
    from monitor.interfaces.api.monitor import Monitor
    from monitor.interfaces.api.river import RiverMetric
    from monitor.interfaces.client import Client

__version__ = VERSION
__all__ = [
    "Client",
    "CompareResult",
    "ConfigError",
    "ConfusionMatrix",
    "EvalmonError",
    "ExplainResult",
    "InputError",
    "Monitor",
    "ReportResult",
    "RiverMetric",
    "compare",
    "explain",
    "report",
]

# Loaded on first use, so that a model server that only wants the client pays for nothing else.
_MODULES = {
    "Client": "interfaces.client",
    "ConfigError": "core.errors",
    "ConfusionMatrix": "interfaces.api.matrix",
    "EvalmonError": "core.errors",
    "InputError": "core.errors",
    "Monitor": "interfaces.api.monitor",
    "RiverMetric": "interfaces.api.river",
    **dict.fromkeys(("compare", "explain", "report"), "interfaces.analysis.functions"),
    **dict.fromkeys(
        ("CompareResult", "ExplainResult", "ReportResult"), "interfaces.analysis.results"
    ),
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(f"monitor.{_MODULES[name]}"), name)

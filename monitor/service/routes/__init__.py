"""The HTTP routes, in a module for each area."""

from importlib import import_module
from pkgutil import iter_modules

from monitor.service.endpoint import Endpoint


def endpoints() -> list[Endpoint]:
    """Every route. Longer paths come first, because a path's parameter may hold slashes."""
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    found = [each for m in modules for each in vars(m).values() if isinstance(each, Endpoint)]
    return sorted(found, key=lambda endpoint: -endpoint.path.count("/"))

"""The HTTP routes, in a module for each area."""

from importlib import import_module
from pkgutil import iter_modules

from monitor.runners.service.http.endpoint import Endpoint


def endpoints() -> list[Endpoint]:
    """Every route. Longer and more literal paths come first, since a parameter matches anything."""
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    values = (value for module in modules for value in vars(module).values())
    declared = [value for value in values if isinstance(value, Endpoint)]
    return sorted(declared, key=lambda route: (-route.path.count("/"), route.path.count("{")))

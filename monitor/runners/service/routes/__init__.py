"""The HTTP routes, in a module for each area."""

from importlib import import_module
from pkgutil import iter_modules

from monitor.runners.service.http.endpoint import Endpoint


def endpoints() -> list[Endpoint]:
    """Every route. Longer and more literal paths come first, since a parameter matches anything."""
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    found = [each for m in modules for each in vars(m).values() if isinstance(each, Endpoint)]
    return sorted(found, key=lambda own: (-own.path.count("/"), own.path.count("{")))

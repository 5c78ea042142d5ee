"""Several config files as one config, with the file and line that each key came from."""

from collections.abc import Sequence
from typing import Any

from monitor.config.document import Document
from monitor.config.expansion import DEFAULTS, DefaultsFor
from monitor.config.types import Location
from monitor.core.errors import ConfigError, quoted


class MergedDocument:
    """Top-level lists are joined, and top-level mappings united. Nothing may be set twice.

    >>> first, second = Document("models: {a: {}}", "a.yaml"), Document("models: {b: {}}", "b.yaml")
    >>> merged = MergedDocument([first, second])
    >>> merged.data["models"], merged.where(("models", "b"))
    ({'a': {}, 'b': {}}, 'b.yaml:1')
    """

    def __init__(self, documents: Sequence[Document]) -> None:
        self.data: dict[str, Any] = {}
        self._origins: dict[Location, tuple[Document, Location]] = {(): (documents[0], ())}
        for document in documents:
            if not isinstance(document.data, dict):
                raise ConfigError(
                    f"{document.where(())}: the config: expected keys and values here"
                )
            for key, value in _with_scoped_alerts(document.data).items():
                if value is not None or key not in self.data:
                    self._add(document, key, value)

    def where(self, location: Location) -> str:
        """`file:line` of a key of the merged config."""
        return self._origin(location)[0].where(self.within_file(location))

    def within_file(self, location: Location) -> Location:
        """A key's path in the file that it came from, where a list's entries have other indexes."""
        return self._origin(location)[1]

    def _origin(self, location: Location) -> tuple[Document, Location]:
        depth = next(depth for depth in (2, 1, 0) if location[:depth] in self._origins)
        document, start = self._origins[location[:depth]]
        return document, start + location[depth:]

    def _add(self, document: Document, key: str, value: Any) -> None:
        if self.data.get(key) is None:
            self.data[key] = type(value)() if isinstance(value, dict | list) else value
            self._origins[key,] = document, (key,)
        elif isinstance(value, str) or type(value) is not type(self.data[key]):
            raise self._defined_twice(key, document.where((key,)), (key,))
        section = self.data[key]
        if isinstance(value, dict):
            for name in value:
                if name in section:
                    raise self._defined_twice(name, document.where((key, name)), (key, name))
                self._origins[key, name] = document, (key, name)
            section |= value
        elif isinstance(value, list):
            # Receivers may share a name within one file, but not across files. Rules' names are
            # checked later, since they need only be unique for each model.
            receivers = {_name(item): n for n, item in enumerate(section) if key == "notify"}
            for index, item in enumerate(value):
                if (name := _name(item)) and name in receivers:
                    here = document.where((key, index))
                    raise self._defined_twice(name, here, (key, receivers[name]))
                self._origins[key, len(section)] = document, (key, index)
                section.append(item)

    def _defined_twice(self, name: str, here: str, first: Location) -> ConfigError:
        message = f"{quoted(name)} is already defined at {self.where(first)}: remove one"
        return ConfigError(f"{here}: {message}")


def _name(item: Any) -> str:
    return str(item.get("name") or "") if isinstance(item, dict) else ""


def _with_scoped_alerts(data: dict[str, Any]) -> dict[str, Any]:
    """One file's content, with its `alerts` tied to its models, whatever other files define.

    `defaults`, which an absent `alerts` stands for, covers the file's models. If the file has one
    model, a rule that names none watches it.
    """
    models, alerts = data.get("models"), data.get("alerts")
    if not (models and isinstance(models, dict) and isinstance(alerts, list | None)):
        return data

    def scoped(entry: Any) -> Any:
        if entry == DEFAULTS:
            return DefaultsFor(frozenset(models))
        if isinstance(entry, dict) and entry.get("model") is None and len(models) == 1:
            return entry | {"model": next(iter(models))}
        return entry

    return data | {"alerts": list(map(scoped, [DEFAULTS] if alerts is None else alerts))}

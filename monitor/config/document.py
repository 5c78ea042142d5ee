"""YAML as plain data, with the line of every key.

Every scalar stays text, as it was typed, for the schema to interpret: `no` is a word, and `007`
is not seven.
"""

from typing import Any

import yaml

from monitor.config.types import Location
from monitor.core.errors import ConfigError, quoted

MAX_BYTES = 1 << 20
_MAX_VALUES = 100_000
_MAX_DEPTH = 20


class Document:
    """A parsed config file."""

    def __init__(self, text: str, source: str) -> None:
        self.text, self._source = text, source
        self._lines: dict[Location, int] = {}
        self._value_count = 0
        try:
            root = yaml.compose(text, _Loader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = ": indent with spaces, not tabs" if "'\\t'" in (error.problem or "") else ""
            problem = ", ".join(filter(None, (error.context, error.problem)))
            raise self._error(mark.line + 1 if mark else 1, f"bad YAML: {problem}{hint}") from None
        except yaml.YAMLError as error:
            raise self._error(1, f"bad YAML: {str(error).splitlines()[0]}") from None
        self.data = {} if root is None else self._plain(root, ())

    def where(self, location: Location) -> str:
        """`file:line` of a key or, if it is missing, of the section that lacks it."""
        while location and location not in self._lines:
            location = location[:-1]
        return f"{self._source}:{self._lines.get(location, 1)}"

    def _error(self, line: int, message: str) -> ConfigError:
        return ConfigError(f"{self._source}:{line}: {message}")

    def _plain(self, node: yaml.Node, location: Location) -> Any:
        """A YAML node as dicts, lists and text. Records the line of each key on the way."""
        line = node.start_mark.line + 1
        self._lines.setdefault(location, line)
        self._value_count += 1
        if self._value_count > _MAX_VALUES or len(location) > _MAX_DEPTH:
            limits = f"{_MAX_VALUES:,} values or {_MAX_DEPTH} levels"
            raise self._error(line, f"with its aliases expanded, the config is past {limits}")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*location, i)) for i, item in enumerate(node.value)]
        if any("\ud800" <= character <= "\udfff" for character in node.value):
            raise self._error(line, "this is not valid Unicode text")
        # In a list, such as one of classes, `null` is an ordinary word.
        in_list = bool(location) and isinstance(location[-1], int)
        return None if node.tag.endswith(":null") and not in_list else node.value

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        """A mapping's entries, on top of those that it inherits through YAML's `<<`."""
        entries: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(line, "a key must be text: put it in quotes")
            if key.tag.endswith(":merge"):
                bases = self._plain(value, (*location, "<<"))
                for base in bases if isinstance(bases, list) else [bases]:
                    if not isinstance(base, dict):
                        raise self._error(line, "`<<` takes a mapping, or a list of them")
                    inherited = base | inherited
                continue
            name = key.value.strip()
            if name in entries:
                first = self._lines[*location, name]
                raise self._error(line, f"{quoted(name)} is already on line {first}: remove one")
            self._lines[*location, name] = line
            entries[name] = self._plain(value, (*location, name))
        return inherited | entries


class _Loader(yaml.SafeLoader):
    """Stops at nesting that would otherwise take minutes to scan, or overflow the stack."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > _MAX_DEPTH:
            problem = f"nested deeper than {_MAX_DEPTH} levels"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        super().fetch_more_tokens()

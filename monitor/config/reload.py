"""Reading a running service's config files again, so that one broken file stops no other."""

from collections.abc import Callable
from pathlib import Path

from monitor.config.document import Document
from monitor.config.load import Paths, config_files, read, validate_merged
from monitor.config.schema import Config
from monitor.core.errors import ConfigError

_ANY_MODEL = 'models: {"*": }'


class ConfigFiles:
    """A valid config, and the last good content of each file. With no paths it takes any model."""

    def __init__(
        self, paths: Paths, documents: dict[Path, Document], problems: list[str] | None = None
    ) -> None:
        self._paths, self._documents = paths, documents
        self.config = validate_merged(list(documents.values()) or [Document(_ANY_MODEL, "")])
        self.problems = problems or []
        """The error of each file whose latest edit was refused, and whose old content is in use."""

    @classmethod
    def load(cls, paths: Paths) -> "ConfigFiles":
        """Read the files for the first time, when all of them must be good."""
        return cls(paths, {file: read(file) for file in config_files(paths)})

    def reloaded(self, check: Callable[[Config], None]) -> "ConfigFiles":
        """Read the files again. One that is broken, or that `check` refuses, keeps its old content.

        If something is broken and nothing else has changed, this raises `ConfigError`.
        """
        files, problems = config_files(self._paths), {}
        # None stands for a file that has left its folder.
        edits: dict[Path, Document | None] = {f: None for f in self._documents if f not in files}
        for file in files:
            try:
                document = read(file)
            except ConfigError as error:
                problems[file] = str(error)
                continue
            if file not in self._documents or document.text != self._documents[file].text:
                edits[file] = document

        def with_edits(chosen: list[Path]) -> "ConfigFiles":
            contents = self._documents | {file: edits[file] for file in chosen}
            in_order = dict.fromkeys([*files, *self._documents])
            documents = {file: content for file in in_order if (content := contents.get(file))}
            if self._documents and not documents:
                raise ConfigError("no usable config file is left")
            check((candidate := ConfigFiles(self._paths, documents)).config)
            return candidate

        accepted = list(edits)
        try:
            result = with_edits(accepted)
        except ConfigError:
            if not edits:
                raise
            accepted, result = [], self
            # One edit may depend on another, as when a model moves between files. So the refused
            # edits are tried again until a round accepts no more.
            for _ in edits:
                accepted_before = len(accepted)
                for file in [file for file in edits if file not in accepted]:
                    try:
                        result = with_edits([*accepted, file])
                    except ConfigError as error:
                        problems[file] = str(error)
                    else:
                        accepted.append(file)
                        problems.pop(file, None)
                if len(accepted) == accepted_before:
                    break
        if problems and not accepted:
            raise ConfigError("\n".join(problems.values()))
        result.problems = list(problems.values())
        return result

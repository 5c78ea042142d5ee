"""What a config would do to the data in a directory, which a running service may have open."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import rocksdict

from monitor.config.schema import Config
from monitor.core.clock import Clock
from monitor.core.errors import InputError, quoted
from monitor.core.storage import keys
from monitor.core.storage.directory import DATABASE, FORMAT_FILE, read_format
from monitor.core.storage.integrity import as_corruption, read_only
from monitor.core.storage.migrations import upgrade
from monitor.core.storage.store import MemoryStore, under
from monitor.engine import aggregators, edits
from monitor.engine.engine import discovered_models
from monitor.engine.model import Model


def preview(config: Config, path: Path) -> Iterator[str]:
    """A sentence for each change. It raises `ConfigError` where the service would refuse."""
    store = _copy_of_records(path)
    config = config.with_discovered(discovered_models(store))
    for name in map(bytes.decode, under(store, keys.MODEL)):
        if name not in config.models:
            yield f"Model {quoted(name)}: its counts are kept. The old config brings them back."
            continue
        model, model_config = Model(name, store, Clock()), config.models[name]
        model.check(model_config)
        specs = aggregators.specs(config, name, model.vocabulary)
        sentences = list(edits.in_words(edits.plan(model.record, specs), model.record, specs))
        stored_segments = {segment for segment, _ in model.vocabulary.slices}
        for segment in sorted(stored_segments - set(model_config.segments)):
            sentences.append(
                f"Segment {quoted(segment)} takes no new predictions. The old config brings back "
                "its counts."
            )
        yield from (f"Model {quoted(name)}: {sentence}" for sentence in sentences)


def declared_models(path: Path) -> list[str]:
    """The models whose data in a directory was counted under a config that declared them."""
    if not ((path / FORMAT_FILE).is_file() and (path / DATABASE / "CURRENT").is_file()):
        return []
    store = _copy_of_records(path)
    stored = set(map(bytes.decode, under(store, keys.MODEL)))
    return sorted(stored - set(discovered_models(store)))


def _copy_of_records(path: Path) -> MemoryStore:
    store = MemoryStore()
    store.set_metadata(_records(path))
    upgrade(store)
    return store


def _records(path: Path) -> Mapping[bytes, bytes | None]:
    if not (path / FORMAT_FILE).is_file() or not (path / DATABASE).is_dir():
        raise InputError(f"{path} is not evalmon's data: give the folder that `serve --data` has")
    read_format((path / FORMAT_FILE).read_text(errors="replace")[:100], path)
    found = {}
    with read_only(path / DATABASE, rocksdict.Options(raw_mode=True)) as families, as_corruption():
        for prefix in (keys.FORMAT_NUMBER, keys.DISCOVERED, keys.MODEL, keys.VOCABULARY):
            for key, value in families[1].items(from_key=prefix):
                if not (isinstance(key, bytes) and key.startswith(prefix)):
                    break
                found[key] = value
    return found

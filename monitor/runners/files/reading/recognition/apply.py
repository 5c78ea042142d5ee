"""Reading a source with the columns that are recognised in it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from monitor.config.schema import Config
from monitor.core.errors import listed, quoted
from monitor.formats.files import Chunk, with_column
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.recognition.columns import recognise
from monitor.runners.files.reading.recognition.questions import OpenQuestionsError
from monitor.runners.files.reading.recognition.samples import file_samples
from monitor.runners.files.reading.recognition.search import Recognition, Search
from monitor.runners.files.reading.source import FileReader, Source

# Of a folder with more files than this, only some are looked at, from the first to the last.
_MAX_FILES = 40


class Recognised(NamedTuple):
    """A source and its options, ready to be counted."""

    source: Source
    options: ReportOptions


def recognised(source: Source, options: ReportOptions, needs: Collection[str] = ()) -> Recognised:
    """Recognise a source's columns, and say in its warnings which were taken.

    `needs` has the optional fields that the command has a use for, such as `timestamp`. Raises
    `OpenQuestionsError` if one of those, or a required field, could be more than one column.
    """
    if source.is_recognised:
        return Recognised(source, options)
    found = recognise(search_of(source, options, needs))
    if any(question.blocks for question in found.questions):
        raise OpenQuestionsError(source.name, found.questions)
    for message in messages(found):
        if message not in source.warnings:
            source.warn(message)
    return applied(found, source, options)


def search_of(source: Source, options: ReportOptions, needs: Collection[str]) -> Search:
    """A search that has the first rows of a source's files."""
    step = len(source.readers) // _MAX_FILES + 1
    readers = list(dict.fromkeys([*source.readers[::step], *source.readers[-1:]]))
    starts = replace(source, readers=readers).first_tables(options.base)
    models = [options.spec(options.model)] if options.model else options.base.all_settings
    return Search(file_samples(starts, models[0].timestamp_format), models, needs)


def messages(found: Recognition) -> Iterator[str]:
    """What was taken, and what was left unread although it may be a field."""
    taken = [f"{name} from {listed(cs)}" for name, cs in found.columns.items() if cs != [""]]
    if taken:
        yield f"reading {', '.join(taken)}. If that is wrong, name the column with --field"
    if found.positive:
        yield f"taking {quoted(found.positive)} as the positive class, since {found.why_positive}"
    yield from unanswered(found)


def unanswered(found: Recognition) -> Iterator[str]:
    """A message for each optional question that leaves a column unread."""
    for question in found.questions:
        choices = [answer for answer in question.answers if "COLUMN" not in answer.fields.values()]
        if any(answer.fields or "classes" in answer.options for answer in choices):
            flags = ", or ".join(answer.flags() for answer in choices)
            yield f"{question.text} Nothing is read for it until you give {flags}"


def applied(found: Recognition, source: Source, options: ReportOptions) -> Recognised:
    """The source and the options under which the recognised columns are read as their fields."""
    fields, copied = dict(options.fields), dict[str, Sequence[str]]()
    for name, columns in found.columns.items():
        # `fields` has room for one column, so any other is copied under evalmon's name. So is an
        # id, since to name one in `fields` confirms it, and then its repeats would not be refused.
        if name == "id" or any(name in model.fields for model in options.base.all_settings):
            copied[name] = columns
        else:
            fields[name], *others = columns
            copied |= {name: others} if others else {}
    readers = source.readers
    if copied:
        readers = [partial(_read_with_copies, read, copied) for read in readers]
    if found.columns or found.positive:
        options = replace(options, fields=fields, positive=options.positive or found.positive)
    return Recognised(replace(source, readers=readers, is_recognised=True), options)


def _read_with_copies(
    read: FileReader, copied: Mapping[str, Sequence[str]], config: Config
) -> Iterator[Chunk]:
    for chunk in read(config):
        table = chunk.table
        for name, columns in copied.items():
            if not table.has(name) and (column := table.column(*columns)) is not None:
                table = with_column(table, name, column)
        yield replace(chunk, table=table)

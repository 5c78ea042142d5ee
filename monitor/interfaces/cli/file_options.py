"""The options by which `report`, `explain` and `compare` read whole files."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from monitor.core.errors import InputError, quoted
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.options import option
from monitor.interfaces.cli.read_options import ReadOptions

if TYPE_CHECKING:
    from monitor.runners.files.reading.options import ReportOptions
    from monitor.runners.files.reading.source import Source


@dataclass(frozen=True)
class FileOptions(ReadOptions):
    """Each field is an option of `report`, `explain` and `compare`."""

    config: Annotated[
        list[Path] | None,
        option("FILE", "Take classes, fields and segments from these configs."),
    ] = None
    positive: Annotated[str | None, option("CLASS", "The class that `score` is for.")] = None
    threshold: Annotated[
        float | None, option("T", "In rows with no prediction, the lowest positive score (0.5).")
    ] = None
    segment: Annotated[
        list[str] | None, option("NAME", "Break the figures down by this column.")
    ] = None
    bins: Annotated[
        list[str] | None, option("NAME=EDGES", "Or by bins of a number: usd=100,1000.")
    ] = None
    cross: Annotated[
        list[str] | None, option("NAME,NAME", "Or by two at once: country,channel.")
    ] = None
    weight: Annotated[str | None, option("COLUMN", "How many predictions each row stands for.")] = (
        None
    )
    amount: Annotated[
        str | None, option("COLUMN", "The money or size at stake, for recall by amount.")
    ] = None
    unanswered: Annotated[
        Literal["wrong", "skip"] | None,
        option("wrong|skip", "Count a blank prediction as an error, or leave it out."),
    ] = None
    sampled_by: Annotated[
        Literal["prediction"] | None,
        option("prediction", "Outcomes exist for a random sample of each predicted class."),
    ] = None
    assume: Annotated[
        str | None,
        option("CLASS", "No outcome means this class. `prediction` means right."),
    ] = None
    settled_after: Annotated[
        str | None, option("DURATION", "Nearly all outcomes come within this. Learned by default.")
    ] = None
    model: Annotated[
        str | None, option("NAME", "Take this model. Rows that name none are its own.")
    ] = None
    version: Annotated[str | None, option("NAME", "Take this version.")] = None

    def report_options(self) -> "ReportOptions":
        """These options in the form that the counting of files takes."""
        from monitor.config.load import load
        from monitor.runners.files.reading.options import ReportOptions

        return ReportOptions(
            config=load(self.config) if self.config else None,
            model=self.model,
            version=self.version,
            fields=self.fields,
            segments=[
                *(self.segment or ()),
                *map(_binned, self.bins or ()),
                *map(_crossed, self.cross or ()),
            ],
            positive=self.positive,
            threshold=self.threshold,
            outcomes={
                "sampled_by": self.sampled_by,
                "assume": self.assume and {"class": self.assume, "after": 0},
                "settled_after": self.settled_after,
            },
            model_keys=self.model_keys()
            | {"unanswered": self.unanswered, "weight": self.weight, "amount": self.amount},
        )

    def open(self, paths: list[Path]) -> AbstractContextManager["Source"]:
        """Open files for counting, with their warnings and progress on standard error."""
        from monitor.runners.files.reading.source import open_files

        return open_files(paths, self.layout, inputs.warn, inputs.with_progress)


def title_of(files: list[Path]) -> str:
    """The files' names, as a title for what is said about them."""
    from monitor.formats.files import name_of

    return ", ".join(map(name_of, files))


def _binned(text: str) -> dict[str, Any]:
    name, _, edges = text.rpartition("=")
    try:
        bins = [float(edge) for edge in edges.split(",")]
    except ValueError:
        bins = []
    if not (name.strip() and bins):
        raise InputError(f"--bins {quoted(text)}: write COLUMN=EDGE,EDGE, as in usd=100,1000")
    return {"name": name.strip(), "bins": bins}


def _crossed(text: str) -> dict[str, Any]:
    from monitor.events.fields.segments import CROSS_SEPARATOR

    names = [name.strip() for name in text.split(",")]
    if len(names) != 2 or not all(names):
        raise InputError(f"--cross {quoted(text)}: write two names, as in country,channel")
    return {"name": CROSS_SEPARATOR.join(names), "cross": names}

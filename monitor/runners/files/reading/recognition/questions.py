"""What the data cannot say, as questions whose answers are options of a command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from monitor.core.errors import InputError
from monitor.events.values import shell_word


@dataclass(frozen=True)
class Answer:
    """One answer to a question, as the options that give it."""

    fields: Mapping[str, str] = field(default_factory=dict)
    """The column for each field, as `--field` gives it. An empty name means that there is none."""
    options: Mapping[str, str] = field(default_factory=dict)
    """Other options by keyword, such as `positive` and `score_is`."""
    remark: str = ""
    """What helps to choose, such as the column's first values."""

    def flags(self) -> str:
        """The answer as it is typed in a shell.

        >>> Answer({"score": "my score"}, {"score_is": "logit"}).flags()
        "--field 'score=my score' --score-is logit"
        """
        pairs = [("field", f"{name}={column}") for name, column in self.fields.items()]
        pairs += [(name.replace("_", "-"), value) for name, value in self.options.items()]
        return " ".join(f"--{name} {shell_word(value)}" for name, value in pairs)


@dataclass(frozen=True)
class Question:
    """Something that only the user can know."""

    text: str
    answers: Sequence[Answer]
    blocks: bool = True
    """Whether the work cannot go on without an answer."""


class OpenQuestionsError(InputError):
    """Rows that cannot be read until some questions are answered. The message lists them all."""

    def __init__(self, source: str, questions: Sequence[Question]) -> None:
        self.source, self.questions = source, questions
        super().__init__(self.message(Answer.flags))

    def message(self, spell: Callable[[Answer], str]) -> str:
        """The message, with each answer written by `spell`: as flags, say, or as keywords."""
        which = "this question" if len(self.questions) == 1 else "each of these questions"
        lines = [f"{self.source}: the data cannot settle everything. Add one answer to {which}."]
        for question in self.questions:
            lines += ["", question.text + ("" if question.blocks else " (This one is optional.)")]
            width = max((len(spell(answer)) for answer in question.answers), default=0)
            for answer in question.answers:
                remark = f"  # {answer.remark}" if answer.remark else ""
                lines.append(f"  {spell(answer):{width}}{remark}".rstrip())
        return "\n".join(lines)

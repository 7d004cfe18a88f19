"""What reading a dataset noticed, gathered so that it can all be said at once."""

from dataclasses import dataclass, field
from typing import Literal

from lookonce.errors import DataError
from lookonce.support.console import notice, plural
from lookonce.support.documents import DocumentError

Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")


@dataclass
class Finding:
    level: Level
    split: str | None
    cause: str
    remedy: str
    unit: str  # what each place is, such as "row" or "image"
    places: list[str] = field(default_factory=list)

    def describe(self, most_places: int | None) -> str:
        where = f" in {self.split}" if self.split else ""
        amount = f" ({plural(len(self.places), self.unit)})" if self.places and self.unit else ""
        shown = self.places[:most_places]
        more = [f"and {len(self.places) - len(shown):,} more"] if 0 < len(shown) < len(self.places) else []
        lines = [f"{self.level.capitalize()}{where}: {self.cause}{amount}.", *(f"  {line}" for line in shown + more)]
        return "\n  ".join(filter(None, [*lines, self.remedy]))


class Findings:
    """An error stops a command, a warning deserves a look, and a note says what was done. One cause is one finding."""

    def __init__(self, split: str | None = None) -> None:
        self.split = split
        self._found: dict[tuple[str | None, str], Finding] = {}

    def about(self, split: str) -> "Findings":
        """The same collection, in which what is added belongs to a split."""
        view = Findings(split)
        view._found = self._found
        return view

    def add(self, level: Level, cause: str, place: object = None, remedy: str = "", unit: str = "") -> None:
        if (self.split, cause) not in self._found:
            self._found[self.split, cause] = Finding(level, self.split, cause, remedy, unit)
        if place is not None:
            self._found[self.split, cause].places.append(str(place))

    def unreadable(self, error: DocumentError) -> None:
        self.add("error", error.cause, error.place, error.remedy, "file")

    def keep_splits(self, splits: set[str]) -> None:
        for key in [key for key in self._found if key[0] is not None and key[0] not in splits]:
            del self._found[key]

    @property
    def has_errors(self) -> bool:
        """In this view's own split."""
        return any(finding.split == self.split for finding in self.of_level("error"))

    def of_level(self, level: Level) -> list[Finding]:
        return [finding for finding in self._found.values() if finding.level == level]

    def describe(self, most_places: int | None) -> str:
        return "\n".join(finding.describe(most_places) for level in LEVELS for finding in self.of_level(level))

    def enforce(self, source: object, *, quiet: bool = False) -> None:
        """Raise one error for all the errors. Otherwise, say the rest."""
        if errors := self.of_level("error"):
            raise DataError(
                f"{source} has {plural(len(errors), 'error')}:\n"
                + "\n".join(error.describe(5) for error in errors)
                + f'\n`lookonce check data="{source}"` lists every place.'
            )
        for finding in [] if quiet else self.of_level("warning") + self.of_level("note"):
            notice(finding.describe(3 if finding.level == "warning" else 0))

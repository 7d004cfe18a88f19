"""The errors, warnings and notes of reading a dataset, gathered so that they can be reported at once."""

from dataclasses import dataclass, field, replace
from typing import Literal

from lookonce.errors import DataError
from lookonce.support.console import notice, plural, warn
from lookonce.support.documents import DocumentError

Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")


@dataclass
class Finding:
    """One cause, with all the places where it occurs."""

    level: Level
    split: str | None
    cause: str
    remedy: str
    unit: str  # what each place is, such as "row" or "image"
    places: list[str] = field(default_factory=list)

    def describe(self, most_places: int | None) -> str:
        """Return the finding as indented lines, with at most `most_places` of its places."""
        where = f" in {self.split}" if self.split else ""
        amount = f" ({plural(len(self.places), self.unit)})" if self.places and self.unit else ""
        shown = self.places[:most_places]
        lines = [f"{self.level.capitalize()}{where}: {self.cause}{amount}."]
        lines += [f"  {place}" for place in shown]
        if 0 < len(shown) < len(self.places):
            lines.append(f"  and {len(self.places) - len(shown):,} more")
        if self.remedy:
            lines.append(self.remedy)
        return "\n  ".join(lines)


class Findings:
    """A collection of findings, with one for each split and cause.

    An error stops a command, a warning deserves a look, and a note says what was done.
    """

    def __init__(self, split: str | None = None) -> None:
        self.split = split
        self._found: dict[tuple[str | None, str], Finding] = {}

    def about(self, split: str) -> "Findings":
        """Return a view of this collection that files new findings under a split."""
        view = Findings(split)
        view._found = self._found
        return view

    def add(self, level: Level, cause: str, place: object = None, remedy: str = "", unit: str = "") -> None:
        """Record a finding, or one more place of a known cause.

        `cause` is a clause in lower case, `remedy` whole sentences, and `unit` what a place is, such as "row".
        """
        if (self.split, cause) not in self._found:
            self._found[self.split, cause] = Finding(level, self.split, cause, remedy, unit)
        if place is not None:
            self._found[self.split, cause].places.append(str(place))

    def unreadable(self, error: DocumentError) -> None:
        """Record a file that cannot be read as an error."""
        self.add("error", error.cause, error.place, error.remedy, "file")

    def absorb(self, other: "Findings", split: str | None, as_split: str | None) -> None:
        """Take over what another collection has found about one split, or with None about no split."""
        for finding in (finding for finding in other._found.values() if finding.split == split):
            own = self._found.setdefault((as_split, finding.cause), replace(finding, split=as_split, places=[]))
            own.places += finding.places

    def keep_splits(self, splits: set[str]) -> None:
        """Drop the findings about all other splits."""
        for key in [key for key in self._found if key[0] is not None and key[0] not in splits]:
            del self._found[key]

    @property
    def has_errors(self) -> bool:
        """Whether this view's own split has an error."""
        return any(finding.split == self.split for finding in self.of_level("error"))

    def of_level(self, level: Level) -> list[Finding]:
        return [finding for finding in self._found.values() if finding.level == level]

    def describe(self, most_places: int | None) -> str:
        return "\n".join(finding.describe(most_places) for level in LEVELS for finding in self.of_level(level))

    def enforce(self, source: object, *, quiet: bool = False) -> None:
        """Raise one DataError that lists all the errors. Without errors, print the warnings and notes."""
        if errors := self.of_level("error"):
            heading = f"{source} has {plural(len(errors), 'error')}:"
            descriptions = [error.describe(5) for error in errors]
            raise DataError("\n".join([heading, *descriptions, f'`lookonce check data="{source}"` lists every place.']))
        if quiet:
            return
        for warning in self.of_level("warning"):
            warn(warning.describe(3))
        for note in self.of_level("note"):
            notice(note.describe(0))

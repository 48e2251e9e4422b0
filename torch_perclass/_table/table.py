"""A report or an export as typed cells, and what all results that print have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._schema.checks import check_choice, check_int, level_of
from . import formats
from .cells import Cell

Note = tuple[str, list[str]]  # a title and its items; one without items is not shown
OVERALL = "overall"  # the row of all slices or groups together


class Section(NamedTuple):
    rows: Sequence[Sequence[Cell]]
    omitted: str = ""  # says which rows are left out
    is_total: bool = False


@dataclass(frozen=True)
class Table:
    """All its text is plain, and may hold users' names. Each format escapes it in its own way."""

    header: Sequence[str]  # empty if there are only words
    sections: Sequence[Section]
    lead: Sequence[str] = ()  # sentences above the table
    notes: Sequence[Note] = ()
    digits: int = 3

    @staticmethod
    def of_columns(columns: Mapping[str, Iterable[Cell]]) -> Table:
        return Table(list(columns), [Section(list(zip(*columns.values(), strict=True)))])

    @staticmethod
    def of_dicts(rows: Sequence[Mapping[str, Cell]]) -> Table:
        """They all have the same keys."""
        return Table(list(rows[0]) if rows else [], [Section([list(row.values()) for row in rows])])

    def render(self, format: str) -> str:
        return formats.FORMATS[format](self)

    def rows(self, escape_formulas: bool = False) -> list[dict[str, Any]]:
        """A dict for each row of an export, whose cells are plain values."""
        rows = [row for section in self.sections for row in section.rows]
        if escape_formulas:
            rows = [list(map(formats.without_formula, row)) for row in rows]
        return [dict(zip(self.header, row, strict=True)) for row in rows]

    def csv(self) -> str:
        return formats.as_csv(self)


class Request(NamedTuple):
    """The arguments that all reports share."""

    format: str = "text"
    digits: int = 3
    max_rows: int | None = None
    level: float | None = None

    @staticmethod
    def checked(
        format: str, digits: int, max_rows: int | None, intervals: bool | float = False
    ) -> Request:
        return Request(
            check_choice("format", format, formats.FORMATS),
            check_int("digits", digits, 0, 17),
            None if max_rows is None else check_int("max_rows", max_rows, 1),
            level_of(intervals),
        )

    @property
    def room(self) -> int | None:
        """For a name, in terminal columns. Only a terminal needs long names cut."""
        return 32 if self.format == "text" else None

    def limit(self, total: int) -> int:
        return total if self.max_rows is None else self.max_rows


class Printable(ABC):
    """An immutable value whose report is what `print` and notebooks show."""

    @abstractmethod
    def report(self, *, format: Any = "text") -> str:
        """The result as a table."""

    def __str__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        return self.report(format="html")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Cannot set {name!r}: {type(self).__name__} is immutable.")


class Exported(Printable):
    """One whose rows take no arguments."""

    @abstractmethod
    def _export(self) -> Table: ...

    def to_rows(self, *, escape_formulas: bool = False) -> list[dict[str, Any]]:
        """A dict of plain values for each row, as in `Scores.to_rows`."""
        return self._export().rows(escape_formulas)

    def to_csv(self) -> str:
        """The rows of `to_rows` as CSV text, in which no name can run as a formula."""
        return self._export().csv()

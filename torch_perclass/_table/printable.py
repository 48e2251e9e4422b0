"""What all that users can print have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from .table import Table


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

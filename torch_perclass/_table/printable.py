"""What all that users can print have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any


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

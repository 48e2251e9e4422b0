"""The result of `Comparison.gate`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NoReturn, cast, final

from .._present import gate as present
from .._present.table import Request
from .._views.gate import Check, Findings
from .result import Printable


@final
class Gate(Printable):
    """Whether a new model can ship, from `Comparison.gate`. It is immutable.

    `print(gate)` gives the verdict in a sentence, and the classes that keep it from passing.

    >>> target = [0, 1] * 100
    >>> gate = compare(preds=target, baseline=target, target=target).gate(tolerance=0.05)
    >>> assert gate.verdict == "pass", gate
    """

    _findings: Findings

    def __init__(self, _findings: Findings, /) -> None:
        vars(self)["_findings"] = _findings

    @property
    def verdict(self) -> Literal["pass", "fail", "undecided"]:
        """It is "fail" if any class fails, else "undecided" if any is, and else "pass"."""
        return cast(Literal["pass", "fail", "undecided"], self._findings.verdict)

    @property
    def failed(self) -> list[Any]:
        """The classes that regressed beyond chance and by at least the tolerance, worst first."""
        return [check.key for check in self._findings.with_verdict("fail")]

    @property
    def undecided(self) -> list[Any]:
        """The classes that neither pass nor fail, the largest loss first."""
        return [check.key for check in self._findings.with_verdict("undecided")]

    def report(
        self,
        *,
        max_rows: int | None = 20,
        digits: int = 3,
        format: Literal["text", "markdown", "html"] = "text",
    ) -> str:
        """The verdict and what stands in its way, for a CI log or a pull request."""
        return present.report(
            self._findings, Request(max_rows=max_rows, digits=digits, format=format)
        )

    def to_rows(self, *, escape_formulas: bool = False) -> list[dict[str, Any]]:
        """A dict per class, with its `verdict`, `change`, `bound` and the number `needed`.

        Only an undecided class has `needed`, which is for that class alone: all classes passing at
        once takes more. The class that `ignore_index` names has the verdict "skipped".
        """
        return present.to_rows(self._findings, escape_formulas)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            'A gate has three verdicts, and is not true or false. Write gate.verdict == "pass".'
        )

    def __getstate__(self) -> dict[str, Any]:
        checks = [check._asdict() for check in self._findings.checks]
        return self._findings._asdict() | {"checks": checks}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        checks = [Check(**check) for check in state["checks"]]
        vars(self)["_findings"] = Findings(**{**state, "checks": checks})

    def __repr__(self) -> str:
        return self.report()  # a failed assert shows it

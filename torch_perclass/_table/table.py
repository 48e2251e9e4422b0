"""A report or an export as typed cells, and as text, Markdown, HTML, LaTeX or CSV."""

from __future__ import annotations

import csv
import html
import io
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from .._schema.checks import check_choice, check_int, level_of
from .cells import Cell, Label, Number, fitted, width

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
        return FORMATS[format](self)

    def rows(self, escape_formulas: bool = False) -> list[dict[str, Any]]:
        """A dict for each row of an export, whose cells are plain values."""
        rows = [row for section in self.sections for row in section.rows]
        if escape_formulas:
            rows = [list(map(without_formula, row)) for row in rows]
        return [dict(zip(self.header, row, strict=True)) for row in rows]

    def csv(self) -> str:
        return as_csv(self)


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
            check_choice("format", format, FORMATS),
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


# The formats. All escaping happens here.

Format = Literal["text", "markdown", "html", "latex"]
Escape = Callable[[str], str]
LINE = 80  # terminal columns


def texts_of(
    table: Table, escape: Escape, room: int | None = None, of_number: Escape = str
) -> Iterator[tuple[Section, list[list[str]]]]:
    """Each section that has rows, with the text of its cells."""
    rows = [row for section in table.sections for row in section.rows]
    columns = (_column(x, table.digits, escape, room, of_number) for x in zip(*rows, strict=True))
    texts = map(list, zip(*columns, strict=True))
    return ((each, [next(texts) for _ in each.rows]) for each in table.sections if each.rows)


def _column(
    cells: Sequence[Cell], digits: int, escape: Escape, room: int | None, of_number: Escape
) -> list[str]:
    """Values, intervals and changes each keep their width, so that they stay aligned."""
    names = iter(fitted([cell for cell in cells if isinstance(cell, Label)], room))
    parts = [cell.parts(digits) for cell in cells if isinstance(cell, Number)]
    widths = [max(map(len, part)) for part in zip(*parts, strict=True)]
    numbers = (
        " ".join(text.rjust(size) for text, size in zip(own, widths, strict=True) if size)
        for own in parts
    )

    def text(cell: Cell) -> str:
        if isinstance(cell, Number):
            return of_number(next(numbers))
        return "" if cell is None else escape(next(names) if isinstance(cell, Label) else str(cell))

    return list(map(text, cells))


def _notes(table: Table) -> list[Note]:
    return [note for note in table.notes if note[1]]


def as_text(table: Table) -> str:
    def widths(sections: list[tuple[Section, list[list[str]]]]) -> list[int]:
        rows = [table.header, *(row for _, texts in sections for row in texts)]
        return [max(map(width, column)) for column in zip(*rows, strict=True)]

    # Names get what the numbers leave of a line.
    used = sum(2 + size for size in widths(list(texts_of(table, str)))[1:])
    sections = list(texts_of(table, str, room=max(16, LINE - used)))
    sizes = widths(sections)

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (size - width(text)) for text, size in zip(row, sizes, strict=True)]
        rest = map(str.__add__, gaps[1:], row[1:])
        return "  ".join([row[0] + gaps[0], *rest]).rstrip()

    blocks = [
        [*map(line, texts), *_wrapped(section.omitted, "    ")] for section, texts in sections
    ]
    if table.header:
        blocks[:1] = [[line(table.header), *(blocks[0] if blocks else [])]]
    notes = []
    for title, items in _notes(table):
        notes.append(f"{title}:")
        for number, item in enumerate(items, 1):
            item += "," if number < len(items) else ""
            if width(f"{notes[-1]} {item}") > LINE:
                notes.append(" ")
            notes[-1] += f" {item}"
    lead = [part for sentence in table.lead for part in _wrapped(sentence, "")]
    return "\n\n".join("\n".join(block) for block in (lead, *blocks, notes) if block)


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(text, LINE, subsequent_indent=indent, break_on_hyphens=False)


def _markdown_text(text: str) -> str:
    # A dot or a colon inside a word could start an automatic link.
    return re.sub(r"[\\`*\[\]<>|$&~@#!]|(?<![a-z])_|_(?![a-z])|[.:](?=[A-Za-z/])", r"\\\g<0>", text)


def as_markdown(table: Table) -> str:
    escape = _markdown_text
    rows = [list(map(escape, table.header)), [":--", *["--:"] * (len(table.header) - 1)]]
    for section, texts in texts_of(table, escape):
        rows += [[f"**{row[0]}**" if section.is_total else row[0], *row[1:]] for row in texts]
    body = "\n".join(f"| {' | '.join(map(str.strip, row))} |" for row in rows)
    parts = [escape(" ".join(table.lead)), body if table.header else ""]
    parts += [escape(section.omitted) for section in table.sections]
    parts += [f"**{escape(title)}:** {escape(', '.join(items))}" for title, items in _notes(table)]
    return "\n\n".join(filter(None, parts))


def _html_text(text: str) -> str:
    # Alone in an element, a $ or \ cannot open a formula for a notebook's MathJax.
    safe = re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))
    return f'<bdi dir="ltr">{safe}</bdi>'  # a right-to-left name must not reorder its line


def as_html(table: Table) -> str:
    padding = "padding:.15em .7em;text-align:"

    def row(texts: Sequence[str], tag: str, style: str = "") -> str:
        first = f'<{tag} style="{style}{padding}left;overflow-wrap:anywhere">{texts[0]}</{tag}>'
        start = f'<{tag} style="{style}{padding}right;white-space:nowrap">'
        return f"<tr>{first}{''.join(f'{start}{text}</{tag}>' for text in texts[1:])}</tr>"

    lines = ['<div class="tex2jax_ignore mathjax_ignore">']
    if table.lead:
        lines.append(f"<p><b>{_html_text(' '.join(table.lead))}</b></p>")
    if table.header:
        lines.append('<table style="border-collapse:collapse;font-variant-numeric:tabular-nums">')
        lines.append(f"<thead>{row(list(map(_html_text, table.header)), 'th')}</thead>")
        for section, texts in texts_of(table, _html_text):
            lines.append('<tbody style="border-top:1px solid">')
            lines += [row(each, "td", "font-weight:bold;" * section.is_total) for each in texts]
            if section.omitted:
                span = f'colspan="{len(table.header)}" style="{padding}left"'
                lines.append(f"<tr><td {span}><i>{_html_text(section.omitted)}</i></td></tr>")
            lines.append("</tbody>")
        lines.append("</table>")
    for title, items in _notes(table):
        lines.append(f"<p><b>{_html_text(title)}:</b> {', '.join(map(_html_text, items))}</p>")
    return "\n".join([*lines, "</div>"])


_LATEX = str.maketrans(
    {char: "\\" + char for char in "#$%&_{}"}
    | {char: f"{{{char}}}" for char in "[]*`'-,"}  # or they would be an argument or a ligature
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
)


def _latex_text(text: str) -> str:
    return re.sub(r"\{([-',])\}(?=[\w ])", r"\1", text.translate(_LATEX))


def _latex_number(text: str) -> str:
    return re.sub(r"(?<!e)-(?=\d|inf)", "$-$", " ".join(text.split())).replace("≤", r"$\leq$")


def as_latex(table: Table) -> str:
    """It needs the package booktabs."""
    escape = _latex_text
    lines = [r"\toprule", " & ".join(map(escape, table.header)) + r" \\"]
    for _, texts in texts_of(table, escape, of_number=_latex_number):
        lines += [r"\midrule", *(" & ".join(row) + r" \\" for row in texts)]
    start = rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    body = "\n".join([start, *lines, r"\bottomrule", r"\end{tabular}"])
    parts = [escape(" ".join(table.lead)), body if table.header else ""]
    parts += [escape(section.omitted) for section in table.sections]
    parts += [escape(f"{title}: {', '.join(items)}") for title, items in _notes(table)]
    return "\n\n".join(filter(None, parts))


FORMATS = {"text": as_text, "markdown": as_markdown, "html": as_html, "latex": as_latex}

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def without_formula(cell: Cell) -> Cell:
    """Put ' before a text that a spreadsheet would run."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def as_csv(table: Table) -> str:
    """An undefined value is an empty field."""
    lines = []
    for row in [table.header, *(row for section in table.sections for row in section.rows)]:
        # The writer quotes the characters that end its lines, so it gets both kinds.
        csv.writer(line := io.StringIO()).writerow(
            x if x == x else "" for x in map(without_formula, row)
        )
        lines.append(line.getvalue().removesuffix("\r\n"))
    return "\n".join([*lines, ""])

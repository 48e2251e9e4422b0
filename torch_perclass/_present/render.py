"""A report's content as text, Markdown or HTML. All escaping happens here."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .labels import width

LINE = 80  # terminal columns
Note = tuple[str, list[str]]  # a title and its items; one without items is not shown


class Page(NamedTuple):
    """The first entry of a row and the items of a note are escaped. Other text needs `escape`."""

    header: list[str]  # empty if there is no table
    classes: list[list[str]]
    omitted: str  # which classes the table leaves out, or ""
    averages: list[list[str]]
    notes: list[Note]
    groups: Sequence[list[str]] = ()
    groups_omitted: str = ""
    lead: Sequence[str] = ()  # sentences above the table


def render(page: Page, format: str) -> str:
    return FORMATS[format](page._replace(notes=[note for note in page.notes if note[1]]))


def as_text(page: Page) -> str:
    rows = [page.header, *page.classes, *page.averages, *page.groups]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def line(row: list[str]) -> str:
        first = row[0] + " " * (widths[0] - width(row[0]))
        rest = (entry.rjust(size) for entry, size in zip(row[1:], widths[1:], strict=True))
        return "  ".join([first, *rest]).rstrip()

    lines = [*page.lead, ""] if page.lead else []
    lines += [line(row) for row in [page.header, *page.classes] if row]
    lines += textwrap.wrap(page.omitted, LINE, subsequent_indent="    ")
    lines += [""] if page.classes and page.averages else []
    lines += [line(row) for row in page.averages]
    lines += ["", *map(line, page.groups)] if page.groups else []
    lines += textwrap.wrap(page.groups_omitted, LINE, subsequent_indent="    ")
    lines += [""] if page.notes and page.header else []
    for title, items in page.notes:
        lines.append(f"{title}:")
        for number, item in enumerate(items, 1):
            item += "," if number < len(items) else ""
            if width(f"{lines[-1]} {item}") > LINE:
                lines.append(" ")
            lines[-1] += f" {item}"
    return "\n".join(lines)


def _markdown_text(text: str) -> str:
    # A dot or a colon inside a word could start an automatic link.
    return re.sub(r"[\\`*_\[\]<>|$&~@#!]|[.:](?=[A-Za-z/])", r"\\\g<0>", text)


def _html_text(text: str) -> str:
    # Alone in an element, a $ or \ cannot open a formula for a notebook's MathJax.
    safe = re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))
    return f'<bdi dir="ltr">{safe}</bdi>'  # a right-to-left name must not reorder its line


def escape(text: str, format: str) -> str:
    """Users' text for those places of a page that are not escaped when it is rendered."""
    return {"markdown": _markdown_text, "html": _html_text}.get(format, str)(text)


def as_markdown(page: Page) -> str:
    rows = [page.header, [":--", *["--:"] * (len(page.header) - 1)]]
    rows += [[_markdown_text(row[0]), *row[1:]] for row in page.classes]
    rows += [[f"**{row[0]}**", *row[1:]] for row in page.averages]
    rows += [[_markdown_text(row[0]), *row[1:]] for row in page.groups]
    table = "\n".join(f"| {' | '.join(map(str.strip, row))} |" for row in rows)
    parts = [" ".join(page.lead), table if page.header else "", page.omitted, page.groups_omitted]
    parts += [
        f"**{title}:** {', '.join(map(_markdown_text, items))}" for title, items in page.notes
    ]
    return "\n\n".join(filter(None, parts))


def as_html(page: Page) -> str:
    def row(entries: list[str], tag: str, style: str = "") -> str:
        style += "padding:.15em .7em;text-align:"
        name = _html_text(entries[0])
        first = f'<{tag} style="{style}left;overflow-wrap:anywhere">{name}</{tag}>'
        rest = (f'<{tag} style="{style}right;white-space:nowrap">{c}</{tag}>' for c in entries[1:])
        return f"<tr>{first}{''.join(rest)}</tr>"

    def body(rows: Sequence[list[str]], omitted: str = "", style: str = "") -> list[str]:
        span = f'colspan="{len(page.header)}" style="padding:.15em .7em;text-align:left"'
        found = [row(entries, "td", style) for entries in rows]
        if omitted:
            found.append(f"<tr><td {span}><i>{omitted}</i></td></tr>")
        return ['<tbody style="border-top:1px solid">', *found, "</tbody>"] if found else []

    lines = ['<div class="tex2jax_ignore mathjax_ignore">']
    if page.lead:
        lines.append(f"<p><b>{' '.join(page.lead)}</b></p>")
    if page.header:
        lines += [
            '<table style="border-collapse:collapse;font-variant-numeric:tabular-nums">',
            f"<thead>{row(page.header, 'th')}</thead>",
            *body(page.classes, page.omitted),
            *body(page.averages, style="font-weight:bold;"),
            *body(page.groups, page.groups_omitted),
            "</table>",
        ]
    lines += [
        f"<p><b>{title}:</b> {', '.join(map(_html_text, items))}</p>" for title, items in page.notes
    ]
    return "\n".join([*lines, "</div>"])


FORMATS: dict[str, Callable[[Page], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "html": as_html,
}

"""Writes docs/api.md from the signatures and docstrings. Run it after changing either."""

import inspect
import re
from collections import defaultdict

from tests.support.helpers import ROOT
from tests.support.public_api import public_things

PAGE = ROOT / "docs" / "api.md"
OPENING = """# All public names

`help()` on a name tells more. Anything that is not listed here is private.
"""
# For each owner of names: its heading, and a few words before its table.
SECTIONS = {
    "": (
        "The package",
        "Import these from `torch_perclass`, which also has `__version__`. Results come from the\n"
        "accumulators; you never call their classes.",
    ),
    "PerClassMetrics": ("`PerClassMetrics`", "`metric(...)` calls `forward`."),
    "PerClassCurves": ("`PerClassCurves`", ""),
    "PerClassSamples": ("`PerClassSamples`", ""),
    "Scores": ("`Scores`", ""),
    "Scores.macro()": ("Averages of scores", "These are `scores.macro`, `.micro` and `.weighted`."),
    "Curves": ("`Curves`", ""),
    "Curves.macro()": ("Averages of curves", "These are `curves.macro`, `.micro` and `.weighted`."),
    "OperatingPoint": ("`OperatingPoint`", "`Curves.at`, `best` and `cheapest` return these."),
    "Samples": ("`Samples`", ""),
    "Slices": ("`Slices`", "A read-only mapping from each slice to its result."),
    "Comparison": ("`Comparison`", ""),
    "Gate": ("`Gate`", ""),
    "Leaderboard": ("`Leaderboard`", ""),
    "reference": ("`reference`", "A slow mirror in NumPy, to test against."),
    "integrations.lightning": (
        "`integrations.lightning`",
        "The callback also has the attributes `scores` and `history`.",
    ),
    "integrations.transformers": (
        "`integrations.transformers`",
        "`ComputeMetrics` also has the attributes `scores` and `curves`.",
    ),
    "integrations.torchmetrics": ("`integrations.torchmetrics`", ""),
}
UNLISTED = re.compile(r"on_\w+|setup|extra_repr|__version__")  # hooks of frameworks, mostly
NEVER_CALLED = """AmbiguousInputWarning Scores Curves OperatingPoint Samples Slices Comparison Gate
Leaderboard""".split()


def row(name, thing):
    if callable(thing) and name not in NEVER_CALLED:
        parameters = inspect.signature(thing).parameters.values()
        plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
        name += str(inspect.Signature(plain))
    summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
    return f"| `{name}` | {summary.removesuffix('.')} |"


def page():
    """A member that several classes inherit is listed for the first, and named for the others."""
    rows, inherited, first_owner = defaultdict(list), defaultdict(lambda: defaultdict(list)), {}
    things = public_things()
    owners = {
        name: max((x for x in SECTIONS if name.startswith(f"{x}.")), key=len, default="")
        for name in things
    }
    for name in sorted(things, key=lambda name: (list(SECTIONS).index(owners[name]), name)):
        owner, thing = owners[name], things[name]
        member = name.removeprefix(f"{owner}.")
        is_field = (thing.__doc__ or "").startswith("Alias for field")  # its tuple names it
        if is_field or UNLISTED.fullmatch(member.rpartition(".")[2]):
            continue
        if first_owner.setdefault(thing, owner) == owner:
            rows[owner].append(row(member, thing))
        else:
            inherited[owner][first_owner[thing]].append(f"`{member}`")

    parts = [OPENING]
    for owner, (heading, words) in SECTIONS.items():
        parts += [f"## {heading}\n", *([f"{words}\n"] if words else [])]
        parts.append("\n".join(["| Name | Meaning |", "| :-- | :-- |", *rows[owner], ""]))
        parts += [f"As in `{x}`: {', '.join(names)}.\n" for x, names in inherited[owner].items()]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

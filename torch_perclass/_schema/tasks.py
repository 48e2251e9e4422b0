"""The three tasks. Other code asks a task for these traits, never for its name."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    name: str
    thresholded: bool  # each score is a yes or no of its own, and does not compete with others
    multilabel: bool  # a sample may have any number of the classes
    inapplicable: tuple[str, ...]  # the options that it does not take


MULTICLASS = Task("multiclass", False, False, ("threshold", "from_logits"))
BINARY = Task("binary", True, False, ("class_dim", "top_k"))
MULTILABEL = Task("multilabel", True, True, ("top_k", "labels"))
TASKS = {task.name: task for task in (MULTICLASS, BINARY, MULTILABEL)}

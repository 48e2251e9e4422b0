"""The tasks and their traits. Other code tests these traits, and not a task's name."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    name: str
    inapplicable: tuple[str, ...]  # the options that it does not take
    why_inapplicable: str  # the reason, for the error message
    thresholded: bool = False  # each score is compared with a threshold, not with other scores
    multilabel: bool = False  # a sample may have any number of the classes
    sentences: bool = False  # each row is a sequence of tags, and its entities are scored


MULTICLASS = Task("multiclass", ("threshold", "from_logits", "scheme"), "the highest score wins")
BINARY = Task(
    "binary", ("class_dim", "top_k", "scheme"), "a sample has a single score", thresholded=True
)
MULTILABEL = Task(
    "multilabel",
    ("top_k", "labels", "scheme"),
    "each label is a 0 or 1 of its own",
    thresholded=True,
    multilabel=True,
)
ENTITIES = Task(
    "entities",
    ("threshold", "from_logits", "top_k", "labels", "use_weights"),
    "each token has one of the tags in class_names, and each entity counts once",
    sentences=True,
)
TASKS = {task.name: task for task in (MULTICLASS, BINARY, MULTILABEL, ENTITIES)}

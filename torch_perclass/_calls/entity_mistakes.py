"""The entities that a tagger got wrong, one by one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._confusion.metric import PerClassMetrics
from .._counting import dispatch
from .._counting.dispatch import read
from .._kinds.entities import NO_PARTNER, Entities
from .._schema.frames import check_rows
from .._schema.options import ENTITIES, Options
from .counting import WholeArrays

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import Data, MetricOptions


class EntityMistake(NamedTuple):
    """An entity that was missed, invented or given another type.

    Attributes:
        sentence: The index of its row.
        start: The position of its first token in that row, counting skipped tokens too.
        end: The position after its last token.
        text: The tokens from `start` to `end`, joined by spaces, or None if none were given.
        true: Its true type. Where the target has no entity with these bounds, it is
            "(other bounds)" if the target tags any of the tokens, and else "(no entity)".
        predicted: The same for the prediction.
    """

    sentence: int
    start: int
    end: int
    text: str | None
    true: str
    predicted: str


def entity_mistakes(
    *,
    preds: Data,
    target: Data,
    tokens: Iterable[Iterable[str]] | None = None,
    mask: Data | None = None,
    group: Data | None = None,
    **options: Unpack[MetricOptions],
) -> list[EntityMistake]:
    """The wrong entities, in the order of the text.

    There is one for each count off the diagonal of the matrix that `evaluate` gives with
    `task="entities"`. So an entity with wrong bounds is listed twice: once as the target has it,
    and once as it was predicted.

    >>> words, tags = [["Ada", "left", "York"]], [["B-PER", "O", "B-LOC"]]
    >>> entity_mistakes(preds=[["B-PER", "O", "B-ORG"]], target=tags, tokens=words)
    [EntityMistake(sentence=0, start=2, end=3, text='York', true='LOC', predicted='ORG')]

    Args:
        preds: As for `evaluate`, like `target`, `mask` and `group`.
        tokens: For each sentence, a string for each position of its row. Those for padding at the
            end may be left out.
        **options: Those of `PerClassMetrics`, such as `class_names`, `ignore_index` and `scheme`.
    """
    if options.setdefault("task", "entities") != ENTITIES.name:
        raise ValueError(
            f"task is {options['task']!r}; expected 'entities'. Leave it out. To list the mistakes "
            "of another task, use PerClassSamples."
        )
    arrays = WholeArrays.read(
        "entity_mistakes", {"preds": preds}, target, mask, None, group, options
    )
    metric = PerClassMetrics._of_options(Options.check(arrays.options), options.get("device"))
    kind = metric._state.kind
    assert isinstance(kind, Entities)
    check_rows(tokens=tokens, target=target, group=group)
    batch = read(kind, preds, target, mask, None, arrays.group)

    # Counting raises the errors and warnings that `evaluate` would.
    metric._write(dispatch.update, batch)
    names = (*metric.compute(sync=False).class_names, *NO_PARTNER)

    spans, reach = kind.mistakes(batch)
    rows, length = batch.sample_shape()
    lengths = batch.lengths or [length] * rows
    words = None if tokens is None else _read_tokens(tokens, lengths, reach)
    mistakes = []
    for sentence, start, end, row, column in spans:
        text = None if words is None else " ".join(words[sentence][start:end])
        mistakes.append(EntityMistake(sentence, start, end, text, names[row], names[column]))
    return mistakes


def _read_tokens(tokens: Any, lengths: Sequence[int], reach: dict[int, int]) -> list[list[str]]:
    """Each sentence's tokens. They must reach its last counted position, and fit into its row."""
    rows = list(tokens)
    is_unsplit = len(rows) == 1 and reach.get(0, 0) > 1  # one string for several tokens
    if len(lengths) == 1 and not is_unsplit and all(isinstance(row, str) for row in rows):
        rows = [rows]  # a single sentence, given without a first axis
    if len(rows) != len(lengths):
        raise ValueError(
            f"tokens has {len(rows):,} sentences; expected {len(lengths):,}, as in the target."
        )
    sentences = []
    for index, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        if isinstance(row, str) or not isinstance(row, Iterable):
            raise TypeError(
                f"tokens holds {row!r:.60}; expected a list of tokens for each sentence. Split "
                "each sentence as it was tagged, as with sentence.split()."
            )
        words = list(row)
        if odd := [word for word in words if not isinstance(word, str)]:
            raise TypeError(
                f"tokens holds {odd[0]!r:.40}; expected strings. If they are ids, pass "
                "tokenizer.convert_ids_to_tokens(ids) for each sentence."
            )
        if not reach.get(index, 0) <= len(words) <= length:
            raise ValueError(
                f"Sentence {index:,} has {len(words):,} tokens, and its row of the target has "
                f"{length:,} positions; expected a token for each. If the tags go by sub-word, "
                "keep the tags of each word's first sub-word, as the encoding's word_ids(index) "
                "tell, and pass whole words. Or pass the sub-words with the special tokens, as "
                "from tokens(index); a text then ends at its last sub-word that is not ignored."
            )
        sentences.append(words)
    return sentences

"""The kinds of count, one file each. `_counting/kind.py` says what a kind must provide."""

from .._counting.kind import Kind
from .._schema.options import Options
from .curves import Histograms
from .entities import Entities
from .margins import Margins
from .matrix import Matrix
from .multilabel import Multilabel
from .samples import Records

RESULT_NAMES = {kind.result_name for kind in Kind.__subclasses__()}


def kind_for(options: Options) -> Kind:
    if options.num_samples is not None:
        return Records(options)
    if options.curves:
        return Histograms(options)
    if options.task.sentences:
        return Entities(options)
    if options.task.multilabel:
        return Multilabel(options)
    return Matrix(options) if options.keep_matrix else Margins(options)

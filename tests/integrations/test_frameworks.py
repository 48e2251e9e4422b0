import functools

import framework_cases as cases
import numpy as np
import pytest
import torch
import worlds
from helpers import close
from lightning.pytorch import strategies
from torch.utils.data import DataLoader

from torch_perclass import AmbiguousInputWarning, InvalidInputError, PerClassMetrics, reference
from torch_perclass.integrations.lightning import PerClassCallback
from torch_perclass.integrations.transformers import ComputeMetrics

ALL = [
    cases.tensorboard_loop,
    cases.lightning_callback,
    cases.lightning_module_holds_the_metric,
    cases.lightning_heads_and_training,
    cases.lightning_logs_a_torch_metric,
    cases.hugging_face_curves_and_language_models,
    cases.hugging_face_trainer,
    cases.hugging_face_ways_to_gather,
    cases.accelerate_loop,
    cases.ignite_engine,
]
SEVERAL = [cases.lightning_syncs_once, cases.lightning_with_other_loaders]
SEVERAL += [cases.lightning_under_tensor_parallelism] * hasattr(strategies, "ModelParallelStrategy")
WORLDS = {2: ALL + SEVERAL, 3: [cases.accelerate_loop]}


@pytest.mark.parametrize("case", ALL)
def test_in_one_process(case, tmp_path):
    case(0, 1, tmp_path)


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    return functools.cache(
        lambda size: worlds.run(size, WORLDS[size], tmp_path_factory.mktemp("world"))
    )


@pytest.mark.parametrize(
    ("size", "case"), [(size, case) for size in WORLDS for case in WORLDS[size]]
)
def test_on_ranks(failures, size, case):
    assert not failures(size)[case], failures(size)[case]


def test_a_step_that_returns_no_predictions_is_named(tmp_path):
    pl, Echo, settings = cases.lightning_parts("lightning.pytorch", 1, tmp_path)
    Echo.validation_step = lambda self, batch, index: {"loss": 0.0}
    trainer = pl.Trainer(callbacks=[PerClassCallback(PerClassMetrics(3))], logger=False, **settings)
    with pytest.raises(TypeError, match=r"keys \['loss'\].*\(preds, target\)"):
        trainer.validate(Echo(), DataLoader(cases.DATA, 16))


def test_loaders_that_are_zipped_give_one_result(tmp_path):
    pl, Echo, settings = cases.lightning_parts("lightning.pytorch", 1, tmp_path)
    Echo.validation_step = lambda self, batch, index: tuple(batch[0])
    loaders = pl.utilities.CombinedLoader([DataLoader(cases.DATA, 16)] * 2, "min_size")
    callback = PerClassCallback(PerClassMetrics(3))
    pl.Trainer(callbacks=[callback], logger=False, **settings).validate(Echo(), loaders)
    assert callback.scores == {"val": cases.expected()}


def test_two_callbacks_need_two_prefixes(tmp_path):
    pl, Echo, settings = cases.lightning_parts("lightning.pytorch", 1, tmp_path)

    def validate(*prefixes):
        callbacks = [
            PerClassCallback(PerClassMetrics(3, top_k=k), prefix=prefix)
            for k, prefix in enumerate(prefixes, 1)
        ]
        trainer = pl.Trainer(callbacks=callbacks, logger=False, **settings)
        return trainer.validate(Echo(), DataLoader(cases.DATA, 16), verbose=False)[0]

    with pytest.raises(ValueError, match="prefix"):
        validate("", "")
    close(validate("top1/", "top2/")["val/top1/accuracy"], cases.expected().accuracy, 1e-6)


def test_ranks_that_torch_distributed_does_not_know_are_refused(tmp_path):
    strategy = strategies.SingleDeviceStrategy()
    strategy.world_size = 2  # as XLAStrategy, it has ranks and starts no process group
    with pytest.raises(RuntimeError, match="torch.distributed is not running"):
        cases.validate(1, tmp_path, DataLoader(cases.DATA, 16), strategy=strategy)


def test_the_advice_for_question_answering_gives_the_right_number(tmp_path):
    from transformers import EvalPrediction

    model, rng = cases.tiny_bert("BertForQuestionAnswering"), np.random.default_rng(0)
    tokens, (starts, ends) = rng.integers(20, size=(30, 6)), rng.integers(6, size=(2, 30))
    rows = [
        {"input_ids": x, "start_positions": start, "end_positions": end}
        for x, start, end in zip(tokens, starts, ends, strict=True)
    ]
    metrics = ComputeMetrics(6)
    with pytest.raises(ValueError, match="2 kinds of labels") as caught:
        cases.evaluate(model, rows, metrics, tmp_path)
    advice = str(caught.value).partition("each: ")[2].rstrip(".")
    names = {"metrics": metrics, "EvalPrediction": EvalPrediction, "i": 1}
    cases.evaluate(model, rows, eval(advice, names), tmp_path)
    logits = model(torch.tensor(tokens)).end_logits.detach()
    close(metrics.scores.matrix, reference.confusion_matrix(logits, ends, 6))
    with pytest.warns(AmbiguousInputWarning, match="several outputs"):
        metrics(EvalPrediction((logits, logits), ends))


def test_wrong_arguments_fail_before_training():
    for build in (
        lambda: PerClassCallback(PerClassMetrics(3), names="f2"),
        lambda: ComputeMetrics(3, names="f2"),
    ):
        with pytest.raises(ValueError, match="no score 'f2'"):
            build()
    with pytest.raises(ValueError, match="does not apply"):
        ComputeMetrics(3, use_weights=True)


@pytest.mark.parametrize(
    ("metric", "options", "says"),
    [
        ({}, {}, "a dict of them"),
        ({"a/b": PerClassMetrics(2)}, {}, "ASCII letters"),
        ({"preds": PerClassMetrics(2)}, {}, "argument of update"),
        (PerClassMetrics(2), {"stages": ["fit"]}, "'train', 'val', 'test'"),
        (PerClassMetrics(2), {"exclude": "O"}, "no class 'O'"),
        (PerClassMetrics(2), {"names": "auroc"}, "no score 'auroc'"),
        ({"a": PerClassMetrics(2)}, {"exclude": {"b": 0}}, "expected names from"),
    ],
)
def test_a_wrong_callback_fails_before_training(metric, options, says):
    with pytest.raises((ValueError, TypeError), match=says):
        PerClassCallback(metric, **options)


def test_the_training_stage_needs_predictions_and_says_when_it_resumed(tmp_path):
    pl, Echo, settings = cases.lightning_parts("lightning.pytorch", 1, tmp_path)

    def fit(checkpoint=None, **changes):
        callback = PerClassCallback(PerClassMetrics(3), stages="train")
        saver = pl.callbacks.ModelCheckpoint(
            tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1
        )
        trainer = pl.Trainer(callbacks=[callback, saver], logger=False, **settings | changes)
        trainer.fit(Echo(), DataLoader(cases.DATA, 16), ckpt_path=checkpoint)
        return callback.scores["train"]

    with pytest.raises(TypeError, match="beside 'loss'"):
        fit(max_epochs=1)
    Echo.training_step = lambda self, batch, index: (
        None if index == 6 else {"loss": self.weight.sum(), "preds": batch[0], "target": batch[1]}
    )
    assert fit(max_epochs=1) == cases.expected(slice(96))
    with pytest.warns(AmbiguousInputWarning, match="resumed at batch"):
        assert fit(tmp_path / "step=2.ckpt", max_epochs=1).num_samples < 96


def test_probabilities_are_not_silently_taken_for_logits():
    from transformers import EvalPrediction

    prediction = EvalPrediction(cases.LOGITS.softmax(1), cases.TARGET)
    with pytest.warns(AmbiguousInputWarning, match="from_logits=False"):
        ComputeMetrics(3, curves=True)(prediction)
    logged = ComputeMetrics(3, curves=True, from_logits=False)(prediction)
    close(logged["auroc/1"], reference.auroc(prediction.predictions[:, 1], cases.TARGET == 1), 1e-3)
    with pytest.raises(ValueError, match="shift=True expects"):
        ComputeMetrics(3, shift=True)(prediction)


def test_a_failed_evaluation_does_not_leak_into_the_next():
    from transformers import EvalPrediction

    metrics = ComputeMetrics(task="binary", from_logits=True)
    good, bad = (EvalPrediction(np.array([[2.0]]), np.array([label])) for label in (1, 5))
    metrics(good, compute_result=False)
    with pytest.raises(InvalidInputError):
        metrics(bad, compute_result=False)
    assert metrics(good)["accuracy"] == metrics.scores.num_samples == 1


def test_mlflow_takes_every_key(device):
    from mlflow.exceptions import MlflowException
    from mlflow.utils.validation import _validate_metric_name

    names = [
        "tench, Tinca",
        "C++",
        "C#",
        "猫",
        "../up",
        "a/b",
        ".",
        "",
        "[x]",
        "a\nb",
        "long " * 99,
    ]
    keys = PerClassMetrics(class_names=names, device=device).compute().to_dict(prefix="val/")
    assert len({key.lower() for key in keys}) == 4 * len(names) + 5
    for key in keys:
        _validate_metric_name(key)
        assert len(key) <= 250
    with pytest.raises(MlflowException):
        _validate_metric_name("val/recall/C++")

import contextlib
import pickle
import warnings

import pytest
import torch
from lightning.pytorch import strategies
from torch.utils.data import (
    DataLoader,
    IterableDataset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

from tests.integrations import framework_cases as cases
from tests.integrations.framework_cases import DATA, expected
from tests.support.helpers import close
from torch_perclass import (
    AmbiguousInputWarning,
    InvalidInputError,
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    padding_mask,
)
from torch_perclass._ranks import padding
from torch_perclass.integrations._lightning_internals import loaders_of_evaluation
from torch_perclass.integrations.lightning import PerClassCallback


@pytest.fixture
def parts(tmp_path):
    """Lightning, a module that echoes its batches, and a maker of quiet trainers."""
    pl, Echo, settings = cases.lightning_parts("lightning.pytorch", 1, tmp_path)

    def trainer(*callbacks, **changes):
        return pl.Trainer(callbacks=list(callbacks), logger=False, **settings | changes)

    return pl, Echo, trainer


def test_the_callback_serves_the_other_package_too(tmp_path):
    cases.lightning_callback(0, 1, tmp_path, "pytorch_lightning")


def test_the_private_names_give_the_loaders_that_are_running(parts):
    pl, Echo, make_trainer = parts
    Echo.validation_step = Echo.test_step = lambda self, batch, index, dataloader_idx=0: None
    seen, (a, b, c) = [], (DataLoader(DATA, size) for size in (32, 64, 128))

    class Watcher(pl.Callback):
        def on_validation_epoch_start(self, trainer, module):
            seen.append(loaders_of_evaluation(trainer))

        on_test_epoch_start = on_validation_epoch_start

    trainer = make_trainer(Watcher(), max_epochs=1, enable_checkpointing=False)
    trainer.fit(Echo(), c, a)
    trainer.validate(Echo(), {"b": b, "c": c}, verbose=False)
    trainer.test(Echo(), pl.utilities.CombinedLoader([a, b], "min_size"), verbose=False)
    assert seen == [[[a]], [[a]], [[b], [c]], [[a, b]]]  # the sanity check comes first


def test_the_private_name_gives_the_sampler_that_lightning_shares_out():
    from lightning.fabric.utilities.distributed import DistributedSamplerWrapper

    own = SubsetRandomSampler(range(101))
    shared = DistributedSamplerWrapper(own, num_replicas=2, rank=0, shuffle=False)
    assert padding.wrapped_sampler(DataLoader(DATA, 16, sampler=shared)) is own
    assert list(shared)[:50] == [shared.dataset[position] for position in range(0, 100, 2)]


def test_loaders_without_a_length_get_their_own_results(parts):
    _, Echo, make_trainer = parts
    Echo.validation_step = lambda self, batch, index, dataloader_idx=0: tuple(batch)

    class Stream(IterableDataset):
        def __init__(self, size):
            self.size = size

        def __iter__(self):
            return (DATA[row] for row in range(self.size))

    trainer = make_trainer(PerClassCallback(PerClassMetrics(3)))
    for sizes in ((101, 20), (9, 101)):  # the second run must not show the first one's values
        loaders = [DataLoader(Stream(size), 16) for size in sizes]
        for index, logged in enumerate(trainer.validate(Echo(), loaders, verbose=False)):
            right = expected(slice(sizes[index])).to_dict(prefix="val/")
            assert list(logged) == [f"{key}/dataloader_idx_{index}" for key in right]
            close(list(logged.values()), list(right.values()), 1e-6)
    assert padding_mask(loaders[0], 0)
    kept = [logged.value for logged in trainer.validate_loop._results.values()]
    assert b"Echo" not in pickle.dumps(kept)  # a strategy that spawns pickles the Trainer


@pytest.mark.parametrize("stage", ["train", "val", "test"])
def test_a_step_may_skip_batches_but_not_all(parts, stage):
    _, Echo, make_trainer = parts

    def run(skipped, stages=stage):
        def step(self, batch, index):
            outputs = {"loss": self.weight.sum(), "preds": batch[0], "target": batch[1]}
            return None if index in skipped else outputs

        Echo.training_step = Echo.validation_step = Echo.test_step = step
        callback, loader = PerClassCallback(PerClassMetrics(3), stages=stages), DataLoader(DATA, 16)
        trainer = make_trainer(callback, max_epochs=1, enable_checkpointing=False)
        if stage == "test":
            trainer.test(Echo(), loader, verbose=False)
        else:
            trainer.fit(Echo(), loader, loader)
        return callback.scores

    assert run({0, 1, 6}) == {stage: expected(slice(32, 96))}  # the sanity check sees none
    with pytest.raises(ValueError, match=f"returned None.*leave '{stage}' out"):
        run(range(7))
    assert run(range(7), stages=()) == {}


def test_the_sanity_check_raises_for_invalid_values_but_not_for_a_chance_shape(parts):
    _, Echo, make_trainer = parts

    def fit(target):  # in the first two batches, either axis could hold the classes
        batches = [(torch.randn(4, 3, n), torch.full((4, n), target)) for n in (3, 3, 5)]
        callback = PerClassCallback(PerClassMetrics(3, on_invalid="defer"))
        trainer = make_trainer(callback, max_epochs=1, enable_checkpointing=False)
        with contextlib.suppress(InvalidInputError):
            trainer.fit(Echo(), DataLoader(DATA, 101), DataLoader(batches, None))
        return trainer.global_step, [scores.num_samples for scores in callback.scores.values()]

    assert fit(0) == (1, [44])
    assert fit(7) == (0, [])


@pytest.mark.parametrize(
    "trial", [{"fast_dev_run": True}, {"limit_val_batches": 1}, {"overfit_batches": 1}, {}]
)
def test_only_a_whole_validation_is_refused_for_its_shapes(parts, trial):
    _, Echo, make_trainer = parts
    batches = DataLoader([(torch.randn(4, 3, 3), torch.zeros(4, 3).long())] * 2, None)
    callback = PerClassCallback(PerClassMetrics(3))
    trainer = make_trainer(callback, max_epochs=1, enable_checkpointing=False, **trial)
    with contextlib.nullcontext() if trial else pytest.raises(ValueError, match="class_dim"):
        trainer.fit(Echo(), DataLoader(DATA, 101), batches)
    assert [scores.num_samples for scores in callback.scores.values()] == ([12] if trial else [])


def test_the_training_stage_needs_predictions(parts):
    _, Echo, make_trainer = parts
    trainer = make_trainer(PerClassCallback(PerClassMetrics(3), stages="train"), max_epochs=1)
    with pytest.raises(TypeError, match="beside 'loss'"):
        trainer.fit(Echo(), DataLoader(DATA, 16))


def test_a_validation_that_a_resume_cuts_short_warns(parts, tmp_path):
    pl, Echo, make_trainer = parts

    class Interrupted(Echo):
        def validation_step(self, batch, index):
            if self.global_step == 3 and index == 4 and not self.trainer.ckpt_path:
                self.trainer.save_checkpoint(tmp_path / "during.ckpt")
            return tuple(batch)

        def on_train_epoch_end(self):
            if not self.trainer.ckpt_path:
                self.trainer.save_checkpoint(tmp_path / "after.ckpt")

    def fit(epochs, checkpoint=None):
        """The size of each validation, and how many of them warned."""
        callback = PerClassCallback(PerClassMetrics(3), keep_history=True)
        saver = pl.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1)
        trainer = make_trainer(callback, saver, max_epochs=epochs, val_check_interval=3)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            loader = DataLoader(DATA, 16)
            trainer.fit(
                Interrupted(), loader, loader, ckpt_path=checkpoint and tmp_path / checkpoint
            )
        ours = [str(w.message) for w in caught if w.category is AmbiguousInputWarning]
        assert all("of the 7 validation batches" in message for message in ours)
        return [int(scores.num_samples) for scores in callback.history["val"]], len(ours)

    assert fit(1) == ([101, 101], 0)
    assert fit(1, "during.ckpt") == ([48, 101], 1)
    # Older versions of Lightning run one batch more of a validation that had ended.
    assert fit(1, "step=3.ckpt") in (([16, 101], 1), ([101], 0))
    assert fit(2, "after.ckpt") == ([101, 101], 0)


def test_a_resumed_validation_gives_samples_their_own_index(parts, tmp_path):
    _, Echo, make_trainer = parts

    class Interrupted(Echo):
        def validation_step(self, batch, index):
            if self.global_step == 3 and index == 4 and not self.trainer.ckpt_path:
                self.trainer.save_checkpoint(tmp_path / "during.ckpt")
            return tuple(batch)

    metric, loader = PerClassSamples(3, num_samples=101), DataLoader(DATA, 16)
    make_trainer(max_epochs=1, val_check_interval=3).fit(Interrupted(), loader, loader)
    callback = PerClassCallback(metric, keep_history=True)
    trainer = make_trainer(callback, max_epochs=1, val_check_interval=3)
    with pytest.warns(AmbiguousInputWarning):
        trainer.fit(Interrupted(), loader, loader, ckpt_path=tmp_path / "during.ckpt")
    assert callback.history["val"][0] == metric(*DATA[:48], index=range(48))


def test_draws_with_replacement_do_not_end_training_but_a_wrong_index_does(parts):
    _, Echo, make_trainer = parts
    indexed, drawn = TensorDataset(*DATA[:], torch.arange(101)), set()

    def fit(index, **options):
        def step(self, batch, _):
            drawn.update(batch[2].tolist())
            outputs = {"preds": batch[0], "target": batch[1], "index": index(batch[2])}
            return outputs | {"loss": self.weight.sum()}

        Echo.training_step = step
        callback = PerClassCallback(PerClassSamples(3, num_samples=101), stages="train")
        trainer = make_trainer(callback, max_epochs=1, enable_checkpointing=False)
        trainer.fit(Echo(), DataLoader(indexed, 16, **options))
        return callback.scores["train"]

    samples = fit(lambda own: own, sampler=WeightedRandomSampler([1] * 101, 300))
    assert samples.scores() == expected(sorted(drawn))
    with pytest.raises(ValueError, match="not in the batch"):
        fit(lambda own: torch.arange(len(own)))


def test_samples_beside_a_metric_with_groups_but_not_with_weights(parts):
    _, Echo, make_trainer = parts
    samples, model = PerClassSamples(3, num_samples=101), Echo()
    callback = PerClassCallback({"by": PerClassMetrics(3, num_groups=3), "each": samples})
    model.validation_step = lambda x, *_: {"preds": x[0], "target": x[1], "group": x[1]}
    make_trainer(callback).validate(model, DataLoader(DATA, 16), verbose=False)
    assert callback.scores["val/each"].scores(DATA.tensors[1]) == callback.scores["val/by"]

    model.validation_step = lambda x, *_: {"preds": x[0], "target": x[1], "sample_weight": x[1]}
    with pytest.raises(ValueError, match="unweighted scores"):
        make_trainer(PerClassCallback(samples)).validate(model, DataLoader(DATA, 16))

    weighted = PerClassMetrics(3, use_weights=True)
    callback = PerClassCallback({"weighted": weighted, "each": samples})
    model.validation_step = lambda x, *_: {
        "weighted": {"preds": x[0], "target": x[1], "sample_weight": x[1]},
        "each": tuple(x),
    }
    make_trainer(callback).validate(model, DataLoader(DATA, 16), verbose=False)
    assert callback.scores["val/each"].scores() == expected()
    assert callback.scores["val/weighted"] == weighted(*DATA[:], sample_weight=DATA.tensors[1])


def test_a_step_that_returns_no_predictions_is_named(tmp_path):
    pl, Echo, settings = cases.lightning_parts("lightning.pytorch", 1, tmp_path)
    Echo.validation_step = lambda self, batch, index: {"loss": 0.0}
    trainer = pl.Trainer(callbacks=[PerClassCallback(PerClassMetrics(3))], logger=False, **settings)
    with pytest.raises(TypeError, match=r"keys \['loss'\].*\(preds, target\)"):
        trainer.validate(Echo(), DataLoader(DATA, 16))


def test_loaders_that_are_zipped_give_one_result(tmp_path):
    pl, Echo, settings = cases.lightning_parts("lightning.pytorch", 1, tmp_path)
    Echo.validation_step = lambda self, batch, index: tuple(batch[0])
    loaders = pl.utilities.CombinedLoader([DataLoader(DATA, 16)] * 2, "min_size")
    callback = PerClassCallback(PerClassMetrics(3))
    pl.Trainer(callbacks=[callback], logger=False, **settings).validate(Echo(), loaders)
    assert callback.scores == {"val": expected()}


def test_two_callbacks_need_two_prefixes(tmp_path):
    pl, Echo, settings = cases.lightning_parts("lightning.pytorch", 1, tmp_path)

    def validate(*prefixes):
        callbacks = [
            PerClassCallback(PerClassMetrics(3, top_k=k), prefix=prefix)
            for k, prefix in enumerate(prefixes, 1)
        ]
        trainer = pl.Trainer(callbacks=callbacks, logger=False, **settings)
        return trainer.validate(Echo(), DataLoader(DATA, 16), verbose=False)[0]

    with pytest.raises(ValueError, match="prefix"):
        validate("", "")
    close(validate("top1/", "top2/")["val/top1/accuracy"], expected().accuracy, 1e-6)


def test_ranks_that_torch_distributed_does_not_know_are_refused(tmp_path):
    strategy = strategies.SingleDeviceStrategy()
    strategy.world_size = 2  # as XLAStrategy, it has ranks and starts no process group
    with pytest.raises(RuntimeError, match="torch.distributed is not running"):
        cases.validate(1, tmp_path, DataLoader(DATA, 16), strategy=strategy)


@pytest.mark.parametrize(
    ("metric", "options", "says"),
    [
        ({}, {}, "a dict of them"),
        ({"a/b": PerClassMetrics(2)}, {}, "ASCII letters"),
        ({"preds": PerClassMetrics(2)}, {}, "argument of update"),
        (PerClassMetrics(2), {"stages": ["fit"]}, "'train', 'val', 'test'"),
        (PerClassMetrics(2), {"exclude": "O"}, "no class 'O'"),
        ({"a": PerClassMetrics(2), "b": PerClassMetrics(3)}, {"names": "f1/7"}, "no class"),
        (PerClassMetrics(2), {"names": "auroc"}, "'auroc' needs.*PerClassCurves"),
        ({"a": PerClassMetrics(2)}, {"exclude": {"b": 0}}, "expected names from"),
    ],
)
def test_a_wrong_callback_fails_before_training(metric, options, says):
    with pytest.raises((ValueError, TypeError), match=says):
        PerClassCallback(metric, **options)


def test_a_name_with_a_class_goes_to_the_heads_that_have_it(parts):
    _, Echo, make_trainer = parts
    heads = {"pet": PerClassMetrics(class_names=["cat", "dog", "fox"]), "id": PerClassMetrics(3)}
    callback = PerClassCallback(heads, names=["recall/fox", "mcc"], per_class=False)
    (logged,) = make_trainer(callback).validate(Echo(), DataLoader(DATA, 16), verbose=False)
    close(logged.pop("val/pet/recall/fox"), expected().recall[2], 1e-6)
    assert set(logged) == {f"val/{head}/{name}" for head in heads for name in ("mcc", "accuracy")}


def test_groups_go_to_every_accumulator_that_has_them(parts):
    _, Echo, make_trainer = parts
    Echo.validation_step = lambda self, batch, index: {
        "preds": batch[0],
        "target": batch[1],
        "group": batch[1] % 2,
    }
    curves = PerClassCurves(3, from_logits=True, num_groups=2)
    callback = PerClassCallback({"soft": curves, "hard": PerClassMetrics(3)})
    make_trainer(callback).validate(Echo(), DataLoader(DATA, 16), verbose=False)
    whole = curves(cases.LOGITS, cases.TARGET, group=cases.TARGET % 2)
    assert callback.scores == {"val/soft": whole, "val/hard": expected()}

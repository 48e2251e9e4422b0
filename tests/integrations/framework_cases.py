"""Real trainers on 101 samples. Each case runs on several ranks, and most in one process too."""

import contextlib
import importlib
import io
import re
import warnings

import numpy as np
import pytest
import torch
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
)

from tests.support.helpers import close
from torch_perclass import (
    AmbiguousInputWarning,
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    Scores,
    padding_mask,
    reference,
)

GENERATOR = torch.Generator().manual_seed(0)
TARGET = torch.randint(3, (101,), generator=GENERATOR)
LOGITS = torch.randn(101, 3, generator=GENERATOR) + torch.eye(3)[TARGET]
DATA = TensorDataset(LOGITS, TARGET)
TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
TINY |= {"num_attention_heads": 1, "vocab_size": 20, "initializer_range": 1.0}


def expected(rows=slice(None)):
    return Scores.from_matrix(reference.confusion_matrix(LOGITS[rows], TARGET[rows], 3))


def tensorboard_loop(rank, size, folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from torch.utils.tensorboard import SummaryWriter

    loader = DataLoader(DATA, 16, sampler=DistributedSampler(DATA, size, rank))
    metric = PerClassMetrics(3)
    for index, batch in enumerate(loader):
        metric.update(*batch, mask=padding_mask(loader, index))
    scores = metric.compute()
    if rank == 0:
        logs = str(folder / "plain")
        with SummaryWriter(logs) as writer:
            for key, value in scores.to_dict(prefix="val/").items():
                writer.add_scalar(key, value, global_step=1)
            writer.add_figure("val/matrix", scores.plot_matrix(), global_step=1)
        events = EventAccumulator(logs).Reload()
        for key, value in expected().to_dict(prefix="val/").items():
            close([event.value for event in events.Scalars(key)], [value], 1e-6, name=key)
        assert len(events.Images("val/matrix")) == 1


def lightning_parts(package, size, folder):
    pl = importlib.import_module(package)

    class Echo(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

        def training_step(self, batch, index):
            return self.weight.sum()

        def validation_step(self, batch, index):
            return tuple(batch)

        def test_step(self, batch, index, dataloader_idx=0):
            return {"preds": batch[0], "target": batch[1], "mask": batch[1] != 2, "loss": 0.0}

    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    ranks = {"accelerator": "cpu", "devices": size, "strategy": "ddp" if size > 1 else "auto"}
    return pl, Echo, quiet | ranks | {"default_root_dir": folder}


def lightning_callback(rank, size, folder, package="lightning.pytorch"):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from torch_perclass.integrations.lightning import PerClassCallback

    pl, Echo, settings = lightning_parts(package, size, folder)
    callback = PerClassCallback(PerClassMetrics(3), log_matrix=True)
    best = pl.callbacks.ModelCheckpoint(monitor="val/recall/2", mode="max")
    stop = pl.callbacks.EarlyStopping("val/macro/f1", mode="max", patience=2)
    logger = pl.loggers.TensorBoardLogger(folder, package, version=0)
    trainer = pl.Trainer(
        callbacks=[callback, best, stop],
        logger=logger,
        max_epochs=9,
        val_check_interval=0.5,
        **settings,
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trainer.fit(Echo(), DataLoader(DATA, 8), DataLoader(DATA, 16))
    assert not [w for w in caught if "sync_dist" in str(w.message)]
    assert callback.scores["val"] == expected()
    assert trainer.current_epoch == 2
    close(best.best_model_score, expected().recall[2])
    for key, value in expected().to_dict(prefix="val/").items():
        close(trainer.callback_metrics[key], value)
    if rank == 0:
        events = EventAccumulator(logger.log_dir, {"images": 0, "scalars": 0}).Reload()
        close(
            [e.value for e in events.Scalars("val/accuracy")],
            [float(expected().accuracy)] * 3,
            1e-6,
        )
        assert len(events.Images("val/matrix")) == 3

    loaders = {"all": DataLoader(DATA, 16), "one": DataLoader(Subset(DATA, [1]), 16)}
    results = trainer.test(Echo(), loaders, verbose=False)
    assert callback.scores["test/dataloader_idx_0"] == expected(TARGET != 2)
    assert callback.scores["test/dataloader_idx_1"].num_samples == (TARGET[1] != 2)
    close(results[0]["test/macro/f1/dataloader_idx_0"], expected(TARGET != 2).macro.f1, 1e-6)


def lightning_keeps_the_samples(rank, size, folder):
    from torch_perclass.integrations.lightning import PerClassCallback

    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)
    settings |= {"logger": False, "enable_checkpointing": False, "max_epochs": 2}
    metric = PerClassSamples(3, num_samples=101)
    whole = metric.clone()(LOGITS, TARGET)

    # Lightning sets the sampler's epoch, and adds a sampler to the loader that has none.
    for sampler in (DistributedSampler(DATA, size, rank, shuffle=True), None):
        callback = PerClassCallback(metric, keep_history=True)
        trainer = pl.Trainer(callbacks=[callback], **settings)
        trainer.fit(Echo(), DataLoader(DATA, 64), DataLoader(DATA, 16, sampler=sampler))
        assert callback.history["val"] == [whole, whole]
        close(trainer.callback_metrics["val/macro/f1"], expected().macro.f1)

    class Indexed(Echo):
        def training_step(self, batch, index):
            return dict(
                zip(("preds", "target", "index"), batch, strict=False), loss=self.weight.sum()
            )

    callback = PerClassCallback(metric, stages="train")
    indexed = TensorDataset(LOGITS, TARGET, torch.arange(101))
    pl.Trainer(callbacks=[callback], **settings).fit(Indexed(), DataLoader(indexed, 16, True))
    assert callback.scores["train"] == whole
    with pytest.raises(ValueError, match="step in a dict, as 'index'"):
        pl.Trainer(callbacks=[callback], **settings).fit(Indexed(), DataLoader(DATA, 16, True))


def lightning_gives_each_loader_its_own_results(rank, size, folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from torch_perclass.integrations.lightning import PerClassCallback

    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)

    class Reader(Echo):
        def test_step(self, batch, index, dataloader_idx=0):
            self.log("own", float(dataloader_idx), sync_dist=True)
            return None if index == 0 and rank == 0 else tuple(batch)

        def on_test_epoch_end(self):
            self.seen = dict(self.trainer.callback_metrics)

    callback, model = PerClassCallback(PerClassMetrics(3), per_class=False), Reader()
    logger = pl.loggers.TensorBoardLogger(folder, "loaders", version=0)
    trainer = pl.Trainer(callbacks=[callback], logger=logger, **settings)
    right, wrong = (TensorDataset((TARGET + by) % 3, TARGET) for by in (0, 1))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        results = trainer.test(model, [DataLoader(right, 16), DataLoader(wrong, 16)])
    for index, accuracy in enumerate((1, 0)):
        key = f"test/accuracy/dataloader_idx_{index}"
        assert results[index][key] == model.seen[key] == accuracy
        assert all(name.endswith(f"_idx_{index}") for name in results[index])
        assert callback.scores[f"test/dataloader_idx_{index}"].num_samples == 101 - 16
        if rank == 0:
            events = EventAccumulator(logger.log_dir).Reload().Scalars(key)
            assert [event.value for event in events] == [accuracy]
    if rank == 0:  # Lightning prints its table with rich if that is installed
        assert re.search(r"test/accuracy\W+1\.0\W+0\.0", printed.getvalue())


def lightning_with_a_loader_that_one_rank_lacks(rank, size, folder):
    from torch_perclass.integrations.lightning import PerClassCallback

    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)
    Echo.validation_step = lambda self, batch, index, dataloader_idx=0: tuple(batch)
    model, callback = Echo(), PerClassCallback(PerClassMetrics(3))
    model.allow_zero_length_dataloader_with_multiple_devices = True
    shares = [range(7) if rank == 0 else [], range(rank, 101, size), range(rank)]
    trainer = pl.Trainer(
        callbacks=[callback], logger=False, use_distributed_sampler=False, **settings
    )
    trainer.validate(model, [DataLoader(Subset(DATA, rows), 16) for rows in shares], verbose=False)
    for index, rows in enumerate((slice(7), slice(None), slice(1))):
        assert callback.scores[f"val/dataloader_idx_{index}"] == expected(rows)
        logged = trainer.callback_metrics[f"val/accuracy/dataloader_idx_{index}"]
        close(logged, expected(rows).accuracy)


def lightning_resumes_an_epoch(rank, size, folder):
    from torchdata.stateful_dataloader import StatefulDataLoader

    from torch_perclass.integrations.lightning import PerClassCallback

    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)
    indices = []

    def step(self, batch, index):
        indices.append(index)
        return {"loss": self.weight.sum(), "preds": batch[0], "target": batch[1]}

    def fit(kind, epochs, checkpoint=None):
        callback = PerClassCallback(PerClassMetrics(3), stages="train", keep_history=True)
        saver = pl.callbacks.ModelCheckpoint(place, "{step}", every_n_train_steps=2, save_top_k=-1)
        trainer = pl.Trainer(
            callbacks=[callback, saver], logger=False, max_epochs=epochs, **settings
        )
        sampler = DistributedSampler(DATA, size, rank, shuffle=False)
        trainer.fit(Echo(), kind(DATA, 16, sampler=sampler), ckpt_path=checkpoint)
        return callback.history["train"]

    Echo.training_step = step
    for kind in (DataLoader, StatefulDataLoader):
        place = folder / kind.__name__
        assert fit(kind, 1) == [expected()]
        indices.clear()
        with pytest.warns(AmbiguousInputWarning, match="resumed at batch"):
            resumed, whole = fit(kind, 2, place / "step=2.ckpt")
        assert whole == expected()
        if kind is DataLoader:  # it starts over, for as many batches as were left of the four
            assert resumed == expected(slice(32 * (4 - indices[0])))
        elif indices[0] == 2:
            assert resumed == expected(slice(64, None))
        else:  # older versions of Lightning number its batches one too low, which hides the padding
            assert resumed == expected([*range(64, 101), 0])


def lightning_syncs_once(rank, size, folder):
    from torch_perclass.integrations.lightning import PerClassCallback

    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)
    issued = torch.distributed.group.WORLD._get_sequence_number_for_group
    used = []
    for callbacks in ([], [PerClassCallback(PerClassMetrics(3))]):
        before = issued()
        trainer = pl.Trainer(callbacks=callbacks, logger=False, **settings)
        trainer.validate(Echo(), DataLoader(DATA, 16), verbose=False)
        used.append(issued() - before)
    assert used[1] == used[0] + 2


def lightning_module_holds_the_metric(rank, size, folder):
    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)

    class Holder(Echo):
        def __init__(self):
            super().__init__()
            self.metric = PerClassMetrics(3)

        def on_validation_epoch_start(self):
            self.metric.reset()

        def validation_step(self, batch, index):
            self.metric.update(*batch, mask=padding_mask(self.trainer.val_dataloaders, index))

    model = Holder()
    pl.Trainer(max_epochs=1, logger=False, **settings).fit(
        model, DataLoader(DATA, 32), DataLoader(DATA, 16)
    )
    assert model.metric.compute() == expected()


def validate(size, folder, loaders, step=None, callback=None, **changes):
    """The callback's result of one validation."""
    from torch_perclass.integrations.lightning import PerClassCallback

    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)
    Echo.validation_step = step or Echo.validation_step
    Echo.configure_model = lambda self: None
    callback = callback or PerClassCallback(PerClassMetrics(3))
    trainer = pl.Trainer(callbacks=[callback], logger=False, **settings | changes)
    trainer.validate(Echo(), loaders, verbose=False)
    return callback.scores["val"]


def lightning_under_tensor_parallelism(rank, size, folder):
    from lightning.pytorch import strategies

    for data, tensor in ((1, 2), (2, 1)):
        strategy = strategies.ModelParallelStrategy(data, tensor)
        assert validate(size, folder, DataLoader(DATA, 16), strategy=strategy) == expected()


def lightning_with_other_loaders(rank, size, folder):
    from lightning.pytorch.utilities import CombinedLoader
    from torchdata.stateful_dataloader import StatefulDataLoader
    from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler

    from torch_perclass.integrations.lightning import PerClassCallback

    def first(self, batch, index):
        return tuple(batch[0])

    def zipped(other):
        return CombinedLoader([DataLoader(DATA, 17), DataLoader(other, 17)], "min_size")

    assert validate(size, folder, zipped(DATA), first) == expected()
    stateful = StatefulDataLoader(DATA, 16, sampler=StatefulDistributedSampler(DATA, size, rank))
    assert validate(size, folder, stateful) == expected()
    with pytest.raises(ValueError, match="Cannot know.*mask_padding=False"):
        validate(size, folder, DataLoader(DATA, batch_sampler=[[0]]), use_distributed_sampler=False)

    def flattened(self, batch, index):
        return batch[0].repeat_interleave(2, 0), batch[1].repeat_interleave(2)

    def masked_by_index(self, batch, index):
        logits, target, position = batch
        return {"preds": logits, "target": target, "mask": position < 101}

    last_of_two = DataLoader(
        DATA, 51, sampler=DistributedSampler(DATA, 2, 1)
    )  # so both ranks raise
    with pytest.raises(ValueError, match="unflattened; or pass mask_padding=False"):
        validate(size, folder, last_of_two, flattened)
    padded = TensorDataset(*DATA[[*range(101), 0]], torch.arange(102))
    own = DataLoader(padded, batch_sampler=[list(range(rank, 102, size))])
    unmasked = PerClassCallback(PerClassMetrics(3), mask_padding=False)
    found = validate(size, folder, own, masked_by_index, unmasked, use_distributed_sampler=False)
    assert found == expected()

    def shuffled(seed):
        sampler = SubsetRandomSampler(range(101), torch.Generator().manual_seed(seed))
        return DataLoader(DATA, 16, sampler=sampler)

    with pytest.raises(ValueError, match="different orders"):
        validate(size, folder, shuffled(rank))
    with warnings.catch_warnings():
        warnings.simplefilter("error", AmbiguousInputWarning)
        assert validate(size, folder, shuffled(0)) == expected()
        assert validate(size, folder, DataLoader(Subset(DATA, range(101)), 16)) == expected()


def lightning_heads_and_training(rank, size, folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from torch_perclass.integrations.lightning import PerClassCallback

    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)

    class TwoHeads(Echo):
        def validation_step(self, batch, index):
            parity = ["even", "odd", "even"]
            odd = [parity[i] for i in batch[0].argmax(1)], [parity[i] for i in batch[1]]
            return {"preds": batch[0], "target": batch[1], "group": batch[1] % 2, "odd": odd}

        def training_step(self, batch, index):
            shared = {"preds": batch[0] * self.weight.abs(), "target": batch[1], "group": 0}
            return {"loss": 0 * self.weight.sum(), "odd": None} | shared

    metrics = {
        "top1": PerClassMetrics(3, num_groups=2),
        "top2": PerClassMetrics(3, top_k=2),
        "rank": PerClassCurves(3, from_logits=True),
        "odd": PerClassMetrics(labels=["even", "odd"]),
    }
    options = {"stages": ("train", "val"), "exclude": {"top1": 0}, "keep_history": True}
    callback = PerClassCallback(metrics, names=["recall", "auroc"], **options)
    best = pl.callbacks.ModelCheckpoint(monitor="train/top2/accuracy", save_on_train_epoch_end=True)
    logger = pl.loggers.TensorBoardLogger(folder, "heads", version=0)
    trainer = pl.Trainer(
        callbacks=[callback, best], logger=logger, max_epochs=2, val_check_interval=0.5, **settings
    )
    trainer.fit(
        TwoHeads(), DataLoader(DATA, 13, shuffle=True), DataLoader(Subset(DATA, range(51)), 16)
    )

    for stage, rows, times in (("train", slice(None), 2), ("val", slice(51), 4)):
        arguments, logged = (LOGITS[rows], TARGET[rows]), trainer.callback_metrics
        for name in ("top2", "rank"):
            assert (
                callback.history[f"{stage}/{name}"] == [metrics[name].clone()(*arguments)] * times
            )
        close(logged[f"{stage}/top1/macro/recall"], expected(rows).recall[1:].mean())
        close(logged[f"{stage}/rank/auroc/0"], callback.scores[f"{stage}/rank"].auroc[0])
        assert f"{stage}/top1/recall/0" not in logged
    odd = (LOGITS.argmax(1) % 2 == TARGET % 2)[:51].double().mean()
    close(trainer.callback_metrics["val/odd/accuracy"], odd)
    assert callback.scores["train/odd"].num_samples == 0
    close(best.best_model_score, callback.scores["train/top2"].accuracy)
    if rank == 0:
        events = EventAccumulator(logger.log_dir).Reload().Scalars("train/top1/accuracy")
        assert [event.step for event in events] == [8 // size - 1, 16 // size - 1]
    assert not any(trainer.test(Echo(), DataLoader(DATA, 16), verbose=False))


def lightning_logs_a_torch_metric(rank, size, folder):
    from torchmetrics import Accuracy, MetricCollection

    from torch_perclass.integrations.torchmetrics import TorchMetric

    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)
    shared, curves, steps = PerClassMetrics(3), PerClassCurves(3, from_logits=True), []

    class Moved(Echo):
        def __init__(self):
            super().__init__()
            self.accuracy = TorchMetric(shared, "accuracy")
            members = {"f1": TorchMetric(shared), "auroc": TorchMetric(curves, "macro/auroc")}
            self.all = MetricCollection(members).clone(prefix="val/")

        def training_step(self, batch, index):
            mask = padding_mask(self.trainer.train_dataloader, index)
            self.accuracy(*batch, mask=mask)
            self.log("train", self.accuracy, on_step=True, on_epoch=True)
            steps.append((batch[0].argmax(1) == batch[1])[mask].double().mean())
            return self.weight.sum()

        def on_train_batch_end(self, *_):
            close(self.trainer.callback_metrics["train_step"], steps[-1], 1e-6)

        def validation_step(self, batch, index):
            self.all.update(*batch, mask=padding_mask(self.trainer.val_dataloaders, index))
            self.log_dict(self.all)

    trainer, model = pl.Trainer(max_epochs=2, logger=False, **settings), Moved()
    trainer.fit(model, DataLoader(DATA, 16), DataLoader(DATA, 16))
    close(trainer.callback_metrics["train_epoch"], expected().accuracy, 1e-6)
    close(trainer.callback_metrics["val/f1"], expected().macro.f1, 1e-6)
    close(trainer.callback_metrics["val/auroc"], curves.clone()(LOGITS, TARGET).macro.auroc, 1e-6)
    assert model.accuracy.result().num_samples == 0  # Lightning has reset it
    if size > 1:
        issued = torch.distributed.group.WORLD._get_sequence_number_for_group
        model.accuracy.update(LOGITS[rank::size], TARGET[rank::size])
        before = issued()
        close(model.accuracy.compute(), expected().accuracy)
        assert issued() == before + 2
        theirs, rows = Accuracy("multiclass", num_classes=3), list(DistributedSampler(DATA))
        theirs.update(LOGITS[rows], TARGET[rows])
        with theirs.sync_context():  # as the README says, it counts the padding
            assert theirs.tp + theirs.fn == 102
        if rank == 0:  # the other rank must not answer from a cache
            model.accuracy.update([0], [0])
        assert model.accuracy.compute() > expected().accuracy + 1e-3


def torch_metric_honours_its_ranks(rank, size, folder):
    from torch_perclass.integrations.torchmetrics import TorchMetric

    alone = [torch.distributed.new_group([other]) for other in range(size)][rank]
    metric, own = TorchMetric(PerClassMetrics(3), "accuracy"), expected(slice(rank, None, size))
    metric.update(LOGITS[rank::size], TARGET[rank::size])
    with metric.sync_context():
        for _ in range(1 + rank):  # no longer a collective
            close(metric.compute(), expected().accuracy)
        with pytest.raises(RuntimeError, match="unsync"):
            metric.update(LOGITS, TARGET)
    metric.sync()
    metric.unsync()
    metric.update(LOGITS[:0], TARGET[:0])
    with metric.sync_context(process_group=alone):
        assert metric.result() == own
    assert metric.result() == expected()

    metric.process_group = alone
    assert metric.clone().result() == own
    metric.process_group, metric.sync_on_compute = None, False
    assert metric.result() == own
    metric.sync()
    assert metric.result() == expected()
    metric.unsync()
    assert metric.result() == own


def tiny_bert(kind, **changes):
    import transformers

    torch.manual_seed(0)
    return getattr(transformers, kind)(transformers.BertConfig(**TINY | changes)).eval()


def evaluate(model, rows, metrics, folder, preprocess=None, **changes):
    import transformers

    settings = {"use_cpu": True, "report_to": [], "disable_tqdm": True}
    arguments = transformers.TrainingArguments(str(folder), **settings | changes)
    trainer = transformers.Trainer(
        model, arguments, compute_metrics=metrics, preprocess_logits_for_metrics=preprocess
    )
    return trainer.evaluate(rows)


def hugging_face_ways_to_gather(rank, size, folder):
    from torch_perclass.integrations.transformers import ComputeMetrics

    rng, model = np.random.default_rng(0), tiny_bert("BertForTokenClassification", num_labels=3)
    tokens, tags = rng.integers(20, size=(49, 3)), rng.integers(3, size=(49, 3))
    rows = [{"input_ids": x, "labels": y} for x, y in zip(tokens, tags, strict=True)]
    logits = model(torch.tensor(tokens)).logits.detach()
    matrix = reference.confusion_matrix(logits, tags, 3, class_dim=-1)
    metrics = ComputeMetrics(3, shift=False)
    objects, apart = {"eval_use_gather_object": True}, {"eval_do_concat_batches": False}
    labels = {"preprocess": lambda logits, _: logits.argmax(-1)}  # as many tokens as classes
    for changes in (apart, objects | apart, objects | {"batch_eval_metrics": True}, labels):
        with warnings.catch_warnings():
            warnings.simplefilter("error", AmbiguousInputWarning)
            evaluate(model, rows, metrics, folder, **changes)
        close(metrics.scores.matrix, matrix)
    evaluate(model, rows[:48], metrics, folder, **apart)  # all its batches have one shape
    assert metrics.scores.num_samples == tags[:48].size
    if size > 1:
        with pytest.raises(ValueError, match="gather_object.*batch_eval_metrics=True"):
            evaluate(model, rows, metrics, folder, **objects)


def hugging_face_trainer(rank, size, folder):
    import transformers

    from torch_perclass.integrations.transformers import ComputeMetrics

    rng = np.random.default_rng(0)
    tokens, tags = rng.integers(20, size=(101, 6)), rng.choice([-100, 0, 1, 2], (101, 6))
    id2label = {0: "O", 1: "B-PER", 2: "I-PER"}
    tasks = {"BertForSequenceClassification": TARGET.numpy(), "BertForTokenClassification": tags}
    for (kind, labels), batched in zip(tasks.items(), (False, True), strict=True):
        # With hidden states, the predictions are a tuple.
        model = tiny_bert(kind, id2label=id2label, output_hidden_states=True)
        metrics = ComputeMetrics(class_names=id2label)
        rows = [
            {"input_ids": x.tolist(), "labels": y.tolist()}
            for x, y in zip(tokens, labels, strict=True)
        ]
        arguments = transformers.TrainingArguments(
            str(folder / f"{kind}-{batched}"),
            batch_eval_metrics=batched,
            per_device_eval_batch_size=16,
            max_steps=2,
            eval_strategy="steps",
            eval_steps=1,
            save_steps=1,
            metric_for_best_model="recall/B_PER",
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            model, arguments, train_dataset=rows, eval_dataset=rows, compute_metrics=metrics
        )
        trainer.train()
        logged = trainer.evaluate()
        logits = model.eval()(torch.tensor(tokens)).logits.detach()
        matrix = reference.confusion_matrix(logits, labels, 3, class_dim=-1, ignore_index=-100)
        close(metrics.scores.matrix, matrix)
        close(logged["eval_macro/f1"], reference.scores(matrix)["macro/f1"])
        recalls = [entry["eval_recall/B_PER"] for entry in trainer.state.log_history[:2]]
        assert trainer.state.best_metric == max(recalls)


def accelerate_loop(rank, size, folder):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    assert accelerator.num_processes == size
    loader = accelerator.prepare(DataLoader(DATA, 32))
    masked, unmasked, gathered = (PerClassMetrics(3) for _ in range(3))
    for index, batch in enumerate(loader):
        masked.update(*batch, mask=padding_mask(loader, index))
        unmasked.update(*batch)
        gathered.update(*accelerator.gather_for_metrics(batch))
    assert masked.compute() == gathered.compute(sync=False) == expected()
    if size == 2:  # the two mistakes that the docs warn of
        assert unmasked.compute().num_samples == 128
        with pytest.warns(AmbiguousInputWarning, match="sync_on_compute=False"):
            assert gathered.compute().num_samples == 202
        with pytest.raises(ValueError, match="Cannot know"):
            padding_mask(accelerator.skip_first_batches(loader, 1), 0)


def ignite_engine(rank, size, folder):
    from ignite.engine import Engine, Events

    loader = DataLoader(DATA, 16, sampler=DistributedSampler(DATA, size, rank))
    metric = PerClassMetrics(3)

    def step(engine, batch):
        index = (engine.state.iteration - 1) % engine.state.epoch_length
        metric.update(*batch, mask=padding_mask(loader, index))

    engine = Engine(step)
    engine.add_event_handler(Events.EPOCH_STARTED, metric.reset)
    engine.add_event_handler(
        Events.EPOCH_COMPLETED, lambda: engine.state.metrics.update(metric.compute().to_dict())
    )
    assert engine.run(loader, max_epochs=2).metrics == expected().to_dict()

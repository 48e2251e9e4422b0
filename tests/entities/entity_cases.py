"""Entities on real ranks and in real Trainers. Each case runs on every rank."""

import torch
from seqeval.metrics import f1_score
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from tests.integrations.framework_cases import lightning_parts, tiny_bert
from tests.support.entity_problems import sentences
from tests.support.helpers import close
from torch_perclass import padding_mask

PROBLEM = sentences(6, rows=41)
DATA = TensorDataset(PROBLEM.logits(), PROBLEM.target)


def ranks_add_up(rank, size, folder):
    loader = DataLoader(DATA, 8, sampler=DistributedSampler(DATA, size, rank))
    metric = PROBLEM.metric()
    for index, batch in enumerate(loader):
        metric.update(*batch, mask=padding_mask(loader, index))
    close(metric.compute().matrix, PROBLEM.matrix())


def trainer_picks_by_entities(rank, size, folder):
    import transformers

    from torch_perclass.integrations.transformers import ComputeMetrics

    tags, target = dict(enumerate(PROBLEM.tags)), PROBLEM.target
    # The sentences differ in length, and the Trainer pads its batches to join them.
    rows = [
        {"input_ids": ids[: 1 + i // 8 * 3].tolist(), "labels": labels[: 1 + i // 8 * 3].tolist()}
        for i, (ids, labels) in enumerate(zip(PROBLEM.preds, target, strict=True))
    ]

    def collate(batch):
        columns = {key: [torch.tensor(row[key]) for row in batch] for key in batch[0]}
        pad = torch.nn.utils.rnn.pad_sequence
        ids, labels = pad(columns["input_ids"], True), pad(columns["labels"], True, -100)
        mask = pad([torch.ones_like(row) for row in columns["input_ids"]], True)
        return {"input_ids": ids, "labels": labels, "attention_mask": mask}

    def micro_f1(model):
        true, predicted = [], []
        for row in rows:
            ids = model.eval()(torch.tensor([row["input_ids"]])).logits[0].argmax(-1).tolist()
            pairs = [pair for pair in zip(row["labels"], ids, strict=True) if pair[0] != -100]
            true.append([tags[pair[0]] for pair in pairs])
            predicted.append([tags[pair[1]] for pair in pairs])
        return f1_score(true, predicted)

    for batched in (False, True):
        arguments = transformers.TrainingArguments(
            str(folder / f"entities-{batched}"),
            batch_eval_metrics=batched,
            learning_rate=0.1,
            max_steps=12,
            eval_strategy="steps",
            eval_steps=2,
            save_steps=2,
            metric_for_best_model="micro/f1",
            load_best_model_at_end=True,
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            tiny_bert("BertForTokenClassification", id2label=tags),
            arguments,
            data_collator=collate,
            train_dataset=rows,
            eval_dataset=rows,
            compute_metrics=ComputeMetrics(task="entities", class_names=tags),
        )
        trainer.train()
        history = [x["eval_micro/f1"] for x in trainer.state.log_history if "eval_micro/f1" in x]
        assert trainer.state.best_metric == max(history) > min(history)
        close(micro_f1(trainer.model), max(history))


def lightning_logs_entities(rank, size, folder):
    from torch_perclass.integrations.lightning import PerClassCallback
    from torch_perclass.integrations.torchmetrics import TorchMetric

    pl, Echo, settings = lightning_parts("lightning.pytorch", size, folder)
    callback = PerClassCallback(PROBLEM.metric(), log_matrix=True)
    logger = pl.loggers.TensorBoardLogger(folder)
    trainer = pl.Trainer(callbacks=[callback], logger=logger, **settings)
    [logged] = trainer.validate(Echo(), DataLoader(DATA, 8), verbose=False)
    predicted, true = PROBLEM.as_text()
    close(callback.scores["val"].matrix, PROBLEM.matrix())
    close(logged["val/micro/f1"], f1_score(true, predicted), 1e-6)

    metric = TorchMetric(PROBLEM.metric(), "micro/f1")
    metric.update(*DATA[rank::size])
    close(metric.compute(), f1_score(true, predicted))

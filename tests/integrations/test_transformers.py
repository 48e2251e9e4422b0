import numpy as np
import pytest
import torch
import transformers
from transformers import EvalPrediction

from tests.integrations import framework_cases as cases
from tests.integrations.framework_cases import TINY, evaluate
from tests.support.helpers import close
from torch_perclass import InvalidInputError, reference
from torch_perclass.integrations.transformers import ComputeMetrics

PROMPTS = torch.randint(3, 19, (24, 4), generator=torch.Generator().manual_seed(0))
MODES = [{}, {"eval_do_concat_batches": False}, {"batch_eval_metrics": True}]


def to_tokens(logits, labels):
    return (logits[0] if isinstance(logits, tuple) else logits).argmax(-1)


def greedy(logits_of, text):
    """A model's own continuation, of which it predicts every token."""
    for _ in range(5):
        text = torch.cat([text, logits_of(text)[:, -1:].argmax(-1)], 1)
    return text


def causal_rows(model):
    text = greedy(lambda text: model(input_ids=text).logits, PROMPTS)
    labels = text.clone()
    labels[:, : PROMPTS.shape[1]] = -100
    return [{"input_ids": x, "labels": y} for x, y in zip(text, labels, strict=True)]


def test_curves_of_tokens(tmp_path):
    rng, model = (
        np.random.default_rng(0),
        cases.tiny_bert("BertForTokenClassification", num_labels=3),
    )
    tokens, tags = rng.integers(20, size=(49, 6)), rng.choice([-100, 0, 1, 2], (49, 6))
    rows = [{"input_ids": x, "labels": y} for x, y in zip(tokens, tags, strict=True)]
    live = model(torch.tensor(tokens)).logits.detach().double().softmax(-1)[tags >= 0]
    areas = [reference.auroc(live[:, c], tags[tags >= 0] == c) for c in (1, 2)]
    for batched in (False, True):
        metrics = ComputeMetrics(class_names=["O", "B", "I"], exclude="O", curves=True)
        logged = evaluate(model, rows, metrics, tmp_path, batch_eval_metrics=batched)
        close(logged["eval_macro/auroc"], np.mean(areas), 2e-3)
        assert metrics.curves.class_names == metrics.scores.class_names == ("B", "I")
        assert "eval_recall/B" in logged
        assert not [key for key in logged if key.endswith("/O")]


def test_a_causal_model_needs_shift(tmp_path):
    torch.manual_seed(0)
    vision = transformers.CLIPVisionConfig(**TINY, image_size=2, patch_size=2)
    text = transformers.LlamaConfig(**TINY, num_key_value_heads=1, use_cache=False)
    config = transformers.LlavaConfig(vision_config=vision, text_config=text)
    model = transformers.LlavaForConditionalGeneration(config).eval()
    rows = causal_rows(model)
    for changes in ({}, {"batch_eval_metrics": True, "preprocess": to_tokens}):
        with pytest.raises(ValueError, match="shift=True.*shift=False"):
            evaluate(model, rows, ComputeMetrics(20), tmp_path, **changes)
        metrics = ComputeMetrics(20, shift=True)
        assert evaluate(model, rows, metrics, tmp_path, **changes)["eval_accuracy"] == 1
        assert metrics.scores.num_samples == 120
    assert evaluate(model, rows, ComputeMetrics(20, shift=False), tmp_path)["eval_accuracy"] < 1


@pytest.mark.parametrize("reduce", [lambda logits: logits, lambda logits: logits.argmax(-1)])
def test_virtual_tokens_in_front_as_in_prompt_tuning(reduce, tmp_path):
    class PromptTuned(transformers.LlamaForCausalLM):
        def forward(self, input_ids, labels=None):
            prompt = torch.ones_like(input_ids[:, :3])
            if labels is not None:
                labels = torch.cat([-100 * prompt, labels], 1)
            return super().forward(input_ids=torch.cat([prompt, input_ids], 1), labels=labels)

    torch.manual_seed(0)
    config = transformers.LlamaConfig(**TINY, num_key_value_heads=1, use_cache=False)
    model = PromptTuned(config).eval()

    def accuracy(preprocess):
        metrics, rows = ComputeMetrics(20, shift=True), causal_rows(model)
        return evaluate(model, rows, metrics, tmp_path, preprocess=preprocess)["eval_accuracy"]

    with pytest.raises(ValueError, match=r"12 tokens.*prompt tuning.*logits\[:, -labels.shape"):
        accuracy(lambda logits, labels: reduce(logits))
    assert accuracy(lambda logits, labels: reduce(logits[:, -labels.shape[1] :])) == 1


def test_an_encoder_and_decoder_need_no_shift_and_their_generated_text_is_not_scored(tmp_path):
    torch.manual_seed(0)
    parts = (transformers.BertConfig(**TINY, use_cache=False) for _ in range(2))
    config = transformers.EncoderDecoderConfig.from_encoder_decoder_configs(*parts)
    config.decoder_start_token_id, config.pad_token_id = 1, 0
    model = transformers.EncoderDecoderModel(config).eval()
    model.decoder.get_output_embeddings().bias.data[:2] = -1e4  # it writes neither of those
    start = torch.ones(24, 1, dtype=torch.long)
    text = greedy(lambda text: model(input_ids=PROMPTS, decoder_input_ids=text).logits, start)
    rows = [{"input_ids": x, "labels": y[1:]} for x, y in zip(PROMPTS, text, strict=True)]

    def run(generate, **lengths):
        settings = {"use_cpu": True, "report_to": [], "disable_tqdm": True}
        arguments = transformers.Seq2SeqTrainingArguments(
            str(tmp_path), predict_with_generate=generate, **settings
        )
        model.generation_config.update(decoder_start_token_id=1, pad_token_id=0, **lengths)
        metrics = ComputeMetrics(20, shift=False)
        trainer = transformers.Seq2SeqTrainer(model, arguments, compute_metrics=metrics)
        return trainer.evaluate(rows, **lengths)["eval_accuracy"]

    with pytest.raises(ValueError, match="start token.*predict_with_generate=False"):
        run(True, max_length=6)
    with pytest.raises(ValueError, match="4 tokens per row.*predict_with_generate=False"):
        run(True, max_length=4)
    assert run(False) == 1


def test_a_causal_model_whose_answer_is_nearly_always_the_same():
    text = np.c_[np.full((200, 3), 3), 1 + (np.arange(200) < 8)]
    labels = np.where(np.arange(4) == 3, text, -100)
    prediction = EvalPrediction(np.eye(4)[np.roll(text, -1, 1)], labels)
    with pytest.raises(ValueError, match="shift=True"):
        ComputeMetrics(4)(prediction)
    assert ComputeMetrics(4, shift=True)(prediction)["accuracy"] == 1


def test_the_padding_of_an_untrained_generator_is_not_taken_for_hits(tmp_path):
    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(vocab_size=20, decoder_start_token_id=0, **sizes)
    settings = {"use_cpu": True, "report_to": [], "disable_tqdm": True}
    arguments = transformers.Seq2SeqTrainingArguments(
        str(tmp_path), predict_with_generate=True, generation_max_length=8, **settings
    )
    model = transformers.T5ForConditionalGeneration(config)
    for shift in (False, True):
        metrics = ComputeMetrics(20, shift=shift)
        trainer = transformers.Seq2SeqTrainer(model, arguments, compute_metrics=metrics)
        with pytest.raises(ValueError, match="predict_with_generate=False"):
            trainer.evaluate([{"input_ids": x, "labels": x} for x in PROMPTS])


def test_a_causal_model_that_predicts_only_padding():
    labels = np.random.default_rng(0).integers(2, 50, (16, 12))
    labels[:, 0], labels[:, 5:] = 1, 0
    close(ComputeMetrics(50, shift=True)(EvalPrediction(labels * 0, labels))["accuracy"], 7 / 11)


def test_poor_taggers_that_always_open_with_one_wrong_class():
    rng, metrics = np.random.default_rng(0), ComputeMetrics(5, shift=False, per_class=False)
    for _ in range(50):
        tags, preds = rng.integers(1, 5, (2, 40, 6))
        preds[:, 0] = 0
        close(metrics(EvalPrediction(preds, tags))["accuracy"], (preds == tags).mean())
    tags = np.tile([1, 0, 2, 3, 0, 0], (20, 1))
    assert metrics(EvalPrediction(tags * 0, tags))["accuracy"] == 0.5


def test_generated_text_that_starts_with_the_end_token_as_barts_does():
    text = np.random.default_rng(0).integers(3, 50, (2, 20, 8))
    text[..., :2], text[..., 5:] = [2, 0], [2, 1, 1]
    for shift in (False, True):
        with pytest.raises(ValueError, match="start token"):
            ComputeMetrics(50, shift=shift)(EvalPrediction(text[0, :, :-1], text[1, :, 1:]))


def test_a_tagger_that_looks_like_a_generator_can_pass_its_logits():
    tags, logits = np.tile([1, 2, 0, 0], (20, 1)), np.tile([1.0, 0, 0], (20, 4, 1))
    with pytest.raises(ValueError, match="pass the logits"):
        ComputeMetrics(3, shift=False)(EvalPrediction(logits.argmax(-1), tags))
    assert ComputeMetrics(3, shift=False)(EvalPrediction(logits, tags))["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("options", "preds", "labels"),
    [
        ({"class_names": ["O", "PER"]}, np.eye(2)[[[0, 1, 1]]], [[0, 1, 1]]),
        ({"labels": [3, 7]}, [[3, 7, 7]], [[3, 7, 7]]),
        ({"num_classes": 2}, np.eye(2), [[0], [1]]),
        ({"num_classes": 2}, [[0], [1]], [[0], [1]]),
        ({"num_classes": 2}, np.eye(2), np.eye(2)),
        ({"num_classes": 2, "task": "multilabel"}, [[0, 1]], [[0, 1]]),
    ],
)
def test_what_is_no_language_model_needs_no_shift(options, preds, labels):
    metrics = ComputeMetrics(**options)
    assert metrics(EvalPrediction(np.array(preds), np.array(labels)))["accuracy"] == 1


def test_taggers_of_any_skill_raise_no_false_alarm():
    rng = np.random.default_rng(0)
    for _ in range(300):
        classes, rows, length = rng.integers(2, 9), rng.integers(1, 60), rng.integers(2, 12)
        runs = rng.choice(classes, (rows, length), p=rng.dirichlet(np.ones(classes) / 2))
        tags = runs.repeat(rng.integers(1, 4), 1)  # neighbours often share their tag
        guesses = rng.choice(classes, tags.shape, p=rng.dirichlet(np.ones(classes) / 2))
        preds = np.where(rng.random(tags.shape) < rng.choice([0, 0.5, 1]), tags, guesses)
        tags = np.where(rng.random(tags.shape) < rng.choice([0, 0.3]), -100, tags)
        padding = np.arange(tags.shape[1]) >= rng.integers(1, 2 * length, (rows, 1))
        preds[padding] = tags[padding] = -100  # as the Trainer joins batches of other lengths
        logged = ComputeMetrics(classes, shift=False)(EvalPrediction(preds, tags))
        close(logged["accuracy"], (preds == tags)[tags >= 0].mean())


def test_a_compiled_model(tmp_path):
    class Echo(torch.nn.Module):
        def forward(self, x, **_):
            return {"loss": x.sum(), "logits": x}

    rows = [{"x": x, "labels": y} for x, y in cases.DATA][:96]
    model, metrics = torch.compile(Echo(), backend="eager"), ComputeMetrics(3)
    evaluate(model, rows, metrics, tmp_path, label_names=["labels"], remove_unused_columns=False)
    assert metrics.scores == cases.expected(slice(96))


def test_a_mixture_of_experts_is_told_which_output_to_score(tmp_path):
    torch.manual_seed(0)
    experts = {"num_local_experts": 2, "num_experts_per_tok": 1, "output_router_logits": True}
    config = transformers.MixtralConfig(**TINY, **experts, num_key_value_heads=1, use_cache=False)
    model = transformers.MixtralForCausalLM(config).eval()
    rows = causal_rows(model)
    for mode in MODES:
        with pytest.raises(ValueError, match="mixture of experts.*Pass output=1 "):
            evaluate(model, rows, ComputeMetrics(20, shift=True), tmp_path, **mode)
        metrics = ComputeMetrics(20, shift=True, output=1)
        assert evaluate(model, rows, metrics, tmp_path, **mode)["eval_accuracy"] == 1


def test_the_advice_for_question_answering_gives_the_right_number(tmp_path):
    model, rng = cases.tiny_bert("BertForQuestionAnswering"), np.random.default_rng(0)
    tokens, (starts, ends) = rng.integers(20, size=(30, 6)), rng.integers(6, size=(2, 30))
    rows = [
        {"input_ids": x, "start_positions": start, "end_positions": end}
        for x, start, end in zip(tokens, starts, ends, strict=True)
    ]
    logits, metrics = model(torch.tensor(tokens)).end_logits.detach(), ComputeMetrics(6)
    for mode in MODES:
        with pytest.raises(ValueError, match="2 kinds of labels.*output=0"):
            evaluate(model, rows, metrics, tmp_path, **mode)
        second = ComputeMetrics(6, output=1)
        evaluate(model, rows, second, tmp_path, **mode)
        close(second.scores.matrix, reference.confusion_matrix(logits, ends, 6))

    def by_hand(p):
        return metrics(EvalPrediction(p.predictions[1], p.label_ids[1]))

    evaluate(model, rows, by_hand, tmp_path)
    assert metrics.scores == second.scores
    with pytest.raises(ValueError, match="eval_do_concat_batches=False that picks a batch"):
        evaluate(model, rows, by_hand, tmp_path, eval_do_concat_batches=False)
    with pytest.raises(ValueError, match="output is 2, but the model has 2 outputs"):
        evaluate(model, rows, ComputeMetrics(6, output=2), tmp_path)
    with pytest.raises(ValueError, match="several outputs.*output=0"):
        metrics(EvalPrediction((logits, -logits), ends))
    assert ComputeMetrics(6, output=0)(EvalPrediction((logits, -logits), ends)) == pytest.approx(
        second.scores.to_dict(), nan_ok=True
    )


def test_probabilities_are_not_silently_taken_for_logits():
    prediction = EvalPrediction(cases.LOGITS.softmax(1), cases.TARGET)
    with pytest.raises(ValueError, match="from_logits=False"):
        ComputeMetrics(3, curves=True)(prediction)
    logged = ComputeMetrics(3, curves=True, from_logits=False)(prediction)
    close(logged["auroc/1"], reference.auroc(prediction.predictions[:, 1], cases.TARGET == 1), 1e-3)
    with pytest.raises(ValueError, match="shift=True expects"):
        ComputeMetrics(3, shift=True)(prediction)


def test_only_a_whole_evaluation_of_probabilities_is_refused():
    metrics, target = ComputeMetrics(2, curves=True, shift=False), np.array([[0, 1, -100]])
    padded = EvalPrediction(np.array([[[0.5, 0.5], [0.25, 0.75], [-100, -100]]]), target)
    with pytest.raises(ValueError, match="from_logits=False"):
        metrics(padded)
    metrics(padded, compute_result=False)
    assert metrics(EvalPrediction(padded.predictions * 2, target))["macro/auroc"] == 1


def test_a_failed_evaluation_does_not_leak_into_the_next():
    metrics = ComputeMetrics(task="binary", from_logits=True)
    good, bad = (EvalPrediction(np.array([[2.0]]), np.array([label])) for label in (1, 5))
    metrics(good, compute_result=False)
    with pytest.raises(InvalidInputError):
        metrics(bad, compute_result=False)
    assert metrics(good)["accuracy"] == metrics.scores.num_samples == 1


def test_a_name_can_be_one_key():
    metrics = ComputeMetrics(class_names=["O", "B-PER", "I-PER"], names="recall/B_PER")
    logged = metrics(EvalPrediction(cases.LOGITS, cases.TARGET))
    assert list(logged) == ["recall/B_PER", "accuracy"]
    close(logged["recall/B_PER"], cases.expected().recall[1])

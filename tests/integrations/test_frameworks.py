import pytest
from lightning.pytorch import strategies

from tests.integrations import framework_cases as cases
from tests.support import worlds
from torch_perclass import PerClassMetrics
from torch_perclass.integrations.lightning import PerClassCallback
from torch_perclass.integrations.transformers import ComputeMetrics

ALSO_IN_ONE_PROCESS = [
    cases.lightning_callback,
    cases.lightning_gives_each_loader_its_own_results,
    cases.lightning_heads_and_training,
    cases.lightning_logs_a_torch_metric,
    cases.hugging_face_trainer,
]
# The manual's examples run the plain loops among these in one process.
ON_RANKS = [
    *ALSO_IN_ONE_PROCESS,
    cases.lightning_module_holds_the_metric,
    cases.lightning_resumes_an_epoch,
    cases.lightning_syncs_once,
    cases.lightning_with_a_loader_that_one_rank_lacks,
    cases.lightning_with_other_loaders,
    cases.torch_metric_honours_its_ranks,
    cases.hugging_face_ways_to_gather,
    cases.accelerate_loop,
    cases.ignite_engine,
    cases.tensorboard_loop,
]
if hasattr(strategies, "ModelParallelStrategy"):
    ON_RANKS.append(cases.lightning_under_tensor_parallelism)


@pytest.mark.parametrize("case", [*ALSO_IN_ONE_PROCESS, cases.lightning_keeps_the_samples])
def test_in_one_process(case, tmp_path):
    case(0, 1, tmp_path)


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    return worlds.run(2, ON_RANKS, tmp_path_factory.mktemp("world"))


@pytest.mark.parametrize("case", ON_RANKS)
def test_on_ranks(failures, case):
    assert not failures[case], failures[case]


def test_wrong_arguments_fail_before_training():
    for build in (
        lambda: PerClassCallback(PerClassMetrics(3), names="f3"),
        lambda: ComputeMetrics(3, names="f3"),
    ):
        with pytest.raises(ValueError, match="no score 'f3'"):
            build()
    with pytest.raises(ValueError, match="does not apply"):
        ComputeMetrics(3, use_weights=True)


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

"""The benchmarks run and check what they claim to. No test looks at a time."""

import os
import subprocess
import sys

import check_gpu
import comparison_trials
import contenders
import curves_speed
import entities_speed
import gate_trials
import operations
import pytest
import real_trials
import results_speed
import samples_speed
import slices_trials
import speed
import workloads

from tests.support import simulated
from tests.support.helpers import ROOT


@pytest.mark.parametrize(
    "name",
    [
        "Mask, small",
        "Tokens",
        "Groups, small",
        "Byte masks, 0 and 255",
        "Multilabel",
        "Binary, small",
        "Compute, 10",
        "Top 5",
        "Call, 10",
        "Weights, small",
    ],
)
def test_a_row_of_the_table(device, name):
    result = speed.run(name, device, rounds=1)
    assert len(result.cells) == len(speed.HEADER)
    assert result.cells[3].startswith(tuple(contenders.PEERS))


def test_contenders_that_count_differently_stop_it(device):
    work = workloads.build("Small batch", device)
    work.options["use_weights"], work.keywords["sample_weight"] = True, 2  # the peers are not told
    with pytest.raises(SystemExit, match="disagree"):
        contenders.line_up(work, device)


def test_a_missing_peer_is_named(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(contenders.PEERS, "no_such_peer", None)
    threads = str(speed.torch.get_num_threads())
    arguments = ["--only", "Small batch", "--rounds", "1", "--threads", threads]
    monkeypatch.setattr("sys.argv", ["speed.py", *arguments, "--plot", str(tmp_path / "a.png")])
    speed.main()
    printed = capsys.readouterr().out
    assert "no_such_peer is not installed" in printed
    assert "| Small batch |" in printed
    assert (tmp_path / "a.png").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs make, and a GPU that can be hidden")
def test_check_gpu_fails_without_an_accelerator():
    command = ["make", "check-gpu", f"PYTHON={sys.executable}", "ARGS="]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=ROOT, env=hidden, capture_output=True, text=True)
    assert done.returncode
    assert "no accelerator" in done.stderr


def test_a_row_of_the_gpu_table(device):
    cells = check_gpu.row("Binary, small", device, rounds=1, compile=False)
    assert len(cells) == len(check_gpu.HEADER)
    assert (cells[3] != "-") == (device.type == "cuda")


def test_a_gpu_table_that_is_cut_short_keeps_its_rows(monkeypatch, tmp_path):
    def row(name, *_):
        if name == "second":
            raise KeyboardInterrupt
        return [name]

    monkeypatch.setattr(check_gpu, "row", row)
    with (path := tmp_path / "table.md").open("w") as buffered:
        monkeypatch.setattr("sys.stdout", buffered)
        with pytest.raises(KeyboardInterrupt):
            check_gpu.print_timings(["first", "second"], speed.torch.device("cpu"), 1, 0, [])
        assert path.read_text().endswith("| first |\n")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("task", ["multiclass", "multilabel", "binary"])
def test_the_exact_peers_for_curves_agree_with_scikit_learn(monkeypatch, task):
    shape = (200,) if task == "binary" else (200, 3)
    monkeypatch.setitem(curves_speed.ROWS, "tiny", (task, shape, 2, task == "multiclass"))
    rows = list(curves_speed.rows("tiny", speed.torch.device("cpu"), rounds=1))
    *errors, _of_thresholds = (max(map(float, cells[4].split("/"))) for cells in rows)
    assert max(errors) < 5e-3
    assert len(errors) == 2 + ("torcheval" in contenders.installed())


def test_a_large_fall_is_found_in_a_trial():
    assert (
        comparison_trials.trial(*comparison_trials.independent(3, 64), 0.3, seed=0)[2:4]
        == [True] * 2
    )


def test_a_gate_in_a_trial_passes_only_with_a_wide_tolerance():
    setting = gate_trials.Setting(200, 20, fall="reversed")
    for tolerance, passes in [(0.01, False), (0.2, True)]:
        assert setting.passes(dict.fromkeys(gate_trials.NAMES, tolerance), seed=0) == [passes] * 5


@pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")
def test_a_large_loss_is_found_in_real_predictions(data):
    assert real_trials.trial(*real_trials.load(data, "imagenet"), 20, seed=0)[2]


@pytest.mark.skipif(not simulated.AVAILABLE, reason="this torch cannot simulate a device")
def test_the_table_of_operations_shows_who_waits(capsys):
    operations.print_table(["Small batch"])
    ours, torchmetrics = capsys.readouterr().out.splitlines()[-1].split(" | ")[1:3]
    assert int(ours.split(" / ")[1]) == 0 < int(torchmetrics.split(" / ")[1])


def test_the_benchmarks_of_samples_and_entities(capsys):
    samples_speed.main(["--rounds", "1", "--large", "1000"])
    assert "| On 1,000 samples, in 0.01 MB |" in capsys.readouterr().out
    assert entities_speed.measure(1000, rounds=1)[0] == "1,000"  # it checks against seqeval


@pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")
def test_the_benchmarks_of_results_and_slices():
    assert "MB" in results_speed.cell("`evaluate`, 500 masks", "ours", results_speed.ROOT)
    assert list(slices_trials.rows(next(iter(slices_trials.CASES)), 1))

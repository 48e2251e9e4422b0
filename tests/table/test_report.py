import html.parser

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from markdown_it import MarkdownIt
from wcwidth import wcswidth

from tests.support.helpers import count
from tests.support.problems import problems
from torch_perclass import PerClassCurves, PerClassMetrics, Scores

HOSTILE = [
    "<script>x</script>",
    "a|b",
    "$x$",
    "*b* `c` [d](e) &amp; \\",
    "one\ntwo",
    "\x1b[31m\u202e",
]
SHOWN = [*HOSTILE[:4], "one\\ntwo", "\\x1b[31m\\u202e"]


def named(device, names):
    return Scores.from_matrix(torch.eye(len(names), device=device) + 1, class_names=names)


def test_the_report(device):
    names = ["cat", "dog", "fox", "owl"]
    options = {"class_names": names, "ignore_index": 9, "on_invalid": "skip"}
    scores = count(device, [0, 0, 2, 0, 0, 0, 0], [0, 0, 0, 1, 1, 9, 7], **options)
    assert str(scores).splitlines() == [
        "class         precision  recall  specificity     f1  support",
        "cat               0.500   0.667        0.000  0.571        3",
        "dog               0.000   0.000        1.000  0.000        2",
        "fox               0.000       -        0.800  0.000        0",
        "owl                   -       -        1.000      -        0",
        "",
        "macro avg         0.167   0.222        0.600  0.190",
        "weighted avg      0.300   0.400        0.400  0.343",
        "",
        "Accuracy: 0.400 on 5 samples",
        "Most confused: dog as cat (2), cat as fox (1)",
        "Never seen: fox, owl",
        "Never predicted: dog, owl",
        "Left out: 1 ignored, 1 invalid",
    ]


def test_no_footer_without_something_to_say(device):
    assert str(count(device, [0, 1], [0, 1], 2)).endswith("\nAccuracy: 1.000 on 2 samples")


def test_columns_order_limit_digits_and_intervals(device):
    scores = Scores.from_matrix([[20, 0, 0], [0, 3, 0], [182, 0, 81]]).to(device)
    lines = scores.report(
        ["recall", "fn"], sort_by="recall", max_rows=1, digits=4, intervals=True
    ).splitlines()
    assert lines[0].split() == ["class", "recall", "fn"]
    assert lines[1].split() == ["2", "0.3080", "[0.2553,", "0.3662]", "182"]
    assert (
        lines[2] == "... 2 more of 3 classes; these are the 1 worst by recall, allowing for chance"
    )


def test_a_baseline_shows_what_got_worse(device):
    before = Scores.from_matrix([[1, 9, 0], [0, 10, 0], [0, 0, 10]]).to(device)
    after = Scores.from_matrix([[2, 8, 0], [0, 10, 0], [0, 3, 7]]).to(device)
    lines = after.report("recall", baseline=before, sort_by="recall").splitlines()
    assert [line.split() for line in lines[1:4]] == [
        ["2", "0.700", "-0.300"],
        ["1", "1.000", "+0.000"],
        ["0", "0.200", "+0.100"],
    ]
    with pytest.raises(ValueError, match="baseline has the classes"):
        after.report(baseline=named(device, list("abc")))


def test_wide_and_combining_characters_stay_aligned(device):
    names = [
        "猫",
        "e\u0301te\u0301",
        "ｆｕｌｌ",
        "🐱",
        "\u1112\u1161\u11ab",
        "👩\u200d🔬",
        "❤\ufe0f",
        "猫" * 60,
    ]
    lines = str(named(device, names)).splitlines()
    assert len({wcswidth(line) for line in lines[: len(names) + 1]}) == 1
    assert max(map(wcswidth, lines)) <= 80


def test_names_that_look_alike_get_their_index(device):
    lines = str(named(device, ["crane", "crane", "x" * 90 + "a", "x" * 90 + "b"])).splitlines()
    assert [line.split()[1] for line in lines[1:5]] == ["#0", "#1", "#2", "#3"]


def test_names_stay_text_in_a_terminal(device):
    text = str(named(device, HOSTILE))
    assert all(line.isprintable() for line in text.split("\n"))
    assert [line.split("  ")[0] for line in text.splitlines()[1:7]] == SHOWN


class Parsed(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.cells = set(), [""]
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.cells += [""] * (tag == "td")

    def handle_data(self, data):
        self.cells[-1] += data.strip("\n")


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_names_stay_text_in_a_browser(device, format):
    scores = named(device, HOSTILE)
    text = scores.report(format=format)
    page = Parsed(text if format == "html" else MarkdownIt().enable("table").render(text))
    assert page.cells[1:37:6] == SHOWN
    assert not page.tags & {"script", "em", "code", "a"}
    assert "$x$" not in text
    assert scores._repr_html_() == scores.report(format="html")


@pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")
@settings(max_examples=40)
@given(problems())
def test_every_kind_of_result_has_a_report(device64, problem):
    empty, scores = problem.metric(device64).compute(), problem.scores(device64)
    intervals = "use_weights" not in problem.options
    for shown in (empty, scores, scores.select([1])):
        lines = shown.report(intervals=intervals, resample="samples", baseline=scores).splitlines()
        assert lines.index("") == 1 + len(shown.class_names)


def test_imagenet_fits_a_screen(device, data):
    file = np.load(data / "predictions" / "imagenet.npz")
    lines = str(PerClassMetrics(1000, device=device)(file["preds"], file["target"])).splitlines()
    assert len(lines) < 40
    assert max(map(len, lines)) <= 80
    assert "980 more" in lines[21]


def test_a_selection_keeps_its_mistakes_and_says_what_the_accuracy_covers(device):
    scores = Scores.from_matrix([[1, 9, 0], [0, 5, 4], [2, 0, 0]]).to(device).select([0])
    assert scores.most_confused() == [("0", "1", 9), ("2", "0", 2)]
    assert str(scores).splitlines()[2:] == [
        "",
        "Accuracy: 0.286 on 21 samples, over all 3 classes",
        "Most confused: 0 as 1 (9), 2 as 0 (2)",
    ]


def test_no_averages_where_they_add_nothing(device):
    assert "avg" not in str(count(device, [0, 1, 1], [0, 1, 0], task="binary"))
    assert "avg" not in str(count(device, [[1]], [[1]], 1, task="multilabel"))
    assert "macro avg" in str(count(device, [[1, 0]], [[1, 1]], 2, task="multilabel"))


def test_top_k_and_an_unlike_baseline_are_named(device):
    top1, top2 = (count(device, torch.eye(3), [0, 1, 0], 3, top_k=k) for k in (1, 2))
    assert "Top-2 accuracy: 1.000" in str(top2)
    assert "top-2" in repr(top2)
    assert "it is top-1, and these scores are top-2" in top2.report(baseline=top1)
    assert "differently" not in top2.report(baseline=top2)
    assert "accuracy" in top2.to_dict()
    low, high = (count(device, [0.4], [1], task="binary", threshold=t) for t in (0.3, 0.5))
    assert "threshold is 0.3 here and 0.5 there" in low.report(baseline=high)


def test_names_that_differ_only_unseen_get_their_index(device):
    lines = str(named(device, ["cat", "cat ", "caf\u00e9", "cafe\u0301", "dog"])).splitlines()
    assert [line.split()[1] for line in lines[1:6]] == ["#0", "#1", "#2", "#3", "0.333"]


def test_a_report_is_sorted_by_a_column_that_it_shows():
    scores = Scores.from_matrix([[9, 1, 0], [0, 3, 0], [30, 0, 70]])
    lines = scores.report(["support", "recall"], max_rows=1).splitlines()
    assert lines[1].split() == ["2", "100", "0.700"]
    assert "worst by recall" in lines[2]
    lines = scores.report(["recall", "dice"], max_rows=1).splitlines()
    assert lines[1].split()[0] == "0"
    assert "worst by dice" in lines[2]
    lines = scores.report("recall", sort_by="precision").splitlines()
    assert lines[0].split() == ["class", "recall", "precision"]
    assert lines[1].split() == ["0", "0.900", "0.231"]
    assert scores.report("recall", sort_by="sensitivity").split()[:3] == ["class", "recall", "2"]


def test_the_advice_on_averages_without_intervals_runs():
    def footer(result, **options):
        text = " ".join(result.report(intervals=True, **options).split())
        return text.partition("Averages have no intervals: ")[2]

    target = torch.arange(40) % 4
    preds, rows = target.clamp(max=2), torch.eye(4)[target]
    assert "keep_matrix=True" in footer(count("cpu", preds, target, 4, keep_matrix=False))
    assert not footer(count("cpu", preds, target, 4, keep_matrix=True))
    labels = count("cpu", rows, rows, 4, task="multilabel", num_groups=40, group=range(40))
    assert footer(labels, resample="samples") == "leave out resample"
    assert not footer(labels)
    curves = PerClassCurves(4)(rows * 0.6 + 0.1, target)
    assert footer(curves) == "count with groups"
    curves = PerClassCurves(4, num_groups=40)(rows * 0.6 + 0.1, target, group=range(40))
    assert not footer(curves)

"""What a reader sees and does, in the real browser."""

import base64
import io
import re

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from torch_perclass import (
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    Scores,
    entity_mistakes,
    evaluate,
    leaderboard,
)

NAMES = ["cat", "dog", "fox", "owl"]


def outputs(classes=4, count=400, skill=1.5, seed=0):
    target = torch.arange(count) % classes
    noise = torch.randn(count, classes, generator=torch.Generator().manual_seed(seed))
    return (noise + skill * torch.eye(classes)[target]).softmax(1), target


def samples_of(names=NAMES, count=400, **options):
    metric = PerClassSamples(class_names=names, num_samples=count)
    return metric(*outputs(len(names), count, **options))


def everything(names=NAMES):
    new, old = samples_of(names, skill=2), samples_of(names, skill=3, seed=1)
    return [
        *(new, PerClassCurves(class_names=names)(*outputs(len(names), skill=2))),
        new.scores(slice_by=[names[0]] * 100 + [names[1]] * 300),
        *(new.compare(old), new.compare(old).gate(tolerance=0.01)),
        leaderboard({names[0]: new, names[1]: old}),
    ]


def words(text):
    return " ".join(text.split())


def texts(page, selector):
    return list(map(words, page.locator(selector).all_inner_texts()))


def rows(page, selector):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    return page.locator(f"{selector} tr:visible").evaluate_all(script)


def choose(page, target):
    """The page follows the address a moment after the click."""
    before = page.inner_text("#chosen")
    target.click()
    page.wait_for_function("before => chosen.innerText !== before", arg=before)


def cards(page):
    while page.is_visible("#more"):
        page.click("#more")
    return texts(page, "#cards footer")


def as_cards(mistakes, new=()):
    return [
        f"#{x.index}{' new' * (x in new)} True {x.true} Predicted {x.predicted}"
        + ("" if x.margin is None else f" Margin {x.margin:.4f}")
        for x in mistakes
    ]


def pictures(page, selector):
    sources = page.locator(f"{selector} img").evaluate_all("all => all.map(x => x.src)")
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(x.split(",")[1])))) for x in sources]


def test_a_cell_shows_exactly_its_mistakes_and_their_images(show):
    samples = samples_of(count=240)
    images = torch.arange(240, dtype=torch.uint8)[:, None, None, None].expand(-1, 3, 8, 8)
    page = show(samples, data=TensorDataset(images, torch.arange(240) % 4))
    assert cards(page) == as_cards(samples.mistakes(None))
    matrix = [list(map(int, row[1:])) for row in rows(page, ".matrix tbody")]
    assert matrix == samples.scores().matrix.tolist()
    for true, predicted in [(0, 1), (1, 0), (3, 2)]:
        cell = page.locator(".matrix tbody tr").nth(true).locator("td").nth(predicted)
        choose(page, cell)
        expected = samples.mistakes(None, true=true, predicted=predicted)
        assert cards(page) == as_cards(expected)
        assert [x[0, 0, 0] for x in pictures(page, "#cards")] == [x.index for x in expected]

    page.click("nav a[href='#classes']")
    page.wait_for_url("**#cell=3,2")
    page.reload()
    assert cards(page) == as_cards(expected)
    assert texts(page, ".matrix [aria-current]") == [str(len(expected))]


def test_only_cells_with_listed_samples_are_links_and_unseen_samples_are_named(show):
    metric = PerClassSamples(3, num_samples=5)
    page = show(metric([1, 2, 2], [0, 1, 1], index=[0, 1, 2]).select(2))
    assert rows(page, ".matrix tbody")[0] == ["0", "0", "1", "0"]
    assert texts(page, ".matrix a") == ["2"]
    assert "Missing: 2 of 5 samples" in page.inner_text("#samples")


def test_since_marks_what_is_newly_wrong(show):
    new, old = samples_of(), samples_of(seed=1)
    page, newly = show(new, since=old), new.mistakes(None, since=old)
    assert cards(page) == as_cards(new.mistakes(None), newly)
    fixed = old.mistakes(None, since=new)
    assert f"{len(newly)} new, {len(fixed)} put right" in page.inner_text("#summary")
    choose(page, page.locator("#only-new"))
    assert cards(page) == as_cards(newly, newly)


def test_the_summary_names_the_scores_the_weakest_and_the_commonest_mistake(show):
    scores = Scores.from_matrix([[90, 8, 2], [30, 20, 0], [0, 1, 49]], class_names=NAMES[:3])
    summary = words(show(scores, title="Run 412").inner_text("#summary"))
    low, high = scores.interval("accuracy")
    assert summary.startswith("Run 412 Measured on 200 samples.")
    assert f"Accuracy 0.795 95% interval {low:.3f} to {high:.3f}" in summary
    assert "“dog” (0.506, on 50 cases) and “cat” (0.818, on 100 cases)." in summary
    assert "“dog” taken for “cat”: 30 cases" in summary


def test_the_summary_names_a_slice_only_if_it_is_surely_worse(show):
    target, site = np.arange(300) % 2, np.repeat(list("abc"), 100)
    for wrong, expected in ((30, True), (1, False)):
        preds = np.where(np.arange(300) < 300 - wrong, target, 1 - target)
        summary = show(evaluate(preds=preds, target=target, slice_by=site)).inner_text("#summary")
        assert ("Accuracy falls to 0.700 in the slice “c”, from 0.900" in summary) == expected
        assert ("slice" in summary) == expected


def test_a_class_that_never_occurs_is_not_given_a_score_in_the_summary(show):
    scores = Scores.from_matrix([[9, 0, 0, 0], [0, 9, 0, 0], [0, 0, 6, 3], [0] * 4]).exclude(0)
    assert "“3” (it never occurs, but was predicted for 3 cases)" in show(scores).inner_text("main")


@pytest.mark.parametrize("threshold", [0.85, 0.9])
def test_a_binary_page_has_precision_and_starts_at_the_threshold_in_use(show, threshold):
    preds, target = torch.arange(50) / 50 + 0.004, torch.arange(50) % 4 == 1
    given = {"preds": preds, "target": target, "task": "binary"}
    page = show(evaluate(**given, threshold=threshold), evaluate(**given, curves=True))
    summary, precision = (
        words(page.inner_text("#summary")),
        target[preds > threshold].float().mean(),
    )
    assert f"A score above {threshold} counts as positive" in summary
    assert f"Precision for “1” {precision:.3f}" in summary
    assert page.inner_text("[data-word='3']") == f"{precision:.3f}"


def test_verdicts_are_marked_and_headed_by_what_they_judged(show):
    target = [0] * 2000 + [1] * 30 + [2] * 30
    metric = PerClassSamples(3, num_samples=2060)
    good, bad = metric(target, target), metric([1] * 60 + target[60:], target)
    page = show(bad.compare(good).gate(tolerance=0.1))
    assert texts(page, "#gate-1 tbody th")[0] == "1 (f1)"
    assert texts(page, "#gate-1 thead th")[0].startswith("F1 or Recall of")
    assert page.locator(".verdict").count() == 1
    worse, better = (
        texts(show(x.compare(y)), ".verdict")[0] for x, y in ((bad, good), (good, bad))
    )
    assert worse.startswith("↓ The new model is worse by macro F1")
    assert better.startswith("↑ The new model is better")


def test_slices_of_curves_have_the_digits_of_curves(show):
    preds, target = outputs()
    slices = evaluate(preds=preds, target=target, curves=True, slice_by=["a"] * 200 + ["b"] * 200)
    assert f"{slices['a']['macro/auroc']:.4f}" in show(slices).inner_text("#slices-1")


def test_a_hard_multilabel_row_names_its_wrong_labels_and_a_group_does_not(show):
    given = {"preds": [[1, 0, 1, 1]], "target": [[1, 1, 0, 0]], "task": "multilabel"}
    page = show(evaluate(**given, class_names=NAMES).exclude("fox"))
    assert texts(page, "#hardest li div") == ["Missed: dog", "Wrongly added: owl"]
    assert texts(show(evaluate(**given, group=["Jo"])), "#hardest li div") == []


def test_many_classes_are_sorted_filtered_and_opened(show):
    names = [f"class {index}" for index in range(40)]
    samples = samples_of(names, 2000, skill=2.5).exclude(39)
    page, scores = show(samples), samples.scores()
    expected = {
        row["class"]: [
            f"{row[x]:.3f} [{row[x + '_low']:.3f}, {row[x + '_high']:.3f}]"
            for x in ("precision", "recall", "specificity", "f1")
        ]
        for row in scores.to_rows(intervals=True)
    }
    body = "#classes tbody:not(.total)"
    assert {row[0]: row[1:5] for row in rows(page, body)} == expected

    values = dict(zip(scores.class_names, scores.precision.tolist(), strict=True))
    for is_falling in (False, True):
        page.get_by_role("button", name="Precision").click()
        shown = [values[row[0]] for row in rows(page, body)]
        assert shown == sorted(values.values(), reverse=is_falling)
    assert "weakest first" not in page.inner_text("#classes")
    page.get_by_role("button", name="Class ↕").click()
    page.get_by_role("searchbox").fill("SS 3")
    assert [row[0] for row in rows(page, body)] == ["class 3", *names[30:39]]

    page.get_by_role("button", name="class 31").click()
    taken, given = (samples.most_confused(None, **{x: 31}) for x in ("true", "predicted"))
    assert texts(page, ".details p:first-child a") == [f"“{x}” ({n})" for _, x, n in taken]
    assert texts(page, ".details p:last-child a") == [f"“{x}” ({n})" for x, _, n in given]
    choose(page, page.locator(".details a").first)
    assert cards(page) == as_cards(samples.mistakes(None, true=31, predicted=taken[0][1]))
    listed = [(a, b, int(n)) for a, b, n in rows(page, ".pairs tbody")]
    assert listed == samples.most_confused(100)


def test_a_long_table_has_all_its_rows_for_a_reader_who_scrolls_filters_or_prints(show):
    scores, body = (
        PerClassMetrics(100)(torch.arange(100), torch.arange(100)),
        "[data-class]:visible",
    )
    page = show(scores)
    page.emulate_media(media="print")
    assert page.locator(body).count() == 100
    page.emulate_media(media="screen")
    page.locator("#classes .frame").evaluate("frame => frame.scrollBy(0, 500)")
    page.locator(body).nth(99).wait_for()
    page = show(scores)
    page.get_by_role("searchbox").fill("99")
    assert texts(page, f"{body} th") == ["99"]


def test_confusions_need_no_matrix(show):
    samples = PerClassSamples(20_000, num_samples=4)([7, 7, 2, 5], [9, 9, 2, 6])
    page = show(samples.select([2, 9]))
    assert rows(page, ".pairs tbody") == [["9", "7", "2"]]


@pytest.mark.parametrize("kind", ["probabilities", "logits", "range", "whole arrays", "classes"])
def test_each_threshold_of_the_slider_gives_its_counts_on_the_raw_scores(show, kind):
    probabilities, target = outputs(4 if kind == "classes" else 2, 3000)
    given = raw = probabilities[:, 1]
    if kind == "classes":
        curves = PerClassCurves(4)(probabilities, target)
    elif kind == "whole arrays":
        curves = evaluate(preds=given, target=target, task="binary", curves=True)
    elif kind == "range":
        curves = PerClassCurves(task="binary", score_range=(-9, 9))(raw := given.logit(), target)
    else:
        given = given.logit() if kind == "logits" else given
        raw = given.double().sigmoid() if kind == "logits" else raw
        curves = PerClassCurves(task="binary", from_logits=kind == "logits")(given, target)
    page = show(curves)
    page.get_by_label("Class").select_option("1")
    points = page.locator("#slider").evaluate(
        """slider => Array.from({length: +slider.max + 1}, (_, at) => {
            slider.value = at;
            slider.dispatchEvent(new Event("input"));
            return [...document.querySelectorAll("[data-word]")].map(x => x.textContent);
        })"""
    )
    assert 100 < len(points) <= 400
    for threshold, *shown in points:
        said, true = raw.double() > float(threshold), target == 1
        tp, fn, fp, tn = (int((a & b).sum()) for a in (true, ~true) for b in (said, ~said))
        shares = [f"{a / (a + b):.3f}" if a + b else "-" for a, b in [(tp, fn), (tn, fp), (tp, fp)]]
        assert shown == [*shares, *(f"{count:,}" for count in (tp, fn, fp, tn))], threshold


@pytest.mark.parametrize("scripts", [True, False])
def test_the_tables_are_those_of_the_reports_also_in_print_and_without_scripts(show, scripts):
    samples, curves, *others = everything()
    floor = samples.scores().gate("recall", at_least=0.95)
    page = show(floor, *reversed(others), curves, samples, window={"java_script_enabled": scripts})
    page.emulate_media(media="print" if scripts else "screen")
    reports = {
        "#classes": samples.scores().report(intervals=True, sort_by="f1"),
        "#threshold": curves.report(intervals=True),
        "#slices-1": others[0].report(),
        "#comparison-2": others[1].report(),
        "#gate-3": floor.report(),
        "#gate-4": others[2].report(),
        "#leaderboard-5": others[3].report(),
    } | ({} if scripts else {"#samples": samples.report()})
    for section, report in reports.items():
        blocks = report.split("\n\n")
        header = next(at for at, block in enumerate(blocks) if "  " in block)
        blocks[header] = blocks[header].partition("\n")[2].partition("\n...")[0]
        shown = words(page.inner_text(section)).replace("macro F1", "macro/f1")
        assert [x for x in map(words, "\n".join(blocks).splitlines()) if x not in shown] == []
    assert "The gate fails" in page.inner_text("#summary")


def test_an_interval_is_drawn_where_it_lies(show):
    scores = Scores.from_matrix([[6, 14], [0, 20]])
    cell = show(scores).locator("#classes tbody tr").first.locator("i").nth(1)
    ends = cell.evaluate(
        """track => ["::before", "::after"].flatMap(part => {
            const {left, right} = getComputedStyle(track, part), width = track.clientWidth;
            return [parseFloat(left) / width, 1 - parseFloat(right) / width];
        })"""
    )
    assert ends == pytest.approx([0, 0.3, *map(float, scores.interval("recall/0"))], abs=0.01)


def test_the_keyboard_reaches_and_works_everything(show):
    page = show(*everything(), since=samples_of(seed=1))
    page.evaluate("addEventListener('focusin', event => event.target.dataset.reached = 1)")
    controls = ":is(a, button, input, select, .frame):visible"
    for _ in range(page.locator(controls).count()):
        page.keyboard.press("Tab")
    assert texts(page, f"{controls}:not([data-reached])") == []

    page.locator(".matrix a").first.press("Enter")
    page.locator("#chosen", has_text="“cat” taken for “dog”").wait_for()
    page.get_by_role("button", name="fox").press("Space")
    assert page.is_visible(".details")
    before = float(page.inner_text("[data-word='0']"))
    page.locator("#slider").press("ArrowRight")
    assert float(page.inner_text("[data-word='0']")) > before


def test_names_and_texts_stay_text(show):
    names = [
        "</script><script>alert(1)</script>",
        '"><img src=x onerror=alert(1)>',
        "<!--",
        "{{1}}",
    ]
    page = show(*everything(names), data=[names[0] + "\ud800"] * 400, title="</title>" + names[1])
    page.locator("[data-class] button").first.click()
    assert page.title() == page.inner_text("h1") == "</title>" + names[1]
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    for selector in ("#classes tbody:not(.total) th", ".matrix thead th", "option"):
        assert sorted(texts(page, selector)) == sorted(names)
    for selector in ("#slices-1 tbody:not(.total) th", "#leaderboard-4 tbody th"):
        assert sorted(texts(page, selector)) == sorted(names[:2])
    assert texts(page, "blockquote")[0].startswith(names[0])


def test_the_policy_forbids_requests_and_other_scripts(browser, show):
    with browser.new_page() as page:
        page.goto(show(samples_of()).url)
        refused = page.evaluate(
            """() => new Promise(done => {
                const found = [];
                addEventListener("securitypolicyviolation", event => {
                    if (found.push(event.effectiveDirective) === 2) done(found);
                });
                new Image().src = "beside.png";
                const script = document.createElement("script");
                document.body.append(Object.assign(script, {text: "0"}));
                setTimeout(() => done(found), 5000);
            })"""
        )
    assert sorted(refused) == ["img-src", "script-src-elem"]


def test_a_narrow_dark_screen(show):
    window = {"viewport": {"width": 340, "height": 600}, "color_scheme": "dark"}
    page = show(*everything(["a" * 70, *NAMES]), data=["b" * 300] * 400, window=window)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", colour))) < 50
    choose(page, page.locator("#summary a[href^='#cell']"))
    assert 0 < page.locator("#chosen").bounding_box()["y"] < 600


@pytest.mark.parametrize("grouped", [False, True])
def test_the_hardest_masks_are_coloured_and_named_in_any_order(show, grouped):
    target = torch.zeros(5, 8, 8, dtype=torch.long)
    target[:, :4], target[:, 0, 0] = 1, 2
    preds = target.clone()
    preds[3, 1:], preds[1, 3:] = 0, 0
    data = TensorDataset(torch.rand(5, 1, 8, 8), preds, target)
    keys = list("abcde") if grouped else range(5)
    scores = evaluate(
        preds=preds, target=target, class_names=NAMES[:3], group=keys if grouped else None
    ).exclude(0)
    page = show(scores, data=dict(zip(keys, data, strict=True)) if grouped else data)
    noun = "Group" if grouped else "Image"
    expected = [f"{noun} {key} F1 {value:.3f}" for key, value in scores.hardest(2)]
    assert texts(page, "#hardest li > p") == expected
    assert texts(page, "#hardest li:first-child figcaption") == ["Predicted mask", "True mask"]
    _, *masks = pictures(page, "#hardest li:first-child")
    swatches = page.locator("#hardest .swatch").evaluate_all("x => x.map(y => y.style.background)")
    colours = np.array([list(map(int, re.findall(r"\d+", x))) for x in swatches[:3]])
    assert len(set(swatches)) == page.locator("#hardest li:first-child .swatch").count() == 3
    assert "That is their Dice score" in page.inner_text("#hardest")
    assert "F1 is the Dice score" in page.inner_text("#classes")
    assert np.array_equal(masks, colours[torch.stack([preds[3], target[3]])])


def test_entities_open_from_their_cell(show):
    tokens = [["Ada", "left", "New", "York"], ["Bo", "stayed"]]
    tags = {
        "target": [["B-PER", "O", "B-LOC", "I-LOC"], ["B-PER", "O"]],
        "preds": [["B-PER", "O", "B-ORG", "I-ORG"], ["O", "O"]],
    }
    wrong = entity_mistakes(**tags, tokens=tokens)
    assert texts(show(wrong), "#cards h3") == ["New York", "Bo"]
    page = show(wrong, evaluate(**tags, task="entities"), data=tokens)
    choose(page, page.locator(".matrix a").first)
    assert texts(page, "#cards li") == [
        "New York Ada left New York Sentence 0 True LOC Predicted ORG"
    ]
    assert texts(page, "#cards mark") == ["New York"]
    assert texts(page, "#hardest blockquote") == ["Bo stayed", "Ada left New York"]


def test_empty_and_odd_results_give_a_sensible_page(show):
    empty = PerClassSamples(3, num_samples=2).compute()
    page = show(empty, PerClassCurves(3).compute(), data=["a", "b"])
    assert "No samples were counted" in page.inner_text("#summary")
    assert page.is_visible("#no-curve")
    assert page.locator(".tiles div").count() == 0

    pixels = PerClassMetrics(2)(*torch.randint(2, (2, 3, 4, 4)))
    assert "No intervals" in show(pixels).inner_text("#classes")
    absent = PerClassMetrics(3)([0, 1], [0, 1])
    assert "Never seen: 2" in show(absent).inner_text("#classes")
    for result in (
        absent,
        absent.select(0),
        PerClassMetrics(1, task="multilabel")([[1]], [[1]]),
        [],
    ):
        assert not re.search(r"nan|None|weakest by|commonest", show(result).inner_text("body"))


def test_imagenet(show, data):
    arrays = np.load(data / "predictions" / "imagenet.npz")
    samples = PerClassSamples(1000, num_samples=50_000)(arrays["preds"], arrays["target"])
    page = show(samples, data=list(map(str, range(50_000))))
    assert "2,500 of the 13,634 mistakes" in page.inner_text("#samples")
    choose(page, page.locator(".pairs a").first)
    [(true, predicted, _)] = samples.most_confused(1)
    expected = samples.mistakes(None, true=true, predicted=predicted)
    assert cards(page) == as_cards(expected)
    assert texts(page, "blockquote")[:24] == [str(x.index) for x in expected[:24]]

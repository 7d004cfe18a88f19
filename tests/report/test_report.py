import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from simulation import coverage, simulated_images
from support import python, tiny_model, with_random_statistics

from lookonce import YOLO, LookonceError
from lookonce.checkpoints.storage import save_weights
from lookonce.cli.main import main
from lookonce.evaluation.analysis.analyser import rival_of
from lookonce.evaluation.analysis.diagnosis import KINDS, Diagnosis
from lookonce.evaluation.analysis.figures import ClassFigures, Figures
from lookonce.evaluation.bootstrap import Interval, average_precisions, draw_images, interval
from lookonce.evaluation.matching import ImageMatches, pair_up
from lookonce.evaluation.metrics.classification import ClassMetrics
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.evaluation.scorer import score
from lookonce.geometry.instances import Instances
from lookonce.report.advice import advise
from lookonce.tasks import TASKS
from lookonce.tasks.detect import box_iou

HOSTILE = ["<script>window.pwned=1</script>", "=1+1", '"><img src=x onerror=alert(1)>', "a,b: {c}"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture
def visit(browser):
    """Opens a page at a phone's width. Any error, dialog or request fails the test."""
    troubles, page = [], browser.new_page(viewport={"width": 390, "height": 800})
    page.on("console", lambda message: message.type in ("error", "warning") and troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))

    def opened(path):
        page.goto(Path(path).absolute().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        return page

    yield opened
    page.close()
    assert troubles == []


def figures_of(metrics):
    return json.loads((metrics.save_dir / "report.json").read_text())


def diagnosis_of(*images):
    """Each is rows of x1, y1, x2, y2, class for the labels, and the same with a score for the predictions."""
    matches = []
    for labels, predictions in images:
        true, rows = np.reshape(labels, (-1, 5)).astype(float), np.reshape(predictions, (-1, 6))
        truth, found = (
            Instances(true[:, :4], true[:, 4].astype(int)),
            Instances(rows[:, :4], rows[:, 4].astype(int), rows[:, 5]),
        )
        matches.append(ImageMatches(truth, found, (pair_up(found, truth, box_iou(found, truth), 100),), 0, {}))
    return Diagnosis(score([image.pairs[0] for image in matches], 2).matching, matches, box_iou)


def test_each_kind_of_error_and_its_gain():
    labels = [[100 * place, 0, 100 * place + 50, 50, 0] for place in range(4)]
    predictions = [
        [0, 200, 50, 250, 0, 0.95],
        [0, 0, 50, 50, 0, 0.9],
        [100, 0, 150, 50, 1, 0.8],
        [200, 0, 250, 20, 0, 0.7],
        [0, 0, 50, 45, 0, 0.6],
        [300, 0, 350, 20, 1, 0.5],
    ]
    diagnosis = diagnosis_of((labels, predictions), ([], []))
    found = {kind: [part.tolist() for part in diagnosis.cases(kind)] for kind in KINDS}
    assert found == {
        "background": [[0], [-1]],
        "wrong class": [[2], [1]],
        "poor box": [[3], [2]],
        "duplicate": [[4], [0]],
        "both": [[5], [3]],
        "missed": [[-1], [3]],
    }
    mended = {kind: 101 * np.nanmean(diagnosis.curves(2, kind)) for kind in (None, *KINDS)}
    expected = {
        None: 13,
        "background": 26,
        "wrong class": 34,
        "poor box": 34,
        "duplicate": 13,
        "both": 13,
        "missed": 17,
    }
    assert mended == pytest.approx(expected)
    assert diagnosis.confusions(0.55).tolist() == [[-1, 0, 3], [0, -1, 2], [0, 0, 1], [0, 1, 1]]
    assert [case[:2] for case in diagnosis.suspects(0.5)] == [(2, 1), (0, -1)]


def test_a_draw_scores_as_its_images_would():
    images = simulated_images(np.random.default_rng(0), 30, crowds=True)
    draws = draw_images(30)[:, :4]
    resampled = average_precisions(score(images, 3).matching, 3, draws).scores
    for counts, value in zip(draws.T.astype(int), resampled, strict=True):
        drawn = [image for image, count in zip(images, counts, strict=True) if count]
        assert value == pytest.approx(score(drawn, 3).twelve_numbers()[0], abs=1e-6)


def test_interval_covers_the_true_score():
    assert coverage(images=60, trials=100)[0] >= 0.93


def test_a_classifiers_interval_is_the_binomial_one():
    def one(number):
        return Instances(np.zeros((1, 4)), np.array([number]), np.ones(1))

    matches = [SimpleNamespace(truth=one(0), found=one(rank), rank=rank) for rank in [0] * 320 + [1] * 80]
    scores = ClassMetrics(TASKS["classify"], matches, {0: "a", 1: "b"}, {}).resampled(draw_images(400))["top-1"].scores
    assert interval(scores, 400) == pytest.approx((0.8, 0.8 - 0.039, 0.8 + 0.039), abs=0.006)


def test_report_of_a_real_model(shared, visit):
    model = YOLO(shared / "weights/bccd-n.pt")
    metrics = model.val(data=shared / "bccd/data.yaml")
    figures, page = figures_of(metrics), visit("runs/detect/val/report.html")
    whole = figures["scores"]["box mAP"]
    assert whole["low"] < whole["value"] < whole["high"]
    assert whole["value"] == pytest.approx(metrics.box.map, abs=1e-5)
    assert [entry["precision"] for entry in figures["classes"]] == pytest.approx(metrics.box.p, abs=1e-5)
    assert page.locator(".advice li").count() == 3
    assert str(shared) not in page.content()

    page.select_option("#class", label="RBC")
    page.locator("#conf").fill("60")
    boxes = [result.boxes for result in model(shared / "bccd/images/val", conf={"RBC": 0.6, "default": 1})]
    hits, alarms = (figures["classes"][1][name][60] for name in ("hits", "false_alarms"))
    assert sum(map(len, boxes)) == hits + alarms
    assert page.inner_text("#precision") == f"{hits / (hits + alarms):.1%}"
    assert page.inner_text("#alarms") == f"{alarms / 87:.2f}"
    assert page.locator("#curves .chosen title").text_content() == "RBC"
    for _ in range(2):
        page.get_by_role("button", name="objects").click()
    assert page.inner_text("#class-table tbody td") == "RBC"
    option = page.inner_text("code.block").replace("'", "")
    assert main(["predict", f"model={model.ckpt_path}", f"source={shared}/bccd/images/val/*00.jpg", option]) == 0


def test_spoilt_labels_are_named_with_file_and_line(shared):
    data = shutil.copytree(shared / "bccd", "bccd", copy_function=shutil.copyfile)
    changed, emptied = sorted(Path("bccd/labels/val").iterdir())[:2]
    rows = changed.read_text().splitlines()
    line = next(number for number, row in enumerate(rows) if row.startswith("2 "))
    changed.write_text("\n".join(["", *rows[:line], f"0{rows[line][1:]}", *rows[line + 1 :]]))
    emptied.write_text("\n".join(row for row in emptied.read_text().splitlines() if not row.startswith("2 ")))
    suspects = figures_of(YOLO(shared / "weights/bccd-n.pt").val(data=data))["suspects"]
    found = [(entry["place"], entry["label"], entry["found"]) for entry in suspects]
    assert (f"labels/val/{changed.name}:{line + 2}", "Platelets", "WBC") in found[:3]
    assert (f"labels/val/{emptied.name}", None, "WBC") in found


@pytest.mark.parametrize("task", TASKS)
def test_both_pages_for_every_task(task, task_data, visit):
    model, seen = tiny_model(task), []

    def look(trainer):
        seen.append(len(json.loads((trainer.save_dir / "report.json").read_text())["history"]))
        assert visit(trainer.save_dir / "report.html").locator("polyline").count() > 2

    model.add_callback("on_fit_epoch_end", look)
    metrics = model.train(data=task_data[task], epochs=2, imgsz=64, verbose=False)
    page = visit(metrics.save_dir / "report.html")
    assert seen == [1, 2]
    assert np.mean([part["value"] for part in figures_of(metrics)["scores"].values()]) == pytest.approx(
        metrics.fitness, abs=1e-5
    )
    page.locator("#conf").fill("99")
    assert page.inner_text("#conf-value") == "0.99"

    save_weights(replace(with_random_statistics(model.weights), image_size=96), Path("lively.safetensors"))
    model, photo = YOLO("lively.safetensors"), next(task_data[task].glob("**/val/**/*.jpg"))
    page = visit(model.explain(photo, data=task_data[task]))
    assert page.locator("#losses li").count() == {"detect": 3, "pose": 5, "classify": 1}.get(task, 4)
    result = model(photo, precision="fp32")[0]
    if task == "classify":
        assert f"{result.names[result.probs.top1]} {result.probs.top1conf:.3f}" in page.inner_text("main")
    else:
        page.select_option("#box", "1")
        shown = [float(value) for value in page.inner_text(".box:visible .corners").split(",")]
        assert shown == pytest.approx((result.obb or result.boxes).xyxy[1].tolist(), abs=0.06)


def test_explain_shows_the_losses_of_training(shared):
    name, reference = json.loads((shared.parent / "reference/loss-yolov8n.json").read_text()).popitem()
    image = shared / name
    pixels, labels = cv2.resize(cv2.imread(str(image)), (320, 320)), str(image).replace("images", "labels")[:-3] + "txt"
    page = YOLO(shared / "weights/yolov8n.pt").explain(pixels, labels=labels, imgsz=320).read_text()
    for name in ("box", "cls", "dfl"):
        assert float(page.split(f"<b>{name}_loss ")[1][:6]) == pytest.approx(reference[name], abs=2e-3)


def test_hostile_names_stay_text(tiny_weights, shapes, visit):
    data = shutil.copytree(shapes.parent, Path("<i>set"))
    (data / "data.yaml").write_text(json.dumps({"train": "images/train", "val": "images/val", "names": HOSTILE}))
    for file in data.glob("*/val/*"):
        file.rename(file.with_stem(f"=1+1<script>{file.stem}"))
    weights = replace(YOLO(tiny_weights).weights, names=tuple(HOSTILE))
    weights = replace(
        weights,
        tensors=weights.tensors
        | {f"{weights.graph.head.class_outputs[1].name}.bias": np.array([0, 5, 0, 0], np.float32)},
    )
    save_weights(weights, Path("<b>.safetensors"))
    model = YOLO("<b>.safetensors")
    folder = model.val(data=data, against="<b>.safetensors").save_dir
    for path in (folder / "report.html", model.explain(next(data.glob("images/val/*")), data=data)):
        page = visit(path)
        assert page.evaluate("window.pwned") is None
        assert "=1+1<script>" in page.inner_text("main") and HOSTILE[0] in page.inner_text("main")
    for name in ("classes.csv", "suspects.csv"):
        cells = [cell for row in csv.reader((folder / name).open()) for cell in row]
        assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)
    assert not len(model(np.zeros((64, 64, 3), np.uint8), conf=json.dumps(dict.fromkeys(HOSTILE, 1)))[0])


def test_two_models_are_compared_on_the_same_images(shared, capsys, visit):
    good, data = shared / "weights/bccd-n.pt", shared / "bccd/data.yaml"
    save_weights(replace(YOLO(good).weights, image_size=128), Path("blurred.safetensors"))
    assert main(["val", f"model=blurred.safetensors,{good}", f"data={data}"]) == 0
    assert capsys.readouterr().out.rstrip().endswith(good.name)
    assert f"{good.name} is better" in visit("runs/detect/val/report.html").inner_text("main")
    gain = YOLO(good).val(data=data, against=good, plots=False).gain["box mAP"]
    assert gain.value == 0 and -0.02 < gain.low == -gain.high < 0
    with pytest.raises(LookonceError, match="cannot be compared"):
        YOLO(good).val(data=data, against=shared / "weights/yolov8n-seg.pt")


def bccd_part(shared, count, labeller=None):
    """The first validation images of bccd, with their own labels or a model's."""
    for kind in ("images", "labels"):
        Path(f"part/{kind}").mkdir(parents=True)
    for image in sorted((shared / "bccd/images/val").iterdir())[:count]:
        shutil.copyfile(image, f"part/images/{image.name}")
        label = shutil.copyfile(shared / f"bccd/labels/val/{image.stem}.txt", f"part/labels/{image.stem}.txt")
        if labeller:
            boxes = labeller(image, conf=0.6, verbose=False)[0].boxes
            np.savetxt(label, np.column_stack([boxes.cls, boxes.xywhn]), "%g")
    Path("part/classes.txt").write_text("Platelets\nRBC\nWBC")
    return "part"


def test_two_images_give_no_winner_interval_or_threshold(shared, capsys, visit):
    good = YOLO(shared / "weights/bccd-n.pt")
    save_weights(replace(good.weights, image_size=96), Path("blurred.safetensors"))
    metrics = good.val(data=bccd_part(shared, 2), against="blurred.safetensors")
    assert metrics.gain["box mAP"].value > 0.2 and metrics.gain["box mAP"][1:] == (-1, 1)
    assert capsys.readouterr().out.rstrip().endswith("cannot be told")
    text = visit(metrics.save_dir / "report.html").inner_text("main")
    assert not any(claim in text for claim in ("is better", "95%:", "best conf", "best threshold", "2 all images"))
    [advice] = figures_of(metrics)["advice"]
    assert "2 labelled images" in advice["finding"]


@pytest.mark.parametrize(("wins", "is_told"), [(0, False), (4, False), (5, False), (8, True)])
def test_a_classifiers_verdict_agrees_with_the_sign_test(wins, is_told):
    def scored(mistakes):
        answers = [Instances(np.zeros((1, 4)), np.array([number]), np.ones(1)) for number in (0, 1)]
        ranks = [1] * mistakes + [0] * (200 - mistakes)
        matches = [SimpleNamespace(truth=answers[0], found=answers[rank], rank=rank) for rank in ranks]
        return ScoredSplit(matches, matches, ClassMetrics(TASKS["classify"], matches, {0: "a", 1: "b"}, {}))

    gain = rival_of(scored(0), scored(wins), "other", 64).gain["top-1"]
    assert (gain.low > 0) == is_told and gain.low < gain.value < gain.high


def test_a_perfect_score_comes_with_no_errors_and_no_suspects(shared):
    model = YOLO(shared / "weights/bccd-n.pt")
    figures = figures_of(model.val(data=bccd_part(shared, 10, model)))
    assert figures["scores"]["box mAP"]["value"] > 0.99 and figures["scores"]["box mAP"]["low"] <= 0.7
    assert len(figures["suspects"]) <= sum(entry["count"] for entry in figures["errors"]) <= 1


def test_nothing_found_gives_no_best_threshold_and_no_blame_on_the_model(tiny, shapes, capsys, visit):
    data = shutil.copytree(shapes.parent, "set")
    Path("set/data.yaml").write_text(json.dumps({"val": "images/train", "names": list(tiny.names.values())}))
    metrics = tiny.val(data=data, conf=0.999)
    assert "F1 is best" not in capsys.readouterr().out
    text = visit(metrics.save_dir / "report.html").inner_text("main")
    assert not any(claim in text for claim in ("best conf", "conf=0.00", "at any score", "Train longer", "Add train"))
    [advice] = figures_of(tiny.val(data=data))["advice"]
    assert "finds almost nothing" in advice["finding"]


def test_the_best_threshold_is_not_below_the_one_that_was_scored(shared, capsys):
    figures = figures_of(YOLO(shared / "weights/bccd-n.pt").val(data=bccd_part(shared, 2), conf=0.7))
    assert figures["conf"] >= 0.7 and f"conf={figures['conf']:.3f}" in capsys.readouterr().out


@pytest.mark.parametrize(("reach", "is_advised"), [(0.1, False), (0.01, True)])
@pytest.mark.parametrize("last", [0.45, 0.55])
def test_advice_on_epochs_needs_a_change_beyond_the_noise(last, reach, is_advised):
    scores = {"top-1": Interval(0.5, 0.5 - reach, 0.5 + reach)}
    history = [{"epoch": at + 1, "metrics/accuracy_top1": value} for at, value in enumerate([0.4, 0.5, 0.5, last])]
    only = ClassFigures("a", 99, 99, False, 0.5, 0.5, scores, 0, [], [], [])
    figures = Figures("model", "data", "classify", history, 2, scores=scores, classes=[only])
    figures.images = figures.labelled_images = 99
    assert any(advice.section == "training" for advice in advise(figures)) == is_advised


def test_a_classifiers_errors_are_all_counted_and_its_suspects_are_firm(shared):
    model = YOLO(shared / "weights/trashnet-n-cls.pt")
    metrics = model.val(data=shared / "trashnet-cls", classes=[0, 1], precision="fp32")
    figures = figures_of(metrics)
    wrong = sum(count for labelled, found, count in figures["confusions"] if labelled != found)
    assert wrong == figures["errors"][0]["count"] == round((1 - metrics.top1) * metrics.images) > 0
    assert sum(entry["false_alarms"][0] for entry in figures["classes"]) + figures["other_false_alarms"][0] == wrong
    assert figures["suspects"]
    for entry in figures["suspects"]:
        probs = model(shared / "trashnet-cls" / entry["image"], precision="fp32")[0].probs
        assert probs.top1conf - probs.data[list(model.names.values()).index(entry["label"])] > 0.5


def test_a_coco_report_names_no_folder_above_the_data(shared):
    data = shared / "coco79/annotations/person_keypoints_val2017.json"
    metrics = YOLO(shared / "weights/yolov8n-pose.pt").val(data=data, imgsz=256)
    assert not any(str(shared) in file.read_text() for file in metrics.save_dir.iterdir())
    assert metrics.box.map50 < metrics.pose.map50 and figures_of(metrics)["errors"][-1]["gain"] > 0


def test_plots_can_be_off_and_a_report_cannot_cost_the_scores(tiny, shapes, capsys):
    assert tiny.val(data=shapes, plots=False).save_dir is None and not Path("runs").exists()
    assert not list(tiny.train(data=shapes, epochs=1, plots=False, project="off").save_dir.glob("report.*"))
    Path("runs").write_text("in the way")
    assert tiny.val(data=shapes).images == 7
    assert "The report was not written. Cannot write runs" in capsys.readouterr().err


def test_both_pages_need_no_torch(tiny_weights, shapes):
    code = """
import sys; sys.modules["torch"] = None
from lookonce import YOLO
model = YOLO(sys.argv[1])
model.val(data=sys.argv[2])
print(model.explain(sys.argv[3], data=sys.argv[2]).read_text())
"""
    done = python(code, tiny_weights, shapes, shapes.parent / "images/val/000.jpg")
    assert "need PyTorch" in done.stdout, done.stderr
    assert Path("runs/detect/val/report.html").exists()


def test_a_threshold_for_each_class(tiny, shapes):
    photo = shapes.parent / "images/val/000.jpg"
    everything = tiny(photo, conf=0.1, max_det=9999)[0].boxes.data.numpy()
    middle = float(np.median(everything[:, 4]))
    for given, limits in [
        ({"Circle": middle, 3: 1, "default": 0.1}, [middle, 0.1, 0.1, 1]),
        ("{star: 1}", [0.25] * 3 + [1]),
    ]:
        expected = everything[everything[:, 4] > np.array(limits)[everything[:, 5].astype(int)]]
        np.testing.assert_allclose(tiny(photo, conf=given, max_det=9999)[0].boxes.data, expected, atol=1e-3)
    for wrong, words in [
        ({"circel": 0.5}, "Did you mean 'circle'"),
        ({"star": 2}, "out of range"),
        ("{star", "not valid"),
    ]:
        with pytest.raises(LookonceError, match=words):
            tiny(photo, conf=wrong)

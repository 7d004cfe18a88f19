import json
import shutil
from pathlib import Path

import pytest
from reports import figures_of

from lookonce.evaluation.analysis.figures import ClassFigures, Figures
from lookonce.evaluation.bootstrap import Interval
from lookonce.report.advice import advise, explanations


def test_nothing_found_gives_no_best_threshold_and_no_blame_on_the_model(tiny, shapes, capsys, visit):
    data = shutil.copytree(shapes.parent, "set")
    Path("set/data.yaml").write_text(json.dumps({"val": "images/train", "names": list(tiny.names.values())}))
    metrics = tiny.val(data=data, conf=0.999)
    assert "F1 is best" not in capsys.readouterr().out
    text = visit(metrics.save_dir / "report.html").inner_text("main")
    assert not any(claim in text for claim in ("best conf", "conf=0.00", "at any score", "Train longer", "Add train"))
    [advice] = figures_of(tiny.val(data=data))["advice"]
    assert "finds almost nothing" in advice["finding"]


@pytest.mark.parametrize(("reach", "is_advised"), [(0.1, False), (0.01, True)])
@pytest.mark.parametrize("last", [0.45, 0.55])
def test_advice_on_epochs_needs_a_change_beyond_the_noise(last, reach, is_advised):
    scores = {"top-1": Interval(0.5, 0.5 - reach, 0.5 + reach)}
    history = [{"epoch": at + 1, "metrics/accuracy_top1": value} for at, value in enumerate([0.4, 0.5, 0.5, last])]
    only = ClassFigures("a", 99, 99, False, 0.5, 0.5, scores, 0, [], [], [])
    figures = Figures("model", "data", "classify", history, 2, scores=scores, classes=[only])
    figures.images = figures.labelled_images = 99
    assert any(advice.section == "training" for advice in advise(figures)) == is_advised


@pytest.mark.parametrize(("nms", "remedy"), [(True, "lower iou"), (False, "Leave out nms=False")])
def test_the_remedy_for_duplicates_depends_on_nms(nms, remedy):
    assert remedy in explanations(Figures("model", "data", "detect", nms=nms))["duplicate"].remedy

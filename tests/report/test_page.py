"""The report's content and figures, from given scores and without a browser."""

import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from bbfdask.corpus.lists.sides import Sides
from bbfdask.corpus.lists.trials import Trials
from bbfdask.evaluation.assessment import Scored, assess
from bbfdask.evaluation.costs import STANDARD
from bbfdask.evaluation.metrics import Roc
from bbfdask.report import features, figures
from bbfdask.report.page import write_report
from bbfdask.report.views import FeatureMaps


def test_the_page_ranks_the_hardest_trials_and_draws_once_for_each_file(tmp_path, monkeypatch):
    scores = np.array([9, 1, 0, 5, 2, 6, 1.5, -1, 8])  # bob's model misses him, and accepts both of the others
    model, test = np.repeat(["ann", "bob", "cy"], 3), np.tile(["a", "b", "c"], 3)
    trials = Trials.of(Path("trials"), model, test, np.eye(3, dtype=bool).ravel())
    scored = Scored(Sides.of(trials), {"one": scores}, {"one": scores - 4})
    metrics = {"lists": {"eval": assess(scored, STANDARD)}, "options": {"costs": []}, "notes": [], "note": None}
    metrics |= {"skipped": {"files": [], "by_system": {}}, "pretrained": {}, "seeds": [0], "resolved": {}}
    metrics |= {name: {} for name in ("learnt_from", "allowed_overlap", "calibration", "inputs", "systems", "versions")}
    drawn, draw = [], Figure.draw
    monkeypatch.setattr(Figure, "draw", lambda figure, renderer: drawn.append(figure) or draw(figure, renderer))
    write_report(tmp_path, metrics, {"eval": scored}, {})

    text = " ".join(re.sub("<[^>]*>", " ", (tmp_path / "report.html").read_text()).split())
    assert "Speaker Misses False alarms bob 100.0% 100.0% ann 0.0% 0.0%" in text
    assert "Lowest-scoring targets Model Test Score bob b 2 cy c 8 ann a 9" in text
    assert "Highest-scoring nontargets Model Test Score bob c 6 bob a 5 cy a 1.5" in text
    assert {path.stem for path in tmp_path.glob("figures/eval/*.pdf")} == {"det", "scores", "bayes-error", "cmc"}
    assert len(drawn) == 2 * 4


def test_feature_maps_pool_the_models_and_the_frames_of_the_context():
    models = [np.array([[0, 2, 0.1, 1.0], [1, 0, 0.2, 5.0]]), np.array([[3, 8, 0.3, -3.0]])]
    maps = FeatureMaps.of(models, np.array([0, 500, 1000]))
    assert maps.counts.tolist() == [[0, 0, 2], [1, 0, 0], [0, 0, 0]]
    assert maps.weights.tolist() == [[0, 0, 2], [5, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
def test_labels_fit_within_the_fixed_margins(scale):
    rng, is_target = np.random.default_rng(0), np.arange(4000) % 2 == 0
    labelled = figures.Labelled(scale * rng.normal(3 * is_target), is_target)
    rocs = {"one": Roc.of(*labelled)}
    maps = FeatureMaps.of([rng.random((500, 4)) * [40, 40, scale, scale]], np.linspace(0, 24000, 40))
    for figure in (
        figures.det(rocs, STANDARD),
        figures.histograms({"one": labelled, "two": labelled}),
        figures.bayes_error(rocs, {"one": labelled}),
        figures.cmc({"one": [0.9975, 0.999, 1]}),
        features.weights(maps),
        features.thresholds(maps),
    ):
        content, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert min(content.x0, content.y0, width - content.x1, height - content.y1) >= 0, figure.axes[0].get_ylabel()

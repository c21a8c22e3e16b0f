import io

import matplotlib
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from omle_jax.experiments.estimates import IQM
from omle_jax.experiments.plot import Curve, Point, banded_curves, banded_scores, progress_plot
from omle_jax.experiments.scoring import Outcome, Trace
from omle_jax.io.drawing import rendered

OUTCOMES = [Outcome(seed, [5, 5], [0.1 * seed, 0.5], [0, 0.5], 0.5, 1, 1, 1, 0) for seed in range(4)]


def test_a_dollar_is_text_in_every_title_axis_and_legend():
    text = "_a$_$b " * 20
    for figure in (
        progress_plot(text, OUTCOMES, IQM),
        banded_curves([Curve(text, text, OUTCOMES)], IQM),
        banded_scores(text, [Point(1, text, OUTCOMES)], IQM),
    ):
        assert rendered(figure, "png").startswith(b"\x89PNG")
    assert figure.legends[0].get_texts()[0].get_text().startswith("_a$_$b")


def test_lines_that_coincide_all_show_and_the_bands_are_named():
    figure = banded_curves([Curve("", name, OUTCOMES) for name in "abcdef"], IQM)
    assert "95% bootstrap" in " ".join(figure.legends[0].get_title().get_text().split())
    figure.legends[0].remove()
    pixels = imread(io.BytesIO(rendered(figure, "png")))[..., :3]
    for line in figure.axes[0].lines:
        assert np.sum(np.abs(pixels - to_rgb(line.get_color())).max(-1) < 0.05) > 50


def test_a_pdf_is_vectors_with_embedded_truetype_fonts():
    pdf = rendered(progress_plot("α", OUTCOMES, IQM), "pdf")
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"/Subtype /Image" not in pdf


def test_a_matplotlibrc_turns_no_label_into_tex_and_leaves_no_font_out():
    with matplotlib.rc_context({"text.usetex": True, "pdf.use14corefonts": True}):
        assert b"/FontFile2" in rendered(progress_plot("a_b & 5%", OUTCOMES, IQM), "pdf")


def test_a_figure_is_laid_out_once_and_its_pdf_has_no_date(monkeypatch):
    figure, passes = progress_plot("a", OUTCOMES, IQM), []
    monkeypatch.setattr(type(figure.get_layout_engine()), "execute", lambda *_: passes.append(1))
    rendered(figure, "png")
    assert b"CreationDate" not in rendered(figure, "pdf")
    assert len(passes) == 1
    assert all(tick.is_integer() for tick in figure.axes[0].get_xticks())


def test_a_curve_of_one_point_shows_clear_of_the_edge(monkeypatch):
    monkeypatch.setattr(Outcome, "trace", lambda _: Trace(np.array([12]), np.array([2.0]), "gap", "gap"))
    for figure in (progress_plot("", OUTCOMES[:1], IQM), banded_curves([Curve("", "a", OUTCOMES)], IQM)):
        figure.legends[0].remove()
        pixels = imread(io.BytesIO(rendered(figure, "png")))[..., :3]
        assert np.sum(np.abs(pixels - to_rgb(figure.axes[0].lines[0].get_color())).max(-1) < 0.05) > 10
        assert figure.axes[0].get_ylim()[1] > 2.5


def test_a_figure_says_that_it_lacks_panels(monkeypatch):
    monkeypatch.setattr("omle_jax.experiments.plot._MOST_PANELS", 1)
    figure = banded_curves([Curve(name, "a", OUTCOMES) for name in "ab"], IQM)
    assert "Only 1 of 2 panels" in " ".join(figure.legends[0].get_title().get_text().split())

import datetime

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from sklearn import metrics

import nearkin
from nearkin.model.figures import calibration, roc_curve
from nearkin.report import plots
from nearkin.report.plots.canvas import colour, marker, rendered
from nearkin.report.plots.scales import ColourGroups, thinned
from tests.report.awkward import COLUMNS, LABELS, TARGET


@pytest.fixture
def ax():
    return Figure().add_subplot()


def points(ax):
    return np.ma.compress_rows(
        np.ma.vstack([np.ma.masked_invalid(each.get_offsets()) for each in ax.collections])
    )


@pytest.mark.parametrize("seed", range(10))
def test_roc_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    scores, positive, weights = random.integers(0, 6, 80) / 5, random.random(80) < 0.3, random.random(80)
    expected = metrics.roc_curve(positive, scores, sample_weight=weights, drop_intermediate=False)[:2]
    assert np.allclose(roc_curve(scores, positive, weights), expected)


def test_calibration_bands():
    bands = calibration(
        np.array([0, 0.1, 0.5, 0.9, 1]), np.array([False, True, True, True, False]), np.ones(5)
    )
    assert np.allclose(bands, [[0.05, 0.5, 0.95], [0.5, 1, 0.5], [2, 1, 2]])


def test_confusion_counts_abstentions_and_new_classes():
    model = nearkin.TableClassifier(2, plain=True, abstain_below=0.9)
    model.fit({"x": [0.5, 1.5, 8.5, 9.5]}, list("aabb"))
    matrix = model.evaluate({"x": [1, 5, 9, 9]}, list("aabc")).confusion_table
    assert (matrix.actual, matrix.predicted) == (list("abc"), [*"abc", "no answer"])
    assert matrix.counts.tolist() == [[1, 0, 0, 1], [0, 1, 0, 0], [0, 1, 0, 0]]


def test_confusion_plot_has_actual_classes_down(fish_model, ax):
    assert plots.plot_confusion(fish_model, ax) is ax
    shown = {text.get_position()[::-1]: int(text.get_text()) for text in ax.texts}
    scored = fish_model.validate()
    assert shown == {
        at: n for at, n in np.ndenumerate(metrics.confusion_matrix(scored.actual, scored.predicted)) if n
    }


def test_roc_legend_gives_each_area(fish_model, ax):
    scored = fish_model.validate()
    areas = [
        metrics.roc_auc_score(scored.actual == code, shares)
        for code, shares in enumerate(scored.probabilities.T)
    ]
    legend = [text.get_text() for text in plots.plot_roc(scored, ax).get_legend().get_texts()]
    assert legend == [f"{name}: {area:.2f}" for name, area in zip(scored.names, areas, strict=True)]


def test_the_choice_of_k_is_marked(fish_model, ax):
    plots.plot_k(fish_model, ax)
    assert dict(ax.lines[0].get_xydata()) == fish_model.model_.tuning.k_scores
    assert (ax.texts[0].get_text(), ax.texts[0].xy[0]) == ("k = 3", 3)


def test_importance_is_ranked(width_model, ax):
    plots.plot_importance(width_model, ax, most=4)
    bars = [
        (name.get_text(), bar.get_width()) for name, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)
    ]
    assert bars == list(width_model.importance_.items())[:4]


def test_residuals_are_actual_minus_predicted(width_model, ax):
    scored = width_model.validate()
    assert np.allclose(points(plots.plot_residuals(scored, ax)).sum(axis=1), scored.actual)


def test_regions_show_what_the_model_predicts(fish_model, ax):
    image = plots.plot_map(fish_model, ax).images[0]
    (left, right, bottom, top), pixels = image.get_extent(), image.get_array()
    rows, columns = (np.random.default_rng(0).integers(0, size, 200) for size in pixels.shape[:2])
    weight = left + (columns + 0.5) / pixels.shape[1] * (right - left)
    height = bottom + (rows + 0.5) / pixels.shape[0] * (top - bottom)
    with pytest.warns(UserWarning, match="has drifted"):
        codes = fish_model.classes_.searchsorted(fish_model.predict({"Weight": weight, "Height": height}))
    assert np.allclose(pixels[rows, columns, :3], [to_rgb(colour(code)) for code in codes])


def test_a_wide_map_shows_the_principal_components(width_model, fish, ax):
    space = width_model.model_.coordinates(fish)
    directions, lengths, _ = np.linalg.svd(space - space.mean(axis=0), full_matrices=False)
    drawn = points(plots.plot_map(width_model, ax))
    assert np.allclose(
        abs(drawn / drawn.std()),
        abs(directions * lengths)[:, :2] / (directions * lengths)[:, :2].std(),
        atol=1e-4,
    )


def test_dates_and_times_can_be_mapped(ax):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(n) for n in range(24)]
    table = pl.DataFrame(
        {"day": days, "at": [datetime.time(n * 7 % 24) for n in range(24)], "y": list("ab" * 12)}
    )
    plots.plot_map(nearkin.TableClassifier(3, plain=True).fit(table, "y"), ax)
    assert sorted(points(ax).tolist()) == [[19723 + n, n * 7 % 24] for n in range(24)]
    assert len(ax.images) == 1


def test_a_row_is_joined_to_its_nearest_neighbours(fish, fish_model, ax):
    plots.plot_neighbours(fish_model, {"Weight": 450, "Height": 10.2}, ax)
    known = fish["Weight", "Height"].drop_nulls().to_numpy()
    nearest = known[np.linalg.norm((known - [450, 10.2]) / known.std(axis=0), axis=1).argsort()[:3]]
    (spokes,) = [each.get_segments() for each in ax.collections if hasattr(each, "get_segments")]
    assert np.allclose(spokes, [[[450, 10.2], end] for end in nearest])
    assert all(ax.viewLim.contains(*end) for end in nearest)


def test_neighbours_are_drawn_on_columns_that_the_row_has(fish, width_model, ax):
    plots.plot_neighbours(width_model, fish[13], ax)
    assert "Weight" not in (ax.get_xlabel(), ax.get_ylabel())
    with pytest.raises(nearkin.InputError, match="no value for 'Weight'"):
        plots.plot_neighbours(width_model, fish[13], ax, columns=["Weight", "Height"])


def test_classes_differ_in_both_colour_and_shape(fish, ax):
    plots.plot_scatter(fish.to_pandas(), "weight", "height", "species", ax)
    assert len({tuple(each.get_facecolor()[0]) for each in ax.collections}) == 7
    assert len({each.get_paths()[0].vertices.tobytes() for each in ax.collections}) == 7
    assert len(points(ax)) == 158
    assert len({(colour(place), marker(place)) for place in range(21)}) == 21


@pytest.mark.parametrize("values", [[1, 2, 2, 7.5], [1.7e18] * 4, [0.0] * 4, list("abba")])
def test_a_histogram_counts_every_value(values, ax):
    plots.plot_histogram({"x": [*values, None]}, "x", ax=ax)
    assert ax.patches[0].get_data().values.sum() == 4


def test_a_sample_keeps_rare_classes():
    codes = np.r_[np.zeros(100_000, int), 1, 2, 2]
    kept = codes[thinned(codes)]
    assert 1300 < len(kept) < 1700
    assert kept[-3:].tolist() == [1, 2, 2]


def test_a_legend_gathers_the_smallest_classes_and_the_missing():
    groups = ColourGroups.of(pl.Series([*range(19), *range(25), None]))
    assert groups.names[18:] == ["18", "6 others", "(missing)"]
    assert np.bincount(groups.codes)[18:].tolist() == [2, 6, 1]


def test_names_are_drawn_as_written(awkward_table, ax):
    plots.plot_scatter(awkward_table, *COLUMNS, TARGET, ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == sorted(LABELS)
    assert ">重量 $a$ 🐟</text>" in rendered(ax.figure, "svg").decode()
    assert rendered(ax.figure, "png").startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("plot", "subject", "advice"),
    [
        (plots.plot_roc, "width_model", "use plot_predictions"),
        (plots.plot_predictions, "fish_model", "use plot_confusion"),
        (plots.plot_map, "fish", "Expected a fitted"),
    ],
)
def test_the_wrong_subject_is_refused(plot, subject, advice, request, ax):
    with pytest.raises(nearkin.InputError, match=advice):
        plot(request.getfixturevalue(subject), ax)

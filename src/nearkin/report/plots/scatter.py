"""Plots of a table as it is, before any model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearkin.arrays import Floats
from nearkin.columns.casts import categories_as_text
from nearkin.columns.dataframes import InputTable
from nearkin.errors import InputError
from nearkin.forks import require_polars
from nearkin.names import find
from nearkin.report.plots.canvas import add_legend, colour, framed, key, labelled, marker
from nearkin.report.plots.scales import ColourGroups, Scale, mark_numbers, thinned
from nearkin.wording import clipped

MOST_ROWS = 5000


def plot_scatter(table: Any, x: str, y: str, by: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot column `y` against column `x`, with a colour and a marker for each class in column `by`.

    Parameters
    ----------
    table : pandas, polars or pyarrow table, or dict of columns
    x, y : str
    by : str, optional
        The column that holds the classes.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> table = {"length": [21.5, 24.0, 40.1], "weight": [120, 160, 900], "kind": ["a", "a", "b"]}
    >>> plot_scatter(table, "length", "weight", by="kind").get_ylabel()
    'weight'
    """
    (across, up), groups = _drawn(table, [x, y], by)
    ax = _scatter(framed(ax), across, up, groups)
    _legend(ax, groups)
    return labelled(ax, Scale(across).name, Scale(up).name)


def plot_histogram(table: Any, x: str, by: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot how the values of column `x` are spread, within each class in column `by`.

    Parameters
    ----------
    table : pandas, polars or pyarrow table, or dict of columns
    x : str
    by : str, optional
        The column that holds the classes.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> table = {"length": [21.5, 24.0, 40.1], "weight": [120, 160, 900], "kind": ["a", "a", "b"]}
    >>> plot_histogram(table, "length", by="kind").get_ylabel()
    'Rows'
    """
    (across,), groups = _drawn(table, [x], by, thin=False)
    ax = _histogram(framed(ax), across, groups)
    mark_numbers(ax.yaxis, whole=True)
    _legend(ax, groups)
    return labelled(ax, Scale(across).name, "Rows")


def plot_pairs(
    table: Any, columns: Sequence[str], by: str | None = None, figure: Figure | None = None
) -> Figure:
    """Plot each pair of `columns` as a scatter, and each column alone as a histogram, on one Figure.

    Parameters
    ----------
    table : pandas, polars or pyarrow table, or dict of columns
    columns : list of str
    by : str, optional
        The column that holds the classes.
    figure : matplotlib.figure.Figure, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> table = {"length": [21.5, 24.0, 40.1], "weight": [120, 160, 900], "kind": ["a", "a", "b"]}
    >>> len(plot_pairs(table, ["length", "weight"], by="kind").axes)
    3
    """
    series, groups = _drawn(table, columns, by)
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=_grid_size(len(series)), layout="constrained")
    grid = figure.add_gridspec(len(series), len(series))
    for row, up in enumerate(series):
        for column, across in enumerate(series[: row + 1]):
            ax = framed(figure.add_subplot(grid[row, column]))
            if column == row:
                _histogram(ax, across, groups, ticks=4).set_yticks([])
            else:
                _scatter(ax, across, up, groups, ticks=4, size=0.5)
            bottom, left = row == len(series) - 1, column == 0
            ax.tick_params(labelbottom=bottom, labelleft=left)
            x, y = clipped(Scale(across).name, 20), clipped(Scale(up).name, 20)
            labelled(ax, x if bottom else "", y if left else "")
    if by is not None:
        add_legend(figure, class_keys(groups), groups.names, groups.title, loc="upper right")
    return figure


def overview(table: Any, columns: Sequence[str], by: str | None) -> Figure:
    """A histogram of one column, a scatter of two, or a pair grid of more."""
    if len(columns) > 2:
        return plot_pairs(table, columns, by, Figure(_grid_size(len(columns)), layout="constrained"))
    figure = Figure((8, 5.5), layout="constrained")
    if len(columns) == 2:
        plot_scatter(table, columns[0], columns[1], by, figure.add_subplot())
    else:
        plot_histogram(table, columns[0], by, figure.add_subplot())
    return figure


def _grid_size(columns: int) -> tuple[float, float]:
    """Inches enough for a pair grid, and for a legend of twenty classes in its empty corner."""
    side = max(8.0, 1.9 * columns)
    return side, side


def draw_classes(
    ax: Axes, x: Floats, y: Floats, groups: ColourGroups, size: float = 1, fade: float = 1
) -> None:
    """Draw the largest class first, so that it cannot bury the others."""
    few = len(x) <= 400
    for code in np.argsort(-np.bincount(groups.codes, minlength=len(groups.names)), kind="stable"):
        rows = groups.codes == code
        ax.scatter(
            x[rows],
            y[rows],
            s=size * (34 if few else 14),
            color=colour(code),
            marker=marker(code),
            alpha=fade * (0.9 if few else 0.7),
            edgecolors="white",
            linewidths=0.4 if few else 0,
        )


def class_keys(groups: ColourGroups) -> list[Artist]:
    """A legend's marker for each class."""
    return [key(colour(code), marker(code)) for code in range(len(groups.names))]


def _drawn(
    table: Any, columns: Sequence[str], by: str | None, *, thin: bool = True
) -> tuple[list[pl.Series], ColourGroups]:
    """The columns to draw and their rows' classes: with `thin`, a sample of them if there are many."""
    require_polars("plotting")
    source = InputTable.of(table)
    if not len(source):
        raise InputError("The table has no rows to plot.")
    groups = ColourGroups("", [], np.zeros(len(source), np.intp))
    if by is not None:
        groups = ColourGroups.of(categories_as_text(source[find(by, source.names)]))
    rows = thinned(groups.codes, MOST_ROWS if thin else len(source))
    drawn = [categories_as_text(source[find(name, source.names)].gather(rows)) for name in columns]
    return drawn, groups.take(rows)


def _scatter(
    ax: Axes, across: pl.Series, up: pl.Series, groups: ColourGroups, ticks: int = 6, size: float = 1
) -> Axes:
    x, y = Scale(across), Scale(up)
    draw_classes(ax, x.positions(across), y.positions(up), groups, size)
    x.mark(ax.xaxis, ticks)
    y.mark(ax.yaxis, ticks)
    return ax


def _histogram(ax: Axes, across: pl.Series, groups: ColourGroups, ticks: int = 6) -> Axes:
    scale = Scale(across)
    positions = scale.positions(across)
    known = ~np.isnan(positions)
    ends = (positions[known].min(), positions[known].max()) if known.any() else (0, 1)
    low, high = ax.xaxis.get_major_locator().nonsingular(*ends)
    edges = np.linspace(low, high, int(np.clip(known.sum() ** 0.5, 5, 30)) + 1)
    if scale.levels is not None:
        edges = np.linspace(-0.5, len(scale.levels) - 0.5, len(scale.levels) + 1)
    for code in np.unique(groups.codes):
        counts, _ = np.histogram(positions[known & (groups.codes == code)], edges)
        ax.stairs(
            counts, edges, fill=True, facecolor=(colour(code), 0.25), edgecolor=colour(code), linewidth=1
        )
    ax.use_sticky_edges = False
    ax.set_ylim(bottom=0)
    scale.mark(ax.xaxis, ticks)
    return ax


def _legend(ax: Axes, groups: ColourGroups) -> None:
    if groups.names:
        add_legend(ax, class_keys(groups), groups.names, groups.title)

"""What every plot shares: colours and markers, the frame, and users' text drawn as plain text."""

import io
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from nearkin.wording import clipped

INK, MUTED, ACCENT, WARNING = "#1d2733", "#5d6b7a", "#0072b2", "#d55e00"

# Okabe and Ito's colours for colour-blind readers, then some of Paul Tol's. The two counts share no
# factor, so the first 110 classes all differ in colour or shape.
_COLOURS = (ACCENT, "#e69f00", "#009e73", WARNING, "#cc79a7", "#56b4e9", "#332288", "#999933", "#882255", INK)
_MARKERS = "os^DvPX*<>p"

LONGEST_LABEL = 28


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def key(shade: str, shape: str = "", **style: Any) -> Line2D:
    """A legend's picture of a marker, or of a line if no shape is given."""
    return Line2D([], [], color=shade, marker=shape, **{"linestyle": "" if shape else "-", **style})


def framed(ax: Axes | None) -> Axes:
    """Give `ax`, or a new pyplot Axes, a quiet frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, length=3)
    return ax


def labelled(ax: Axes, x: str, y: str) -> Axes:
    """Finish a plot: name its axes, and have all the text on it drawn as written."""
    ax.set_xlabel(clipped(x, 48))
    ax.set_ylabel(clipped(y, 36))
    for text in ax.findobj(Text):
        as_written(text)
    return ax


def add_legend(
    owner: Axes | Figure, handles: Sequence[Artist], names: Sequence[object], title: str = "", **layout: Any
) -> None:
    """Add a legend, by default to the right of the plot, where it hides nothing."""
    layout = layout or {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    legend = owner.legend(handles, [""] * len(handles), frameon=False, handletextpad=0.4, **layout)
    legend.set_title(clipped(title, LONGEST_LABEL))
    legend.set_alignment("left")
    # Set afterwards, since Matplotlib may drop an entry whose name starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(clipped(name, LONGEST_LABEL))
    for text in legend.findobj(Text):
        as_written(text)


def as_written(text: Text) -> None:
    """Switch off `$...$` markup, and add installed fonts for the characters that the usual one lacks."""
    if "\\mathdefault" not in text.get_text():  # Matplotlib's own tick labels are markup
        text.set(parse_math=False, usetex=False)
    extra = {_font_with(character) for character in text.get_text() if not character.isascii()}
    if fallbacks := sorted(family for family in extra if family and family not in text.get_fontfamily()):
        text.set_fontfamily([*text.get_fontfamily(), *fallbacks])


def rendered(figure: Figure, kind: str) -> bytes:
    """The figure as a file of the given kind. SVG keeps text as text, and is the same on every run."""
    if kind != "svg":
        _spell_out(figure)
    file = io.BytesIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"]) if kind == "svg" else None
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}), _viewers_fonts():
        figure.savefig(file, format=kind, dpi=150, metadata=metadata)
    return file.getvalue()


@contextmanager
def _viewers_fonts() -> Iterator[None]:
    """An SVG is shown in the viewer's fonts, so a character missing from ours is no fault."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from (current )?font")
        yield


def _spell_out(figure: Figure) -> None:
    """Replace each character that no installed font can draw by its name."""
    for axis in figure.findobj(Axis):  # tick labels are written afresh at each drawing
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if labels != (spelled := list(map(_drawable, labels))):
            axis.set_ticks(axis.get_ticklocs(), spelled)
    for text in figure.findobj(Text):
        text.set_text(_drawable(text.get_text()))


def _drawable(text: str) -> str:
    return "".join(
        each if each.isascii() or _font_with(each) else f"[{unicodedata.name(each, '?').lower()}]"
        for each in text
    )


@cache
def _font_with(character: str) -> str | None:
    for family, path in _fonts():
        if font_manager.get_font(path).get_char_index(ord(character)):
            return family
    return None


@cache
def _fonts() -> list[tuple[str, str]]:
    """Upright fonts of normal weight: Matplotlib's default, then the sans-serif ones, then the rest."""
    usable = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and not font.name.startswith(("Last Resort", "cm"))
    }
    return sorted(usable.items(), key=lambda font: (font[0] != "DejaVu Sans", "Sans" not in font[0], font[0]))

"""The density of two columns, with the contours that enclose given masses."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from kdecore._coreset import Coreset
from kdecore._evaluation.sampling import checked_masses
from kdecore._io.rows import Columns
from kdecore._kde import KDE
from kdecore._runtime.arrays import Floats
from kdecore.plot import _style
from kdecore.plot._subject import Subject, subject_of
from kdecore.plot._view import View, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.lines import Line2D

MASSES = (0.5, 0.9)
GREY_NOTE = "Grey: below the error bound, {}."
_LINES: Any = (("#00e5ff", "-"), ("black", "-"), ("#00e5ff", "--"), ("black", "--"))


def percent(mass: float) -> str:
    return f"{100 * mass:.10g}%"


def contour_levels(subject: Subject, masses: Sequence[float]) -> dict[float, float]:
    """The `pdf` level for each mass, least mass first."""
    ordered = np.unique(checked_masses(masses))
    levels = subject.pdf(subject.kde.levels(ordered)) if len(ordered) else ordered
    return dict(zip(ordered.tolist(), levels.tolist(), strict=True))


def hidden_notes(subject: Subject, levels: dict[float, float]) -> list[str]:
    hidden = ", ".join(percent(mass) for mass, level in levels.items() if level < subject.bound)
    return [f"No contour for {hidden} of the mass: it would be below the bound."] if hidden else []


def contour_keys(subject: Subject, masses: Sequence[float]) -> dict[float, "Line2D"]:
    """A legend entry for each mass, least mass first."""
    from matplotlib.lines import Line2D

    whole = "the coreset's mass" if subject.is_coreset else "the mass"
    return {
        mass: Line2D([], [], color=colour, linestyle=dashes, label=f"{percent(mass)} of {whole}")
        for mass, (colour, dashes) in zip(sorted(masses), cycle(_LINES))
    }


def draw_heatmap(
    ax: "Axes", subject: Subject, view: View, levels: dict[float, float], log: bool, cmap: Any
) -> "ScalarMappable":
    from matplotlib.patheffects import withStroke

    (x, y), values = subject.kde.grid(view.pixel_centres, view.shape)
    pdf: Floats = subject.pdf(values)
    colours = _style.colour_scale(
        pdf.max(), subject.bound, subject.height(subject.noise), log, cmap
    )
    shown = _style.show_image(ax, np.ma.masked_less(pdf, subject.bound), view.window, **colours)
    for mass, key in contour_keys(subject, list(levels)).items():
        if max(subject.bound, pdf.min()) <= levels[mass] < pdf.max():
            style: Any = {"colors": [key.get_color()], "linestyles": [key.get_linestyle()]}
            lines = ax.contour(x, y, pdf.T, [levels[mass]], linewidths=0.7, **style)
            if key.get_color() == "black":  # A halo keeps it visible on dark colours.
                lines.set_path_effects([withStroke(linewidth=1.7, foreground="white", alpha=0.6)])
    return shown


def heatmap(
    density: KDE | Coreset,
    ax: "Axes | None" = None,
    *,
    columns: Columns = None,
    window: Any = None,
    log: bool = False,
    masses: Sequence[float] = MASSES,
    cmap: Any = None,
    colorbar: bool = True,
    data: Any = None,
    weights: Any = None,
) -> "Axes":
    """Draw the `pdf` of two columns in colour, with a contour around each of the `masses`."""
    subject = subject_of(density, data, weights).shown(columns, "A heat map", 2)
    view, levels = view_of(subject.mixture, window), contour_levels(subject, masses)
    ax = _style.axis_or_current(ax)
    shown = draw_heatmap(ax, subject, view, levels, log, cmap)
    _style.frame_plane(ax, subject, view.window)
    if colorbar:
        _style.add_colorbar(ax, shown, subject.unit)
    keys = contour_keys(subject, list(levels))
    drawn = [key for mass, key in keys.items() if levels[mass] >= subject.bound]
    legend = _style.add_legend(ax, drawn) if drawn else None
    grey = _style.bound_notes(subject, GREY_NOTE)
    _style.add_caption(ax, [*grey, *hidden_notes(subject, levels), *view.notes], legend)
    return ax

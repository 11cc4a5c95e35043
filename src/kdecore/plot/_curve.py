"""The density of one column."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kdecore._coreset import Coreset
from kdecore._io.rows import Columns
from kdecore._kde import KDE
from kdecore.plot._figure import plain_text
from kdecore.plot._style import add_caption, axis_or_current, bound_notes, log_floor
from kdecore.plot._subject import Subject, subject_of
from kdecore.plot._view import View, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_curve(ax: "Axes", subject: Subject, view: View, log: bool, **line_style: Any) -> None:
    (x,), values = subject.kde.grid(view.window, view.shape)
    pdf, bound = subject.pdf(values), subject.bound
    [line] = ax.plot(x, np.ma.masked_less(pdf, bound), **line_style)
    line.sticky_edges.x.extend(view.window[0])
    line.sticky_edges.y.append(0)
    if bound:
        low, high = np.maximum(pdf - bound, 0), pdf + bound
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.3, linewidth=0)
    if log:
        floor = log_floor(pdf.max(), max(bound / 4, subject.height(subject.noise)))
        highest = max(ax.dataLim.y1, floor)  # Earlier curves on this axis count too.
        ax.set(yscale="log", ylim=(floor, 1.5 * highest))


def curve(
    density: KDE | Coreset,
    ax: "Axes | None" = None,
    *,
    columns: Columns | int = None,
    window: Any = None,
    log: bool = False,
    color: Any = None,
    label: str | None = None,
    data: Any = None,
    weights: Any = None,
) -> "Axes":
    """Draw the `pdf` of one column. A coreset's has a band that holds the full density."""
    subject = subject_of(density, data, weights).shown(columns, "A curve", 1)
    view, ax = view_of(subject.mixture, window), axis_or_current(ax)
    draw_curve(ax, subject, view, log, color=color, label=label and plain_text(label))
    ax.set(xlabel=plain_text(subject.names[0]), ylabel=subject.unit)
    band = bound_notes(subject, "The full density is in the band: within {}.")
    add_caption(ax, [*band, *view.notes])
    return ax

"""Where a coreset's density differs from its input's."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kdecore._coreset import Coreset
from kdecore._evaluation.grid import on_grid
from kdecore._io.rows import Columns
from kdecore.plot import _style
from kdecore.plot._figure import plain_text
from kdecore.plot._subject import subject_of
from kdecore.plot._view import view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def error_map(
    core: Coreset,
    data: Any,
    ax: "Axes | None" = None,
    *,
    columns: Columns | int = None,
    window: Any = None,
    colorbar: bool = True,
    weights: Any = None,
) -> "Axes":
    """Draw the coreset's `pdf` less that of its input, `data`, in one column or two.

    The scale runs from minus to plus the error bound.
    """
    if not isinstance(core, Coreset) or data is None:
        raise ValueError("A map of the error needs a coreset, and the data that it was made from.")
    subject = subject_of(core, data, weights).shown(columns, "A map of the error", 1, 2)
    assert subject.full is not None
    assert subject.error is not None
    view = view_of(subject.full, window)
    axes, small = subject.kde.grid(view.pixel_centres, view.shape)
    full = on_grid(subject.full, view.pixel_centres, view.shape).values
    # Both densities are evaluated to within a fraction of their peak, which is at most their mass.
    slack = subject.kde.tolerance * (subject.full.density.total + subject.mixture.density.total)
    if (largest := np.abs(small - full).max()) > subject.error.upper + slack:
        raise ValueError(
            f"The densities differ by {largest:.4g}, above the coreset's bound of "
            f"{subject.error.upper:.4g}. Is this the data that it was made from?"
        )

    difference, bound = subject.pdf(small) - subject.pdf(full), subject.bound
    ax, label = _style.axis_or_current(ax), f"coreset less full {subject.unit}"
    if len(axes) == 1:
        ax.axhspan(-bound, bound, color=_style.MASKED)
        ax.plot(axes[0], difference, linewidth=1)
        ax.set(xlim=view.window[0], xlabel=plain_text(subject.names[0]), ylabel=label)
    else:
        shown = _style.show_image(
            ax, difference, view.window, cmap="RdBu_r", vmin=-bound, vmax=bound
        )
        _style.frame_plane(ax, subject, view.window)
        if colorbar:
            _style.add_colorbar(ax, shown, label)
    within = _style.bound_notes(subject, "The difference is everywhere within {}.")
    _style.add_caption(ax, [*within, *view.notes])
    return ax

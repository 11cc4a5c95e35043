"""A density of two columns, as files for GIS tools."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kdecore._coreset import Coreset
from kdecore._export.contours import feature, region_geometry, write_geojson
from kdecore._export.geotiff import write_geotiff
from kdecore._geometry.validation import whole_number
from kdecore._io.rows import Columns
from kdecore._kde import KDE
from kdecore.plot._heatmap import MASSES, contour_levels, hidden_notes
from kdecore.plot._style import NO_BOUND
from kdecore.plot._subject import Subject, subject_of
from kdecore.plot._view import view_of

_WGS84 = 4326


def _warn(subject: Subject, notes: Iterable[str]) -> None:
    """A file has no caption to say what it leaves out."""
    unbounded = [NO_BOUND] if subject.is_coreset and subject.error is None else []
    for note in (*unbounded, *notes):
        warnings.warn(note, stacklevel=3)


def _bound_fields(subject: Subject) -> dict[str, float]:
    if subject.error is None:
        return {}
    return {"error_bound": subject.bound, "confidence": subject.error.confidence}


def save_contours(
    density: KDE | Coreset,
    path: str | os.PathLike[str],
    *,
    columns: Columns = None,
    window: Any = None,
    masses: Sequence[float] = MASSES,
    data: Any = None,
    weights: Any = None,
) -> None:
    """Write GeoJSON with a MultiPolygon for each mass: the densest region that holds it.

    Its properties are `mass`, `density` (the `pdf` on its edge) and a coreset's `error_bound` and
    `confidence`. A contour below that bound is left out, with a warning.
    """
    subject = subject_of(density, data, weights).shown(columns, "A contour file", 2)
    view, levels = view_of(subject.mixture, window), contour_levels(subject, masses)
    # The widest comes first, so that viewers draw the others over it.
    kept = {mass: level for mass, level in reversed(levels.items()) if level >= subject.bound}
    if not kept:
        raise ValueError(
            "There is no contour to write: none of the masses has a level above the error bound. "
            "Ask for a smaller mass, or compress with a smaller error."
        )
    (x, y), values = subject.kde.grid(view.window, view.shape)
    pdf, features = subject.pdf(values), []
    for mass, level in kept.items():
        region = region_geometry(x, y, pdf, level, lonlat=subject.is_lonlat)
        features.append(feature(region, mass=mass, density=level, **_bound_fields(subject)))
    write_geojson(features, path)
    _warn(subject, [*hidden_notes(subject, levels), *view.notes])


def save_geotiff(
    density: KDE | Coreset,
    path: str | os.PathLike[str],
    *,
    columns: Columns = None,
    window: Any = None,
    epsg: int | None = None,
    data: Any = None,
    weights: Any = None,
) -> None:
    """Write the `pdf` at pixel centres as a GeoTIFF, with no data below a coreset's error bound.

    `epsg` is the code of the columns' coordinate system; `space="lonlat"` implies 4326.
    """
    subject = subject_of(density, data, weights).shown(columns, "A GeoTIFF", 2)
    if epsg is not None:
        epsg = whole_number(epsg, "epsg", 1)
    elif subject.is_lonlat:
        epsg = _WGS84
    view = view_of(subject.mixture, window)
    pdf = subject.pdf(subject.kde.grid(view.pixel_centres, view.shape).values)
    masked = np.where(pdf < subject.bound, np.nan, pdf)
    write_geotiff(masked, view.window, epsg, subject.unit, _bound_fields(subject), Path(path))
    _warn(subject, view.notes)

"""Files as released versions wrote them. They must keep opening, so never write them again."""

from pathlib import Path

import numpy as np

import kdecore

FILES = Path(__file__).parent / "released"
POINTS = np.column_stack([np.arange(40) * 9.0, np.arange(40) % 7])


def test_format_1():
    core = kdecore.load(FILES / "format-1.parquet")
    assert (len(core), core.n_rows, core.total_weight, core.method) == (8, 40, 79, "auto")
    assert core.columns == ("heading", "speed")
    assert core.space == kdecore.Axes(periods={"heading": 360}, bounds={"speed": (0, None)})
    assert core.bandwidth.tolist() == [[900, 0], [0, 4]]
    assert np.array_equal(core.points, POINTS[core.indices])
    space = kdecore.Axes(periods={0: 360}, bounds={1: (0, None)})
    full = kdecore.KDE(POINTS, core.bandwidth, weights=1 + np.arange(40) % 3, space=space)
    assert np.abs(core.kde.value(POINTS) - full.value(POINTS)).max() <= core.error.upper
    assert (round(core.error.lower, 4), round(core.error.upper, 4)) == (0.102, 0.1024)


def test_format_1_with_groups():
    for group, parity in ("even", 0), ("odd", 1):
        core = kdecore.load(FILES / "format-1-groups.parquet", group=group)
        assert (len(core), core.n_rows, core.space) == (5, 20, "lonlat")
        assert set(core.indices % 2) == {parity}
        assert np.array_equal(core.points, POINTS[core.indices])

"""Evaluation on the postcodes case, against scikit-learn's trees and KDEpy's FFT grid."""

import numpy as np
from KDEpy import FFTKDE
from sklearn.neighbors import KernelDensity
from suite import load_case, parser, print_header, print_row, timed

from kdecore import KDE


def exact_values(points, queries, bandwidth):
    """Plain NumPy sums, which share nothing with either contender."""
    columns = np.ascontiguousarray(points.T) / bandwidth
    squares = (((columns - query[:, None]) ** 2).sum(axis=0) for query in queries / bandwidth)
    return np.array([np.exp(-np.minimum(squared, 200) / 2).mean() for squared in squares])


def at_own_points(points, bandwidth, samples, rng):
    values, seconds = timed(lambda: KDE(points, bandwidth).value(points))
    rows = rng.choice(len(points), samples, replace=False)
    trees, fitting = timed(KernelDensity(bandwidth=bandwidth, rtol=1e-4).fit, points, repeats=1)
    logs, scoring = timed(trees.score_samples, points[rows], repeats=1)
    their_seconds = fitting + scoring * len(points) / samples
    exact = exact_values(points, points[rows], bandwidth)
    errors = [
        np.abs(found - exact).max() / values.max()
        for found in (values[rows], np.exp(logs) * 2 * np.pi * bandwidth**2)
    ]
    print_header(f"At its own {len(points):,} points", "Seconds", "Error / peak")
    print_row("kdecore", f"{seconds:.3g}", f"{errors[0]:.1e}")
    print_row(f"scikit-learn, from {samples} queries", f"{their_seconds:.0f}", f"{errors[1]:.1e}")
    print(f"\n{their_seconds / seconds:,.0f} times as fast (target: 2,000, and an error of 1e-7).")


def on_a_grid(points, bandwidth, samples, rng, side=1024):
    (nodes, pdf), their_seconds = timed(lambda: FFTKDE(bw=bandwidth).fit(points).evaluate(side))
    window = np.column_stack([nodes[0], nodes[-1]])
    grid, seconds = timed(lambda: KDE(points, bandwidth).grid(window, side))
    ours, theirs = grid.values.ravel(), pdf * 2 * np.pi * bandwidth**2
    # Check where the two disagree most, and where the mass is.
    disputed = np.argsort(np.abs(ours - theirs))[-samples // 2 :]
    checked = np.r_[disputed, rng.choice(len(ours), samples // 2, p=ours / ours.sum())]
    exact = exact_values(points, nodes[checked], bandwidth)
    errors = [np.abs(found[checked] - exact).max() / ours.max() for found in (ours, theirs)]
    print_header(f"On a {side:,} x {side:,} grid", "Seconds", "Error / peak")
    print_row("kdecore", f"{seconds:.3g}", f"{errors[0]:.1e}")
    print_row("KDEpy's FFTKDE", f"{their_seconds:.3g}", f"{errors[1]:.1e}")
    print(
        f"\n{their_seconds / seconds:.2f} times as fast (target: 1), and "
        f"{errors[1] / errors[0]:.1e} times as accurate (target: 1,000)."
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--quick", action="store_true", help="a twentieth of the rows")
    options = arguments.parse_args()
    points, bandwidth = load_case(options.data, "postcodes")
    points, samples = (points[::20].copy(), 50) if options.quick else (points, 500)
    for comparison in (at_own_points, on_a_grid):
        comparison(points, bandwidth, samples, np.random.default_rng(0))


if __name__ == "__main__":
    main()

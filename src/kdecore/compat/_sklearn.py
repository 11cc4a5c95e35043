"""scikit-learn's KernelDensity, for the Gaussian kernel."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from kdecore._geometry.validation import as_weights, positive_number
from kdecore._runtime.arrays import Floats
from kdecore.compat._density import fitted

_EUCLIDEAN = ("euclidean", "l2", "minkowski", "p")


class KernelDensity(BaseEstimator):
    """`sklearn.neighbors.KernelDensity` for the Gaussian kernel and Euclidean distance, but faster.

    `algorithm`, `atol`, `rtol`, `breadth_first` and `leaf_size` tune scikit-learn's trees. They are
    accepted and have no effect: every score is within 1e-3 of the exact one.

    With `rel_eps`, scores come from a coreset whose density is everywhere within that fraction of
    the peak. `sample` still draws from all the rows.
    """

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
        rel_eps: float | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.kernel = kernel
        self.metric = metric
        self.atol = atol
        self.rtol = rtol
        self.breadth_first = breadth_first
        self.leaf_size = leaf_size
        self.metric_params = metric_params
        self.rel_eps = rel_eps

    def _refuse_unsupported(self) -> None:
        if self.kernel != "gaussian":
            raise ValueError(f'kernel={self.kernel!r} is not supported; only "gaussian" is.')
        if self.metric not in _EUCLIDEAN:
            raise ValueError(
                f'metric={self.metric!r} is not supported; only "euclidean" is. For longitude and '
                'latitude, use kdecore.KDE(..., space="lonlat").'
            )
        if self.metric_params not in (None, {}, {"p": 2}):
            raise ValueError(f"metric_params={self.metric_params!r} is not supported; use None.")
        if self.algorithm not in ("auto", "kd_tree", "ball_tree"):
            raise ValueError(f"algorithm={self.algorithm!r} is not auto, kd_tree or ball_tree.")

    def _width(self, count: int, dims: int) -> float:
        # Unlike SciPy's rules of the same names, these ignore the data's spread and weights.
        sizes = {"scott": count, "silverman": count * (dims + 2) / 4}
        if isinstance(self.bandwidth, str) and self.bandwidth in sizes:
            return sizes[self.bandwidth] ** (-1 / (dims + 4))
        return positive_number(self.bandwidth, 'bandwidth, unless "scott" or "silverman",')

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take the density of the rows of X. `y` is ignored."""
        self._refuse_unsupported()
        points = validate_data(self, X, order="C", dtype=np.float64, copy=True)
        if sample_weight is not None:
            given = np.asarray(sample_weight)
            per_row = given if given.ndim else np.full(len(points), given)
            sample_weight = as_weights(per_row, len(points), "sample_weight").copy()
        self.bandwidth_ = self._width(*points.shape)
        self._kde = fitted(points, self.bandwidth_, sample_weight, self.rel_eps)
        self._points, self._weights = points, sample_weight
        return self

    def score_samples(self, X: Any) -> Floats:
        """The logarithm of the density at each row of X."""
        check_is_fitted(self)
        return self._kde.logpdf(validate_data(self, X, dtype=np.float64, reset=False))

    def score(self, X: Any, y: Any = None) -> float:
        """The log-likelihood of all the rows of X."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draws from the density: for the same `random_state`, those that scikit-learn gives."""
        check_is_fitted(self)
        rng = check_random_state(random_state)
        shares = np.cumsum(np.ones(len(self._points)) if self._weights is None else self._weights)
        rows = np.searchsorted(shares, rng.uniform(size=n_samples) * shares[-1])
        return rng.normal(self._points[rows], self.bandwidth_)

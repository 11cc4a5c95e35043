"""What every verb starts from: valid rows, their space and their bandwidth."""

from typing import NamedTuple

from kdecore._bandwidth import Bandwidth, resolve_bandwidth
from kdecore._geometry.spaces import Space, SpaceRequest, resolve_space
from kdecore._io.rows import Rows
from kdecore._runtime.arrays import Floats
from kdecore._sums.density import Density, densities


class Setting(NamedTuple):
    space: Space
    covariance: Floats

    def densities(self, *row_sets: Rows) -> list[Density]:
        """The density of each set of rows, all in one frame."""
        for rows in row_sets:
            self.space.check(rows.points, rows.positions)
        sets = ((rows.points, rows.weights) for rows in row_sets)
        return densities(self.space, self.covariance, *sets)


def setting_for(rows: Rows, bandwidth: Bandwidth, space: SpaceRequest) -> Setting:
    resolved = resolve_space(space, rows.columns, rows.points.shape[1])
    return Setting(resolved, resolve_bandwidth(bandwidth, rows, resolved))

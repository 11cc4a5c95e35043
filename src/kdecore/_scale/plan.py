"""What is asked for, and how much a pass over the input has to keep for it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from kdecore._geometry.validation import positive_number, whole_number
from kdecore._methods import method_for
from kdecore._setting import Setting
from kdecore._sizing import Request, Selector
from kdecore._sums.chebyshev import MAX_DIMS, Lattice, lattice_for
from kdecore._sums.density import Density, kernel_error_for_size

DEFAULT_MEMORY = 4 * 10**9
_UNITS = {"k": 1, "m": 2, "g": 3, "t": 4}
# These four are empirical.
_PROGRAM_BYTES = 5 * 10**8  # The interpreter, the libraries, and the batches being read.
_COPIES = 10  # Choosing and certifying rows peaks at this multiple of what they start from.
_BYTES_PER_KEPT_ROW = 20_000
_LEAST_HELD_BYTES = 1 << 20


def parse_memory(text: str) -> int:
    """Bytes, from text such as 4GB or 512MiB."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([kmgt])(i?)b?", text.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"Cannot read the memory {text!r}. Write it like 4GB or 500MB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]])


@dataclass(frozen=True)
class Job:
    """The options of `compress` that say how rows are chosen."""

    request: Request
    method: str = "auto"
    seed: int = 0
    confidence: float = 1.0
    reweight: bool = False
    threads: int | None = None
    memory: int = DEFAULT_MEMORY

    def __post_init__(self) -> None:
        checked = {
            "method": str(self.method).lower(),
            "seed": whole_number(self.seed, "seed", 0),
            "confidence": positive_number(self.confidence, "confidence", 1),
            "threads": None if self.threads is None else whole_number(self.threads, "threads", 1),
        }
        vars(self).update(checked)

    def selector(self, full: Density) -> Selector:
        choose = method_for(self.method, full.dims)
        return Selector(full, choose, self.seed, self.confidence, self.reweight)

    @property
    def _working_bytes(self) -> int:
        return max(self.memory - _PROGRAM_BYTES, self.memory // 4)

    @property
    def held_bytes(self) -> int:
        """The most that the rows or summaries in hand may take."""
        return self._working_bytes // _COPIES

    @property
    def largest_size(self) -> int:
        return self._working_bytes // _BYTES_PER_KEPT_ROW


class Plan(NamedTuple):
    job: Job
    setting: Setting
    columns: tuple[str, ...] | None
    size: int  # The rows that will be kept, or a guess at them.
    keeps_every_row: bool = False

    @property
    def dims(self) -> int:
        """Once embedded."""
        return len(self.setting.space.embed_covariance(self.setting.covariance))

    @property
    def uses_cells(self) -> bool:
        """Other methods look at every row, so a summary and a sample would not serve them."""
        return self.dims <= MAX_DIMS and self.job.method == "auto"

    @property
    def lattice(self) -> Lattice:
        """A pass cannot go back for finer cells, so they are as fine as is cheap."""
        errors = 4e-11, 1e-9, kernel_error_for_size(4 * self.size)
        return lattice_for(errors[self.dims - 1], self.dims)

    @property
    def reach(self) -> float:
        """Bandwidths from the origin, within which placing costs under 1% of the error."""
        return 2.0**38 / max(self.size, 256)

    @property
    def pool_rows(self) -> int:
        return max(32 * self.size, 1 << 16)

    @property
    def reduced_rows(self) -> int:
        """What each reduction keeps. More would add less error, and take longer."""
        return max(4 * self.size, 4096)

    @property
    def held_bytes(self) -> int:
        pool = 2 * self.pool_rows * 8 * (self.dims + 3)
        return max(self.job.held_bytes, _LEAST_HELD_BYTES) + pool * self.uses_cells

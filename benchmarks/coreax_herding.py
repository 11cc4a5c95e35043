"""Times coreax's kernel herding in float64, without its compilation. Run by peers.py."""

import sys
import time

import equinox
import jax
import numpy as np

jax.config.update("jax_enable_x64", True)


def main(given, bandwidth, size, result):
    from coreax import Data
    from coreax.kernels import SquaredExponentialKernel
    from coreax.solvers import KernelHerding

    data = Data(jax.numpy.asarray(np.load(given)))
    kernel = SquaredExponentialKernel(float(bandwidth))
    solver = KernelHerding(int(size), kernel, block_size=1024)
    herd = equinox.filter_jit(lambda rows: solver.reduce(rows)[0].unweighted_indices)
    compiled = herd.lower(data).compile()
    started = time.perf_counter()
    rows = np.asarray(compiled(data))
    np.savez(result, rows=rows, seconds=time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])

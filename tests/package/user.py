"""A user's program, on NumPy."""

import numpy

import covey

with covey.Comm.from_env() as comm:
    total = numpy.full(100_000, 20 + 2 * comm.rank, numpy.float32)
    comm.allreduce(total)
    print(*numpy.unique(total).astype(int))

"""What the benchmarks share."""

import statistics
import time


def timed(rounds, action, before=lambda: None, undo=lambda: None):
    """The action's median time and its 99th percentile, as a table's cell. The other two are not timed."""
    times = []
    for _ in range(rounds):
        before()
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
        undo()
    return f"{statistics.median(times):.2f} ms, 99 % within {statistics.quantiles(times, n=100)[-1]:.2f}"

"""The view's worker and a cell use one workbench at the same time."""

import threading

import pytest

import workbench as wb
from tests.models import feeds, model
from workbench.progress import watching

LAYER = model("(float[4,8] x) => (float[4,8] y) { y = MatMul (x, w) }", w=(8, 8))
PATIENCE = 60


@pytest.mark.parametrize(
    "ask",
    [
        lambda bench, _: bench.run(wb.Recipe().disable("smooth").enable("adaptive_rounding")),
        lambda _, result: result.size,
    ],
    ids=["a recipe", "a lazy figure"],
)
def test_an_urgent_job_amid_calibration_does_not_wait_for_a_cell_that_waits_for_it(ask):
    """The worker is calibrating. A cell comes to need that, and then so does an urgent job."""
    bench = wb.Workbench(LAYER, feeds(LAYER))
    result = bench.run(wb.Recipe().disable("activation_ranges"))
    statistics, lock = result.snapshot.statistics, result.snapshot.statistics._lock
    cell_waits, ended = threading.Event(), []

    class Announcing:
        def __enter__(self):
            if threading.current_thread() is cell:
                cell_waits.set()
            return lock.__enter__()

        def __exit__(self, *error):
            return lock.__exit__(*error)

    def in_cell():
        ask(bench, result)
        ended.append("cell")

    def urgent_job(*_):
        if not cell.ident:
            cell.start()
            assert cell_waits.wait(PATIENCE)
            with watching(None):
                ask(bench, result)

    def in_worker():
        with watching(urgent_job):
            statistics.require(["y"])
        ended.append("worker")

    statistics._lock = Announcing()
    worker, cell = (threading.Thread(target=work, daemon=True) for work in (in_worker, in_cell))
    worker.start()
    worker.join(PATIENCE)
    cell.join(PATIENCE)
    assert sorted(ended) == ["cell", "worker"]

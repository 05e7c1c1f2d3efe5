import threading
from contextlib import suppress

from workbench.progress import Cancelled, report
from workbench.widgets.worker import Job, Urgency, Worker


def job(work, urgency):
    return Job(work, urgency, watcher=lambda *_: None, rest=lambda: None)


def test_urgent_work_runs_amid_slow_work_but_a_timing_waits_for_its_end():
    worker, order = Worker(), []

    def slow():
        worker.submit(job(lambda: order.append("timing"), Urgency.TIME))
        worker.submit(job(lambda: order.append("drawing"), Urgency.DRAW))
        report("Searching", 1, 2)
        order.append("search")

    worker.submit(job(slow, Urgency.SEARCH))
    worker.join()
    assert order == ["drawing", "search", "timing"]


def test_a_timing_comes_between_the_first_estimate_and_its_refinement():
    worker, order = Worker(), []

    def stages():
        worker.submit(job(lambda: order.append("timing"), Urgency.TIME))
        order.append("estimate")
        yield Urgency.REFINE
        order.append("refinement")

    worker.submit(job(stages, Urgency.ESTIMATE))
    worker.join()
    assert order == ["estimate", "timing", "refinement"]


def test_a_comparison_makes_way_for_a_timing_and_starts_again():
    worker, order = Worker(), []

    def comparison():
        if not order:
            worker.submit(job(lambda: order.append("refinement"), Urgency.REFINE))
            worker.submit(job(lambda: order.append("timing"), Urgency.TIME))
        report("Measuring", 1, 2)
        order.append("comparison")

    worker.submit(job(comparison, Urgency.COMPARE))
    worker.join()
    assert order == ["timing", "refinement", "comparison"]


def test_a_cancelled_job_stops_at_its_next_report():
    worker, reached, started, cancelled = Worker(), [], threading.Event(), threading.Event()

    def work():
        started.set()
        cancelled.wait()
        reached.append("report")
        report("Measuring", 1, 2)
        reached.append("end")

    running = worker.submit(job(work, Urgency.REFINE))
    started.wait()
    worker.cancel(running)
    cancelled.set()
    worker.join()
    assert reached == ["report"]


def test_a_timing_that_a_cell_interrupts_starts_again_when_the_cell_has_finished():
    worker, events = Worker(), []

    def timing():
        events.append("start")
        worker.hold(len(events) == 1)
        report("Timing", 1, 2)
        events.append("end")

    worker.submit(job(timing, Urgency.TIME))
    worker.join()
    assert events == ["start"]
    worker.hold(False)
    worker.join()
    assert events == ["start", "start", "end"]


def test_an_interrupted_job_can_go_on_to_hand_in_what_it_has():
    worker, started, ends = Worker(), threading.Event(), []

    def search():
        with suppress(Cancelled):
            started.set()
            while True:
                report("Searching", 0, 0)
        report("Finishing", 0, 0)
        ends.append("best")

    running = worker.submit(job(search, Urgency.SEARCH))
    started.wait()
    worker.interrupt(running)
    worker.join()
    assert ends == ["best"]


def test_closing_stops_the_running_job_and_starts_no_other():
    worker, started, later = Worker(), threading.Event(), []

    def endless():
        started.set()
        while True:
            report("Searching", 0, 0)

    worker.submit(job(endless, Urgency.SEARCH))
    worker.submit(job(lambda: later.append(True), Urgency.SEARCH))
    started.wait()
    worker.close()
    assert not later


def test_a_failing_job_is_logged_and_the_next_one_runs(caplog):
    worker, done = Worker(), []
    worker.submit(job(lambda: 1 / 0, Urgency.DRAW))
    worker.submit(job(lambda: done.append(True), Urgency.DRAW))
    worker.join()
    assert done
    assert "ZeroDivisionError" in caplog.text


def test_a_drawing_is_done_while_a_timing_is_inside_a_long_call_and_that_starts_again():
    worker, order, drawn = Worker(), [], threading.Event()

    def timing():
        order.append("start")
        if not drawn.is_set():
            worker.submit(job(lambda: order.append("drawing") or drawn.set(), Urgency.DRAW))
            drawn.wait(60)
        report("Timing", 1, 2)
        order.append("end")

    worker.submit(job(timing, Urgency.TIME))
    worker.join()
    assert order == ["start", "drawing", "start", "end"]


def test_nothing_runs_beside_a_search_until_it_is_cancelled(monkeypatch):
    monkeypatch.setattr("workbench.widgets.worker._PATIENCE", 0.001)
    worker, drawn, seen = Worker(), threading.Event(), []

    def search():
        worker.submit(job(drawn.set, Urgency.DRAW))
        seen.append(drawn.wait(0.05))
        worker.cancel(searching)
        seen.append(drawn.wait(60))

    searching = job(search, Urgency.SEARCH)
    worker.submit(searching)
    worker.join()
    assert seen == [False, True]

import threading

import numpy as np
import pytest

from tests.models import model
from workbench.progress import Cancelled
from workbench.runtime.session import Session, side_by_side


def test_a_run_that_nobody_waits_for_is_broken_off_and_the_session_still_works(capfd):
    counting = model(
        """(int64 turns, float x) => (float y) {
            y = Loop(turns, yes, x) <body = turn (int64 i, bool go, float sum)
                => (bool again, float next) {
                again = Identity(go)
                next = Add(sum, x)
            }>
        }""",
        yes=np.True_,
    )
    session, started, ends = Session(counting.SerializeToString()), threading.Event(), []

    def count(turns):
        started.set()
        try:
            return session({"turns": np.array(turns), "x": np.array(1, np.float32)})["y"]
        except BaseException as error:
            ends.append(type(error))
            raise

    def give_up():
        if started.is_set():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(side_by_side(count, [10**7], give_up))
    assert ends == [Cancelled]
    assert list(side_by_side(count, [1, 2])) == [2, 3]
    assert not capfd.readouterr().err

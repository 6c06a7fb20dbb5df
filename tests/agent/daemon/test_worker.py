import os
import signal
import time
import tracemalloc
from contextlib import closing

import psutil
import pytest

from gridagent.core.errors import UserError
from gridagent.core.times import parse_span
from gridagent.daemon.worker import Worker, WorkerDiedError
from support.waiting import wait_for


@pytest.fixture
def worker():
    worker = Worker(idle_seconds=0.5)
    yield worker
    worker.close()


def test_the_child_leaves_when_idle_and_comes_back_for_work(worker):
    child = worker.submit(os.getpid).result()
    assert child != os.getpid()
    wait_for(lambda: not psutil.pid_exists(child))
    assert worker.submit(print, "not into the pipe").result() is None


def test_errors_come_back_and_a_killed_child_is_replaced(worker):
    with pytest.raises(UserError, match="not a duration"):
        worker.submit(parse_span, "soon").result()
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        worker.submit(divmod, 1, 0).result()
    with pytest.raises(WorkerDiedError, match="memory"):
        worker.submit(signal.raise_signal, signal.SIGKILL).result()
    assert worker.submit(divmod, 7, 2).result() == (3, 1)


def test_a_job_that_hangs_is_ended():
    worker = Worker(job_seconds=0.1)
    with pytest.raises(WorkerDiedError):
        worker.submit(time.sleep, 600).result()
    worker.close()


def test_neither_a_call_nor_its_result_is_kept():
    with closing(Worker()) as worker:
        tracemalloc.start()
        try:
            assert len(worker.submit(bytes.upper, bytes(8 << 20)).result(120)) == 8 << 20
            wait_for(lambda: tracemalloc.get_traced_memory()[0] < 4 << 20)
        finally:
            tracemalloc.stop()

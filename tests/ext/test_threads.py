import subprocess
import sys
import threading
import time

import pytest

from gridcrypt.threads import over_positions


@pytest.mark.parametrize("threads", [None, 1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 8, 9, 257, 3000])
def test_every_position_is_worked_on_once(count, threads):
    seen = []
    over_positions(lambda part: seen.extend(range(part.start, part.stop)), 3, 3 + count, threads)
    assert sorted(seen) == list(range(3, 3 + count))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_finished_slices_reach_the_caller_in_order(threads):
    worked, passed = set(), []

    def work(part):
        time.sleep(0.001 * (part.start % 5))
        worked.add(part.start)

    def then(part):
        assert part.start in worked
        assert threading.current_thread() is threading.main_thread()
        passed.extend(range(part.start, part.stop))

    over_positions(work, 0, 1001, threads, then)
    assert passed == list(range(1001))


@pytest.mark.parametrize("in_the_caller", [True, False])
def test_two_threads_work_at_once_and_an_error_in_either_is_raised_when_both_rest(in_the_caller):
    both, finished = threading.Barrier(2, timeout=120), []

    def work(part):
        both.wait()
        if (threading.current_thread() is threading.main_thread()) == in_the_caller:
            raise KeyError
        time.sleep(0.05)
        finished.append(part)

    with pytest.raises(KeyError):
        over_positions(work, 0, 16, 2)
    assert len(finished) == 1


FORK = """
import os, threading
from gridcrypt.threads import over_positions
both = threading.Barrier(2, timeout=120)
over_positions(lambda part: both.wait(), 0, 16, 2)
if child := os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
over_positions(lambda part: both.wait(), 0, 16, 2)
"""


def test_a_forked_child_gets_threads_of_its_own():
    assert subprocess.run([sys.executable, "-c", FORK], check=False).returncode == 0

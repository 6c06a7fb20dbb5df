import multiprocessing
import os
import time
from functools import partial

import pytest

from gridagent.core.errors import UserError
from gridagent.core.tables.cells import check_size
from gridlab.meanwhile import meanwhile


def test_the_work_is_done_in_another_process():
    with meanwhile(os.getppid) as result:
        assert result() == os.getpid()


@pytest.mark.parametrize(
    ("work", "message"), [(partial(check_size, 1, 10**6), "columns"), (partial(os._exit, 9), "ended early")]
)
def test_a_refusal_or_a_death_there_is_a_message_here(work, message):
    with meanwhile(work) as result, pytest.raises(UserError, match=message):
        result()


def test_leaving_the_block_ends_the_process():
    before = set(multiprocessing.active_children())
    with meanwhile(partial(time.sleep, 600)):
        (child,) = set(multiprocessing.active_children()) - before
    assert not child.is_alive()

from contextlib import closing
from functools import partial

from gridagent.daemon import backoff
from gridagent.daemon.chores import Chores
from gridagent.daemon.worker import Worker
from support.waiting import wait_for


class Failing:
    name = "failing"

    def __init__(self):
        self.due, self.retries = True, []

    def chore(self, now, models, retry=False):
        self.retries.append(retry)
        return partial(int, "nonsense") if self.due else None


def test_a_failure_is_retried_and_reported_only_while_its_work_is_due(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_SECONDS", 0.01)
    role = Failing()
    with closing(Worker()) as worker:
        chores = Chores(worker)
        wait_for(lambda: chores.tick([role], None) or len(role.retries) == 2)
        assert role.retries == [False, True]
        assert "nonsense" in chores.problems["failing"]
        role.due = False
        wait_for(lambda: chores.tick([role], None) or not chores.problems)

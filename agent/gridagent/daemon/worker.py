"""Runs heavy work, one job at a time, in a low-priority child process that is gone while there is none.

Jobs and results cross a private pipe between two processes of one program, so they are pickled.
"""

import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from gridagent.core.errors import UserError
from gridagent.core.host import heap

P = ParamSpec("P")
T = TypeVar("T")

IDLE_SECONDS = 30.0
JOB_SECONDS = 3600.0


class WorkerDiedError(UserError):
    pass


@dataclass
class _Job:
    call: bytes
    future: Future[Any]


class Worker:
    def __init__(self, idle_seconds: float = IDLE_SECONDS, job_seconds: float = JOB_SECONDS) -> None:
        self._idle_seconds = idle_seconds
        self._job_seconds = job_seconds
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._child: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="worker", daemon=True)
        self._thread.start()

    def submit(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """`function` is at module level. The future's callbacks run on the worker's thread."""
        future: Future[T] = Future()
        self._jobs.put(_Job(pickle.dumps((function, args, kwargs)), future))
        return future

    def close(self) -> None:
        """Abandons the running job and those that wait; their futures are never completed."""
        self._closed = True
        self._jobs.put(None)
        while self._thread.is_alive():
            if child := self._child:
                child.kill()
            self._thread.join(0.1)

    def _serve(self) -> None:
        while not self._closed:
            try:
                self._do(self._jobs.get(timeout=self._idle_seconds if self._child else None))
            except queue.Empty:
                self._end_child()
        self._end_child()

    def _do(self, job: _Job | None) -> None:
        """A call and its result may each hold a whole model, so neither is kept longer than it is needed."""
        if job and job.future.set_running_or_notify_cancel():
            result, error = self._run(job)
            if self._closed:
                return
            if error:
                job.future.set_exception(error)
            else:
                job.future.set_result(result)

    def _run(self, job: _Job) -> tuple[Any, BaseException | None]:
        if self._child and self._child.poll() is not None:
            self._end_child()
        try:
            child = self._child = self._child or _start_child()
        except OSError as error:
            return None, WorkerDiedError(f"the training process cannot start ({error.strerror})")
        assert child.stdin
        assert child.stdout
        overdue = threading.Timer(self._job_seconds, child.terminate)
        overdue.daemon = True
        overdue.start()
        try:
            pickle.dump(job.call, child.stdin)
            job.call = b""
            child.stdin.flush()
            answer: tuple[Any, BaseException | None] = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._end_child()
            return None, WorkerDiedError(
                f"the training process ended with status {child.returncode}; "
                "if this repeats, it may be short of memory: lower [training] history_mib"
            )
        finally:
            overdue.cancel()
        return answer

    def _end_child(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            with suppress(OSError):
                child.communicate()
            child.wait()


def _start_child() -> subprocess.Popen[bytes]:
    # The daemon's thrift with memory would slow training.
    environment = {k: v for k, v in os.environ.items() if k not in ("NOTIFY_SOCKET", heap.VARIABLE)}
    verbose = logging.getLogger("gridagent").isEnabledFor(logging.DEBUG)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "gridagent.daemon.child", *["--verbose"] * verbose],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **environment},
        process_group=0,  # Ctrl-C is for the daemon, which then ends the child
    )

"""Give part of a study to a second process, since these small networks train on one core."""

import multiprocessing
import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TypeVar, cast

from gridagent.core.errors import UserError

T = TypeVar("T")


@contextmanager
def meanwhile(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Starts `work`, and yields a function that waits for its result. Leaving the block ends the process.

    The standard pools would not do: one hangs when its worker is killed, and the other cannot be stopped.
    """
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe(duplex=False)
    # Pickled here, or `start` would wait while the child imports what the work needs.
    child = spawn.Process(target=_serve, args=(pickle.dumps(work), theirs))
    child.start()
    theirs.close()

    def result() -> T:
        try:
            answer = ours.recv()
        except EOFError:
            raise UserError(
                "the second training process ended early; check that memory is not short"
            ) from None
        if isinstance(answer, UserError):
            raise answer
        return cast(T, answer)

    try:
        yield result
    finally:
        child.kill()
        child.join()
        ours.close()


def _serve(work: bytes, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends this process
    try:
        answer = pickle.loads(work)()
    except UserError as error:
        answer = error
    with suppress(BrokenPipeError):
        parent.send(answer)

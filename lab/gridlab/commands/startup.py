import atexit
import gc


def collect_seldom() -> None:
    """Torch brings a host of objects that never die. Searching them for garbage takes most of a second."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

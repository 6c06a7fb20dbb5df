"""Text for people. Quick to import."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Text from a file, a device or a peer, on one line and unable to steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def describe_class(event_class: str | None, confidence: float | None) -> str:
    """What follows an alert's message."""
    if event_class is None:
        return ""
    return f" [{event_class}]" if confidence is None else f" [{event_class}, {confidence:.0%}]"


def describe_others(channels: Sequence[str], message: str) -> str:
    """What follows an alert's message, if that names only the first of its channels."""
    return f"; also {', '.join(channels[1:])}" if channels[1:] and message.startswith(channels[0]) else ""

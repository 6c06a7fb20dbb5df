"""Text for people. Quick to import."""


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

"""Making users' text safe to show."""


def printable(text: str) -> str:
    """Return the text with a space in place of each control character."""
    return "".join(letter if letter.isprintable() else " " for letter in text)

"""Making a user's text safe to show."""


def printable(text: str) -> str:
    """Spell out control characters, which could drive a terminal and are illegal in XML."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

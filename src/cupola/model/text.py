"""Fits text into messages."""


def shorten(text: str, limit: int) -> str:
    """Returns at most `limit` characters, which end in "..." if any were cut."""
    return text if len(text) <= limit else text[: limit - len("...")] + "..."

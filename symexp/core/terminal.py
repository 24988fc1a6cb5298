"""Text for a terminal."""

import sys


def printable(text: str) -> str:
    """Spell out control characters, so that a model's or a server's text cannot drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.1 else f"${amount:.4f}"


def tell(text: str) -> None:
    """Progress, warnings and errors go to standard error; results go to standard output."""
    print(printable(text), file=sys.stderr, flush=True)

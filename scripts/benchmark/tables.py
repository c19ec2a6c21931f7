"""What the cases put in their tables."""

from statistics import median

Row = dict[str, str]


def ratio(figures: list[float], bases: list[float]) -> str:
    """The median over the rounds, then the least and the most."""
    ratios = [figure / base for figure, base in zip(figures, bases, strict=True)]
    return "" if figures == bases else f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"

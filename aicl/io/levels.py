"""Measurements of any range as the 256 levels of a screen. A pixel with no data is NaN, and comes out black."""

import numpy as np
from numpy.typing import NDArray

from aicl.errors import UnreadableImage
from aicl.questions import Floats

# The lowest or highest value stands for "no data" if its gap to the others is this many times their whole range.
SENTINEL_GAP = 4


def stretched(levels: Floats) -> NDArray[np.uint8]:
    """Over their own range. `levels` is overwritten."""
    low, high = value_range(levels)
    return scaled(levels, low, high)


def scaled(levels: Floats, black: float, white: float) -> NDArray[np.uint8]:
    """`levels` is overwritten."""
    low, high = _ends(levels, is_data := np.isfinite(levels))
    levels[~is_data] = black
    levels.clip(min(black, white), max(black, white), out=levels)
    levels *= (scale := 255 / (white - black) if white != black else 0)
    levels -= black * scale
    pixels = np.rint(levels, out=levels).clip(0, 255, out=levels).astype(np.uint8)
    if low < high and pixels.min() == pixels.max():
        raise UnreadableImage(
            f"its values, from {low:g} to {high:g}, all show as one shade; check its bit depth and window"
        )
    return pixels


def value_range(levels: Floats) -> tuple[float, float]:
    """Without a value such as -9999, which files often use for "no data" without saying so."""
    low, high = _ends(levels, np.isfinite(levels))
    inner_low, inner_high = _ends(levels, (levels > low) & (levels < high))
    reach = SENTINEL_GAP * (inner_high - inner_low) or np.inf
    return inner_low if inner_low - low > reach else low, inner_high if high - inner_high > reach else high


def _ends(levels: Floats, where: NDArray[np.bool]) -> tuple[float, float]:
    if not where.any():
        return 0, 0
    return float(levels.min(where=where, initial=np.inf)), float(levels.max(where=where, initial=-np.inf))

"""Random numbers that depend only on a seed and a position, and so not on the threads."""

from .._runtime import jit, unsigned


@jit(inline=True)
def uniform(seed: int, position: int) -> float:
    """Give the number at a position in a seed's stream of numbers in [0, 1), by SplitMix64."""
    bits = unsigned(seed) + unsigned(position + 1) * unsigned(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> unsigned(30)) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> unsigned(27)) * unsigned(0x94D049BB133111EB)
    bits = bits ^ bits >> unsigned(31)
    return (bits >> unsigned(11)) * 2.0**-53


@jit(inline=True)
def derived_seed(seed: int, position: int) -> int:
    """Give the seed of a new stream. The bits are inverted to avoid the seed's own numbers."""
    return int(uniform(~seed, position) * 2.0**53)

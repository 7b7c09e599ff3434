"""Counts the classes predicted for each point over many rounds."""

from .._runtime import Array, jit


@jit()
def tally_rounds(
    predictions: Array, scored: Array, truth: Array, counts: Array, mains: Array, sums: Array
) -> None:
    """Add a batch of rounds to the counts, and sum each round's hits over the points.

    Shapes: `predictions` (rounds, points, settings); `scored` (rounds, points); `truth`
    (points, classes), the chance of each label; `counts` (points, settings, classes); `mains`
    (points, settings), the most predicted class so far, and the lowest among ties. `sums` is
    (2, rounds, settings), for the hits of the prediction and of the main prediction.
    """
    n_rounds, n_points, n_settings = predictions.shape
    for point in range(n_points):
        chances, main, tallies = truth[point], mains[point], counts[point]
        for r in range(n_rounds):
            if scored[r, point]:
                for s in range(n_settings):
                    label, best = predictions[r, point, s], main[s]
                    count = tallies[s, label] + 1
                    tallies[s, label] = count
                    if label != best and count + (label < best) > tallies[s, best]:
                        main[s] = best = label
                    sums[0, r, s] += chances[label]
                    sums[1, r, s] += chances[best]

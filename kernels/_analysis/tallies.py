"""Adds up what many rounds predict for each point."""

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


@jit()
def tally_pairs(
    predictions: Array, scored: Array, truth: Array, squared: bool, by_point: Array, by_pair: Array
) -> None:
    """Add the loss and the variance of each pair of rounds, both of which scored the same points.

    Shapes are as in `tally_rounds`, but under `squared` loss `truth` has one column. `by_point` is
    (2, points, settings) and `by_pair` (2, pairs, settings).
    """
    n_rounds, n_points, n_settings = predictions.shape
    for pair in range(n_rounds // 2):
        for point in range(n_points):
            if scored[2 * pair, point]:
                target = truth[point]
                for s in range(n_settings):
                    a, b = predictions[2 * pair, point, s], predictions[2 * pair + 1, point, s]
                    if squared:
                        loss = ((a - target[0]) ** 2 + (b - target[0]) ** 2) / 2
                        variance = (float(a) - float(b)) ** 2 / 2
                    else:
                        loss, variance = 1 - (target[int(a)] + target[int(b)]) / 2, (a != b) / 2
                    by_point[0, point, s] += loss
                    by_point[1, point, s] += variance
                    by_pair[0, pair, s] += loss
                    by_pair[1, pair, s] += variance

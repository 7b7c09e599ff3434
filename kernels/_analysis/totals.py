"""Adds a batch of rounds to the running totals of a bias-variance decomposition.

A round is one training set, a point is one test row, and a setting is one value of the parameter
that varies. Both kernels read the same three arrays:

- `predictions` (n_rounds, n_points, n_settings): numbers, or class codes.
- `is_scored` (n_rounds, n_points): whether the round predicted the point.
- `truth` (n_points, n_classes): each class's probability. For regression it has one column, which
  holds the target.
"""

from .._runtime import Array, jit


@jit()
def add_class_counts(
    predictions: Array,
    is_scored: Array,
    truth: Array,
    class_counts: Array,
    main_classes: Array,
    round_accuracy: Array,
    round_main_accuracy: Array,
) -> None:
    """Count how often each class is predicted, and keep track of the most common one.

    `class_counts` is (n_points, n_settings, n_classes). `main_classes` (n_points, n_settings) holds
    the most common class so far, and the lowest among ties. The last two arrays are (n_rounds,
    n_settings). They sum over the points the chance that the prediction is right, and the chance
    that the main class is.
    """
    n_rounds, n_points, n_settings = predictions.shape
    for point in range(n_points):
        probabilities = truth[point]
        counts = class_counts[point]
        for round_ in range(n_rounds):
            if not is_scored[round_, point]:
                continue
            for setting in range(n_settings):
                predicted = predictions[round_, point, setting]
                counts[setting, predicted] += 1
                main = main_classes[point, setting]
                lead = counts[setting, predicted] - counts[setting, main]
                if lead > 0 or (lead == 0 and predicted < main):
                    main = predicted
                    main_classes[point, setting] = main
                round_accuracy[round_, setting] += probabilities[predicted]
                round_main_accuracy[round_, setting] += probabilities[main]


@jit(inline=True)
def _loss_and_variance(
    first: float, second: float, truth: Array, is_squared_loss: bool
) -> tuple[float, float]:
    """Give the mean loss of two predictions of one point, and their estimate of the variance."""
    if is_squared_loss:
        loss = ((first - truth[0]) ** 2 + (second - truth[0]) ** 2) / 2
        variance = (float(first) - float(second)) ** 2 / 2
    else:
        loss = 1 - (truth[int(first)] + truth[int(second)]) / 2
        variance = 0.5 if first != second else 0.0
    return loss, variance


@jit()
def add_pairs(
    predictions: Array,
    is_scored: Array,
    truth: Array,
    is_squared_loss: bool,
    point_loss: Array,
    point_variance: Array,
    pair_loss: Array,
    pair_variance: Array,
) -> None:
    """Sum the loss and the variance of each pair of consecutive rounds, by point and by pair.

    Both rounds of a pair scored the same points. The sums by point are (n_points, n_settings), and
    those by pair are (n_rounds / 2, n_settings).
    """
    n_rounds, n_points, n_settings = predictions.shape
    for pair in range(n_rounds // 2):
        for point in range(n_points):
            if not is_scored[2 * pair, point]:
                continue
            point_truth = truth[point]
            for setting in range(n_settings):
                first = predictions[2 * pair, point, setting]
                second = predictions[2 * pair + 1, point, setting]
                loss, variance = _loss_and_variance(first, second, point_truth, is_squared_loss)
                point_loss[point, setting] += loss
                point_variance[point, setting] += variance
                pair_loss[pair, setting] += loss
                pair_variance[pair, setting] += variance

"""The command line's grammar."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from .. import __version__

_METRICS = (
    *("minkowski", "euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "inner_product"),
    *("correlation", "haversine", "nan_euclidean", "hamming", "jaccard", "canberra", "braycurtis"),
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        # An abbreviation that worked today could stop working when a flag is added.
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastml: error: {message}\nSee {self.prog} --help.\n")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def _count_or_auto(text: str) -> int | str:
    return text if text == "auto" else _count(text)


def _number_below(limit: float, wanted: str) -> Callable[[str], float]:
    """Make a type for numbers above 0. A `limit` of NaN lets infinity in too."""

    def number(text: str) -> float:
        with suppress(ValueError):
            if float(text) > 0 and not float(text) >= limit:
                return float(text)
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return number


def _depth(text: str) -> int | str:
    return text if text == "none" else _count(text)


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in ("tab", r"\t") else text
    if text != "spaces" and (
        len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'
    ):
        raise argparse.ArgumentTypeError(
            f"expected one ASCII character, tab or spaces, got {text!r}"
        )
    return delimiter


def _add_columns(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar="COLUMN", help=help)


def _add_table(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument(
        "data", metavar=name, help="a CSV, TSV, Parquet or npy file, or a Parquet folder"
    )
    _add_columns(parser, "--drop", "columns that are not features")
    add = parser.add_argument_group("reading CSV and TSV").add_argument
    add("--encoding", default="utf-8", help="default: utf-8")
    add("--delimiter", type=_delimiter, help="a character, tab or spaces (default: found)")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help=". or , (default: found from the cells)",
    )
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns (default: found from the rows below it)",
    )


def _add_saved_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="from fastml fit or fastml.save")
    parser.add_argument(
        "--allow-pickle", action="store_true", help="take a joblib file, which can run any code"
    )


def _add_model_options(parser: argparse.ArgumentParser, k_help: str, rounds_help: str) -> None:
    add = parser.add_argument
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add(
        "--model", required=True, choices=["knn", "knn-regressor", "adaboost", "adaboost-regressor"]
    )
    add("--standardize", action="store_true", help="scale each number to mean 0 and variance 1")
    add("--missing", choices=["median"], help="fill the gaps in columns of numbers")
    add("--class-weight", metavar="WEIGHTS", help="balanced, or LABEL=WEIGHT,LABEL=WEIGHT")
    add("--seed", type=int, default=0, help="for whatever is drawn at random (default: 0)")
    add = parser.add_argument_group("kNN").add_argument
    add("-k", type=_count_or_auto, help=k_help)
    add(
        "-p",
        type=_number_below(math.nan, "a number above 0, or inf"),
        help="the Minkowski power, or inf (default: 2)",
    )
    add(
        "--metric",
        choices=_METRICS,
        metavar="NAME",
        help=f"{', '.join(_METRICS)} (default: minkowski)",
    )
    add("--weights", choices=["uniform", "distance"], help="of the votes (default: uniform)")
    add = parser.add_argument_group("AdaBoost").add_argument
    add("--rounds", type=_count, help=rounds_help)
    add("--depth", type=_depth, help="of each tree, or none (default: 1, and 3 for regression)")
    add("--algorithm", choices=["auto", "discrete", "real"], help="default: auto")
    add(
        "--learning-rate",
        type=_number_below(math.inf, "a number above 0"),
        metavar="RATE",
        help="default: 1",
    )


def build_parser() -> argparse.ArgumentParser:
    """Give the parser. Its result's `runs` names the module and function to call."""
    parser = _Parser(prog="fastml", description="Fast, exact kNN and AdaBoost on the CPU.")
    parser.add_argument("--version", action="version", version=f"fastml {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, runs: tuple[str, str], description: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=description, description=description)
        subparser.set_defaults(runs=runs)
        return subparser

    fit = command("fit", ("training", "fit"), "fit a model to a table, and save it")
    _add_table(fit, "TRAIN")
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    fit.add_argument(
        "--holdout",
        type=_number_below(1, "a fraction between 0 and 1"),
        metavar="FRACTION",
        help="first score on this share of the rows, having fitted on the rest",
    )
    _add_model_options(
        fit,
        "neighbours, or auto to choose by leave-one-out (default: 5)",
        "rounds of boosting (default: 50)",
    )

    predict = command(
        "predict", ("prediction", "predict"), "predict each row of a file of any size"
    )
    _add_saved_model(predict)
    _add_table(predict, "INPUT")
    predict.add_argument(
        "-o", "--output", help="a CSV, Parquet or npy file (default: CSV on standard output)"
    )
    predict.add_argument("--proba", action="store_true", help="add each class's probability")
    _add_columns(predict, "--keep", "columns to copy to the output")
    predict.add_argument(
        "--on-bad-row",
        choices=["error", "null"],
        default="error",
        help="stop (default), or leave the prediction empty",
    )

    score = command("score", ("scoring", "score"), "score a model on a labelled file of any size")
    _add_saved_model(score)
    _add_table(score, "FILE")
    score.add_argument("--target", required=True, metavar="COLUMN", help="the right answers")
    score.add_argument(
        "--on-bad-row",
        choices=["error", "skip"],
        default="error",
        help="stop (default), or leave it out",
    )

    study = command(
        "bias-variance",
        ("training", "bias_variance"),
        "split the error into bias and variance, over k or rounds",
    )
    _add_table(study, "DATA")
    _add_model_options(
        study, "the most neighbours (default: 30)", "the most rounds of boosting (default: 50)"
    )
    study.add_argument("--resamples", type=_count, default=200, help="training sets (default: 200)")
    study.add_argument("--plot", metavar="FILE", help="also draw the curve, as PNG, SVG or PDF")

    command("demo", ("demo", "demo"), "classify handwritten digits, beside scikit-learn")
    warmup = command("warmup", ("service", "warmup"), "compile the kernels ahead of time")
    warmup.add_argument(
        "kinds",
        nargs="*",
        metavar="KIND",
        help="neighbors, sparse, boosting or analysis (default: all)",
    )
    warmup.add_argument("--jobs", type=_count, help="processes (default: one for each core)")
    command(
        "info", ("service", "info"), "print versions, the vector width, threading and the cache"
    )
    return parser

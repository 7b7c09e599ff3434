"""The command line's grammar."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from .. import __version__

_MODELS = [kind + task for kind in ("knn", "gradient", "adaboost") for task in ("", "-regressor")]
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


def _count_or(word: str) -> Callable[[str], int | str]:
    return lambda text: text if text == word else _count(text)


def _number_below(limit: float, wanted: str) -> Callable[[str], float]:
    """Make a type for numbers above 0. A `limit` of NaN lets infinity in too."""

    def number(text: str) -> float:
        with suppress(ValueError):
            if float(text) > 0 and not float(text) >= limit:
                return float(text)
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return number


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in ("tab", r"\t") else text
    if text == "spaces" or (len(delimiter) == 1 and delimiter.isascii() and text not in '"\r\n'):
        return delimiter
    raise argparse.ArgumentTypeError(f"expected one ASCII character, tab or spaces, got {text!r}")


def _add_list(parser: Any, flag: str, help: str, item: str = "COLUMN") -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar=item, help=help)


def _add_table(parser: argparse.ArgumentParser, name: str, fate: str) -> None:
    add, either = parser.add_argument, argparse.BooleanOptionalAction
    add("data", metavar=name, help="a CSV, TSV, xlsx, Parquet or npy file, or a Parquet folder")
    _add_list(parser, "--drop", "columns that are not features")
    _add_list(parser, "--na", "what else stands for a missing cell", "MARKER")
    add("--on-bad-row", choices=["error", fate], default="error", help="default: error")
    add = parser.add_argument_group(
        "reading text (default: as found, or as in training)"
    ).add_argument
    add("--encoding", help="default: utf-8")
    add("--delimiter", type=_delimiter, help="a character, tab or spaces")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or ,")
    add("--header", action=either, help="whether the first row names the columns")


def _add_saved_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="from fastml fit or fastml.save")
    add("--allow-pickle", action="store_true", help="take a joblib file, which can run any code")


def _add_training(parser: argparse.ArgumentParser, k_help: str, rounds_help: str) -> None:
    _add_table(parser, "TRAIN", "skip")
    add, either = parser.add_argument, argparse.BooleanOptionalAction
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("--model", required=True, choices=_MODELS)
    _add_list(parser, "--numbers", "columns to read as numbers")
    _add_list(parser, "--categories", "columns to read as categories")
    add("--group", metavar="COLUMN", help="rows that share its value are held out together")
    add("--standardize", action=either, help="scale the numbers (default: if that helps a kNN)")
    add("--missing", choices=["median"], help="fill the gaps in columns of numbers")
    add("--class-weight", metavar="WEIGHTS", help="balanced, or LABEL=WEIGHT,LABEL=WEIGHT")
    add("--seed", type=int, default=0, help="for whatever is drawn at random (default: 0)")
    add = parser.add_argument_group("kNN").add_argument
    add("-k", type=_count_or("auto"), help=k_help)
    add(
        "-p", type=_number_below(math.nan, "a number above 0, or inf"), help="Minkowski's power (2)"
    )
    add("--metric", choices=_METRICS, metavar="NAME", help=", ".join(_METRICS))
    add("--weights", choices=["uniform", "distance"], help="of the votes (default: uniform)")
    add = parser.add_argument_group("boosting (default: the estimator's)").add_argument
    add("--rounds", type=_count, help=rounds_help)
    add("--depth", type=_count_or("none"), help="of each tree, or none")
    add("--learning-rate", type=_number_below(math.inf, "a number above 0"), metavar="RATE")
    add("--min-leaf", type=_count, metavar="ROWS", help="the fewest rows in a leaf")
    add("--patience", type=_count, metavar="ROUNDS", help="stop after so many bring no gain")
    add("--algorithm", choices=["auto", "discrete", "real"], help="of adaboost")


def build_parser() -> argparse.ArgumentParser:
    """Give the parser. Its result's `runs` names the module and function to call."""
    parser = _Parser(prog="fastml", description="Fast, exact kNN and boosting on the CPU.")
    parser.add_argument("--version", action="version", version=f"fastml {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, description: str) -> tuple[Any, Any]:
        subparser = commands.add_parser(name, help=description, description=description)
        subparser.set_defaults(runs=(module, name.replace("-", "_")))
        return subparser, subparser.add_argument

    fit, add = command("fit", "training", "fit a model to a table, and save it")
    _add_training(fit, "neighbours (5), or auto to choose by leave-one-out", "rounds of boosting")
    add("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    share = _number_below(1, "a fraction between 0 and 1")
    add("--holdout", type=share, metavar="FRACTION", help="first score on this share of the rows")

    predict, add = command("predict", "prediction", "predict each row of a file of any size")
    _add_saved_model(predict)
    _add_table(predict, "INPUT", "null")
    add("-o", "--output", help="a CSV, Parquet or npy file (default: CSV on standard output)")
    add("--proba", action="store_true", help="add each class's probability")
    _add_list(predict, "--keep", "columns to copy to the output")

    score, add = command("score", "scoring", "score a model on a labelled file of any size")
    _add_saved_model(score)
    _add_table(score, "FILE", "skip")
    add("--target", metavar="COLUMN", help="the right answers (default: as in training)")

    study, add = command("bias-variance", "training", "split the error into bias and variance")
    _add_training(study, "the most neighbours (default: 30)", "the most rounds of boosting")
    add("--resamples", type=_count, default=200, help="training sets (default: 200)")
    add("--plot", metavar="FILE", help="also draw the curve, as PNG, SVG or PDF")

    command("demo", "demo", "classify handwritten digits, beside scikit-learn")
    _, add = command("warmup", "service", "compile the kernels ahead of time")
    add("kinds", nargs="*", metavar="KIND", help="neighbors, sparse, boosting or analysis (all)")
    add("--jobs", type=_count, help="processes (default: one for each core)")
    command("info", "service", "print versions, the vector width, threading and the cache")
    return parser

"""Defines the subcommands and their flags."""

import codecs
import math
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from typing import Any, NoReturn

from .. import __version__

_MODELS = (
    "knn",
    "knn-regressor",
    "gradient",
    "gradient-regressor",
    "adaboost",
    "adaboost-regressor",
)
_METRICS = (
    "minkowski",
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "inner_product",
    "correlation",
    "haversine",
    "nan_euclidean",
    "hamming",
    "jaccard",
    "canberra",
    "braycurtis",
)


class _Parser(ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        # An abbreviation that works today could stop working when a flag is added.
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastml: error: {message}\nSee {self.prog} --help.\n")


def build_parser() -> ArgumentParser:
    """Make the parser. The parsed arguments name the `module` and the `function` to run."""
    parser = _Parser(prog="fastml", description="Fast, exact kNN and boosting on the CPU.")
    parser.add_argument("--version", action="version", version=f"fastml {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, description: str) -> ArgumentParser:
        subparser = commands.add_parser(name, help=description, description=description)
        subparser.set_defaults(module=module, function=name.replace("-", "_"))
        return subparser

    _define_fit(command("fit", "training", "fit a model to a table, and save it"))
    _define_predict(command("predict", "prediction", "predict each row of a file of any size"))
    _define_score(command("score", "prediction", "score a model on a labelled file of any size"))
    _define_bias_variance(
        command("bias-variance", "training", "split the error into bias and variance")
    )
    command("demo", "demo", "classify handwritten digits, and compare with scikit-learn")
    _define_warmup(command("warmup", "service", "compile the kernels ahead of time"))
    command("info", "service", "print versions, the vector width, threading and the cache")
    return parser


def _define_fit(parser: ArgumentParser) -> None:
    _add_training_flags(parser)
    _add_knn_flags(parser, k_help="neighbours (default: 5), or auto to choose by leave-one-out")
    _add_boosting_flags(parser, rounds_help="rounds of boosting")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    parser.add_argument(
        "--holdout",
        type=_fraction,
        metavar="FRACTION",
        help="first hold out this share of the rows, and print the scores on them",
    )


def _define_predict(parser: ArgumentParser) -> None:
    _add_model_file(parser)
    _add_table_flags(parser, "INPUT", "null", "stop at a bad row, or leave its prediction empty")
    parser.add_argument(
        "-o", "--output", help="a CSV, Parquet or npy file (default: CSV on standard output)"
    )
    parser.add_argument("--proba", action="store_true", help="add each class's probability")
    _add_list(parser, "--keep", "columns to copy to the output")


def _define_score(parser: ArgumentParser) -> None:
    _add_model_file(parser)
    _add_table_flags(parser, "FILE", "skip", "stop at a bad row, or leave it out")
    parser.add_argument(
        "--target", metavar="COLUMN", help="the column of right answers (default: as in training)"
    )


def _define_bias_variance(parser: ArgumentParser) -> None:
    _add_training_flags(parser)
    _add_knn_flags(parser, k_help="the largest number of neighbours (default: 30)")
    _add_boosting_flags(parser, rounds_help="the largest number of rounds")
    parser.add_argument(
        "--resamples", type=_count, default=200, help="training sets to draw (default: 200)"
    )
    parser.add_argument("--plot", metavar="FILE", help="also draw the curve, as PNG, SVG or PDF")


def _define_warmup(parser: ArgumentParser) -> None:
    parser.add_argument(
        "kinds",
        nargs="*",
        metavar="KIND",
        help="neighbors, sparse, boosting or analysis (default: all)",
    )
    _add_list(
        parser,
        "--levels",
        "also compile for these instruction sets, such as avx2, or for all",
        "LEVEL",
    )
    parser.add_argument("--jobs", type=_count, help="processes (default: one for each core)")


def _add_list(parser: ArgumentParser, flag: str, help: str, item: str = "COLUMN") -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar=item, help=help)


def _add_model_file(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from fastml fit or fastml.save")
    parser.add_argument(
        "--allow-pickle", action="store_true", help="accept a joblib file, which can run any code"
    )


def _add_table_flags(
    parser: ArgumentParser, metavar: str, bad_row_choice: str, bad_row_help: str
) -> None:
    parser.add_argument(
        "data",
        metavar=metavar,
        help="a CSV, TSV, xlsx, Parquet or npy file, a Parquet folder, or - for standard input",
    )
    _add_list(parser, "--drop", "columns that are not features")
    _add_list(parser, "--na", "more texts that stand for a missing cell", item="MARKER")
    parser.add_argument(
        "--on-bad-row",
        choices=["error", bad_row_choice],
        default="error",
        help=f"{bad_row_help} (default: error)",
    )
    text = parser.add_argument_group("reading text (default: as the file shows)")
    text.add_argument("--encoding", type=_encoding, default="utf-8", help="default: utf-8")
    text.add_argument("--delimiter", type=_delimiter, help="one character, or tab, or spaces")
    text.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,"
    )
    text.add_argument(
        "--date-order", choices=["dmy", "mdy", "ymd"], help="of day, month and year in 03/04/05"
    )
    text.add_argument(
        "--header", action=BooleanOptionalAction, help="whether the first row names the columns"
    )


def _add_training_flags(parser: ArgumentParser) -> None:
    _add_table_flags(parser, "TRAIN", "skip", "stop at a bad row, or leave it out")
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    parser.add_argument("--model", required=True, choices=_MODELS)
    _add_list(parser, "--numbers", "columns to read as numbers")
    _add_list(parser, "--categories", "columns to read as categories")
    parser.add_argument(
        "--group", metavar="COLUMN", help="rows that share its value are held out together"
    )
    parser.add_argument(
        "--standardize",
        action=BooleanOptionalAction,
        help="scale the numeric columns (default: only if that helps a kNN)",
    )
    parser.add_argument("--missing", choices=["median"], help="fill in missing numbers")
    parser.add_argument(
        "--class-weight", metavar="WEIGHTS", help="balanced, or LABEL=WEIGHT,LABEL=WEIGHT"
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: 0)")


def _add_knn_flags(parser: ArgumentParser, k_help: str) -> None:
    knn = parser.add_argument_group("kNN")
    knn.add_argument("-k", type=_count_or("auto"), help=k_help)
    knn.add_argument(
        "-p",
        type=_number("a number above 0, or inf", lambda value: value > 0),
        help="the power of the Minkowski distance (default: 2)",
    )
    knn.add_argument("--metric", choices=_METRICS, metavar="NAME", help=", ".join(_METRICS))
    knn.add_argument(
        "--weights",
        choices=["uniform", "distance"],
        help="how the neighbours are weighted (default: uniform)",
    )
    knn.add_argument(
        "--recall",
        type=_number("a share above 0 and at most 1, such as 0.95", lambda value: 0 < value <= 1),
        help="search approximately, and find this share of the neighbours (default: exact)",
    )


def _add_boosting_flags(parser: ArgumentParser, rounds_help: str) -> None:
    boosting = parser.add_argument_group("boosting (default: the estimator's)")
    boosting.add_argument("--rounds", type=_count, help=rounds_help)
    boosting.add_argument(
        "--depth", type=_count_or("none"), help="the depth of each tree, or none for no limit"
    )
    boosting.add_argument(
        "--learning-rate",
        type=_number("a number above 0", lambda value: 0 < value < math.inf),
        metavar="RATE",
        help="the factor by which each round is shrunk",
    )
    boosting.add_argument(
        "--min-leaf", type=_count, metavar="ROWS", help="the fewest rows in a leaf"
    )
    boosting.add_argument(
        "--patience",
        type=_count,
        metavar="ROUNDS",
        help="stop after so many rounds with no gain on held-out rows",
    )
    boosting.add_argument(
        "--algorithm", choices=["auto", "discrete", "real"], help="the variant of AdaBoost"
    )
    boosting.add_argument(
        "--loss",
        metavar="NAME",
        help="for gradient-regressor: squared_error, absolute_error, poisson, or another loss",
    )
    boosting.add_argument(
        "--quantile",
        type=_fraction,
        metavar="FRACTION",
        help="for gradient-regressor: predict this quantile, such as 0.9",
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def _count_or(word: str) -> Callable[[str], int | str]:
    return lambda text: text if text == word else _count(text)


def _number(description: str, is_valid: Callable[[float], bool]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not is_valid(value):
            raise ArgumentTypeError(f"expected {description}, got {text!r}")
        return value

    return parse


def _fraction(text: str) -> float:
    return _number("a fraction between 0 and 1", lambda value: 0 < value < 1)(text)


def _encoding(text: str) -> str:
    try:
        codecs.lookup(text)
    except LookupError:
        raise ArgumentTypeError(f"expected a name such as cp1252 or utf-16, got {text!r}") from None
    return text


def _delimiter(text: str) -> str:
    if text in ("tab", r"\t"):
        return "\t"
    if text == "spaces" or (len(text) == 1 and text.isascii() and text not in '"\r\n'):
        return text
    raise ArgumentTypeError(f"expected one ASCII character, tab or spaces, got {text!r}")

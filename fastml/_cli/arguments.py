"""The command line's grammar."""

import argparse
from typing import Any, NoReturn

from .. import __version__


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


def _power(text: str) -> float:
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, or inf, got {text!r}")


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in ("tab", r"\t") else text
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one ASCII character, or tab, got {text!r}")
    return delimiter


def _add_text_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading CSV and TSV")
    group.add_argument("--encoding", default="utf-8", help="default: utf-8")
    group.add_argument("--delimiter", type=_delimiter, help="default: found from the header")
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help=". or , (default: found from the cells)",
    )


def _add_model_options(parser: argparse.ArgumentParser, k_help: str, rounds_help: str) -> None:
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    parser.add_argument("--model", required=True, choices=["knn", "knn-regressor", "adaboost"])
    parser.add_argument("-k", type=_count_or_auto, help=k_help)
    parser.add_argument("-p", type=_power, help="the Minkowski power, or inf (default: 2)")
    parser.add_argument("--rounds", type=_count, help=rounds_help)
    parser.add_argument(
        "--standardize", action="store_true", help="scale each column to mean 0 and variance 1"
    )
    parser.add_argument(
        "--drop",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns that are not features",
    )
    _add_text_options(parser)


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
    fit.add_argument("data", metavar="TRAIN", help="a CSV, TSV, Parquet or npy file")
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    _add_model_options(
        fit,
        "neighbours, or auto to choose by leave-one-out (default: 5)",
        "rounds of boosting (default: 50)",
    )

    predict = command(
        "predict", ("prediction", "predict"), "predict each row of a file of any size"
    )
    predict.add_argument("model", metavar="MODEL", help="from fastml fit or fastml.save")
    predict.add_argument("data", metavar="INPUT", help="a CSV, TSV, Parquet or npy file")
    predict.add_argument(
        "-o", "--output", help="a CSV, Parquet or npy file (default: CSV on standard output)"
    )
    predict.add_argument("--proba", action="store_true", help="add each class's probability")
    predict.add_argument(
        "--keep",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns to copy to the output",
    )
    predict.add_argument(
        "--on-bad-row",
        choices=["error", "null"],
        default="error",
        help="stop (default), or leave the prediction empty",
    )
    _add_text_options(predict)

    study = command(
        "bias-variance",
        ("training", "bias_variance"),
        "split the error into bias and variance, over k or rounds",
    )
    study.add_argument("data", metavar="DATA", help="a CSV, TSV, Parquet or npy file")
    _add_model_options(
        study, "the most neighbours (default: 30)", "the most rounds of boosting (default: 50)"
    )
    study.add_argument(
        "--resamples", type=_count, default=200, help="bootstrap samples (default: 200)"
    )
    study.add_argument("--seed", type=int, default=0, help="default: 0")
    study.add_argument("--plot", metavar="FILE", help="also draw the curve, as PNG, SVG or PDF")

    command("demo", ("demo", "demo"), "classify handwritten digits, beside scikit-learn")
    command("warmup", ("service", "warmup"), "compile every kernel into Numba's cache")
    command(
        "info", ("service", "info"), "print versions, the vector width, threading and the cache"
    )
    return parser

"""Turns a column into class labels that come back as they were typed."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels._runtime import Array
from .numbers import any_numbers, is_text, plain_integers, trimmed, without
from .source import folded, listed, warn


def _values(labels: Any) -> tuple[Array, bool]:
    """Read labels as numbers, and say whether all are that, or missing."""
    values = any_numbers(labels.cast(pa.string()))
    return values, bool(np.isfinite(values).any() and not np.isinf(values).any())


def present(column: Any, markers: list[str], classes: list[Any]) -> Any:
    """Give null for each missing label. Among words, NA may be Namibia, and - a class."""
    labels, known = trimmed(column), list(map(str, classes))
    if known or len(without(markers, labels.unique()).drop_null()) > 1:
        labels = without([each for each in markers if each not in known], labels)
    distinct = labels.unique().drop_null()
    values, are_numbers = _values(pa.array(known or distinct))
    is_marker = np.isnan(_values(distinct)[0] if known else values) & are_numbers
    return pc.if_else(pc.is_in(labels, distinct.filter(is_marker)), None, labels)


def _spelled_as(labels: Any, spellings: list[str]) -> Array:
    """Give each label the first spelling of its number: 1.0 and true are 1, but 007 is not 7."""

    def keys(texts: list[str]) -> list[Any]:
        values = any_numbers(pa.array(texts, pa.string())).tolist()
        are_codes = (re.match(r"0\d|-?\d{16}", text) for text in texts)
        triples = zip(texts, values, are_codes, strict=True)
        return [text if is_code or not np.isfinite(v) else v for text, v, is_code in triples]

    coded = labels.cast(pa.string()).dictionary_encode()
    texts = coded.dictionary.to_pylist()
    first = dict(zip(keys(spellings)[::-1], spellings[::-1], strict=True))
    spelled = [first.get(key, text) for key, text in zip(keys(texts), texts, strict=True)]
    return np.array(spelled, object)[coded.indices.to_numpy()]


def to_classes(labels: Any) -> Array:
    """Give labels to train on. Text stays text, unless it is all plain integers."""
    values, are_numbers = _values(labels.unique())
    if pa.types.is_floating(labels.type) and (values % 1).any():
        labels = labels.cast(pa.string())
    if is_text(labels):
        if are_numbers:
            labels = pa.array(_spelled_as(labels, sorted(labels.unique().to_pylist(), key=len)))
        likeness = {
            name: folded(name).strip(" .,;:!'\"") or name for name in labels.unique().to_pylist()
        }
        counts = Counter(likeness.values())
        if alike := sorted(name for name, like in likeness.items() if counts[like] > 1):
            warn(f"these count as different classes: {listed(alike)}.")
    return np.asarray(plain_integers(labels))


def n_amounts(labels: Any) -> int:
    """Count the different labels, if they are numbers and too many to be classes."""
    distinct = labels.drop_null().unique()
    values, are_numbers = _values(distinct)
    are_fractions = bool(2 * np.count_nonzero(values[np.isfinite(values)] % 1) > len(values))
    return len(values) * (
        (are_numbers or are_fractions) and len(values) > max(20, len(labels) ** 0.5)
    )


def as_known(labels: Any, classes: Array) -> Array:
    """Give labels as text, spelled as the model's classes are."""
    known = pa.array(classes)
    if pa.types.is_temporal(known.type):
        labels = labels.cast(known.type)
    names = dict(
        zip(
            pc.utf8_trim_whitespace(known.cast(pa.string())).to_pylist(),
            map(str, classes),
            strict=True,
        )
    )
    texts = labels.cast(pa.string())
    is_exact = np.asarray(pc.is_in(texts, pa.array(names, pa.string())))
    spelled = np.where(is_exact, np.asarray(texts), _spelled_as(texts, list(names)))
    return np.array([names.get(text, text) for text in spelled], object)

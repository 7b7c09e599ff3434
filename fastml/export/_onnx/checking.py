"""Runs an exported graph, and refuses it unless it answers as the model does.

Each step's output is compared as well as the final answer. That finds a wrong step even where the
given rows happen not to depend on it, and it tells the user which step is at fault.
"""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import gen_batches

from ..._boosting.base import additive_model
from ..._sklearn import safe_indexing
from ..._storage.parts import steps_of
from ...kernels._runtime import CHUNK_BYTES, Array, dense
from .graph import TEXT, Graph, Output, dtype_of, start_session
from .inputs import Inputs, copied
from .steps import Checkpoint, Stage
from .trees import served_labels

# The graph returns float32, so its answers are only this close to the model's.
_PREDICTION_RTOL = 1e-6
_LOG_LINK_RTOL = 1e-5  # the exponential magnifies the rounding of the score
_PROBABILITY_ATOL = 1e-4
# A step from skl2onnx may round differently, by this share of a column's largest value.
_STEP_TOLERANCE = 1e-4


class Checker:
    """Compares one graph with the model that it was made from."""

    def __init__(
        self, model: Any, exported: Any, graph: Graph, inputs: Inputs, checkpoints: list[Checkpoint]
    ) -> None:
        self._model = model
        self._inputs = inputs
        self._exported = exported
        self._steps = [
            _StepCheck(checkpoint, graph)
            for checkpoint in checkpoints
            if _holds_only_numbers(checkpoint.stage)
        ]
        tables = [inputs.blocks, *(checkpoint.stage.blocks for checkpoint in checkpoints)]
        n_columns = sum(block.width for blocks in tables for block in blocks)
        self._batch_size = CHUNK_BYTES // (8 * n_columns) + 1

    @cached_property
    def _session(self) -> Any:
        """Load the whole graph only after its steps have run, so that a broken one is named."""
        return start_session(self._exported)

    def check(self, rows: Any, what: str) -> None:
        """Raise a ValueError that names the step, if the graph is wrong on these rows."""
        for batch in gen_batches(rows.shape[0], self._batch_size):
            self._check_batch(safe_indexing(rows, np.arange(batch.start, batch.stop)), what)

    def _check_batch(self, rows: Any, what: str) -> None:
        feed = self._inputs.feed(rows)
        inexact_steps = []
        for step in self._steps:
            if not step.check(rows, feed, what):
                inexact_steps.append(step.description)

        if self._answers_agree(rows, self._session.run(None, feed)):
            return
        if inexact_steps:
            raise _refusal(
                inexact_steps[0],
                f"rounds differently in ONNX, which changes the answers for some {what}",
            )
        dtypes = " and ".join(sorted({block.dtype.name for block in self._inputs.blocks}))
        raise ValueError(
            f"Cannot export to ONNX: the trees give other answers than predict for some {what}. "
            f"The graph takes {dtypes}, so pass X in the dtype that the model was fitted on."
        )

    def _answers_agree(self, rows: Any, outputs: list[Array]) -> bool:
        if not is_classifier(self._model):
            expected = self._model.predict(copied(rows))
            # Votes that cancel leave an error that is small only beside the other predictions.
            atol = 1e-12 * np.abs(expected).max()
            booster = steps_of(self._model)[-1]
            rtol = _LOG_LINK_RTOL if additive_model(booster).link == "log" else _PREDICTION_RTOL
            return np.allclose(outputs[0][:, 0], expected, rtol=rtol, atol=atol)

        labels, probabilities = outputs
        expected = self._model.predict_proba(copied(rows))
        if not np.allclose(probabilities, expected, rtol=0, atol=_PROBABILITY_ATOL):
            return False
        # Rounding may decide between classes that are all but tied.
        is_near_best = expected >= expected.max(axis=1, keepdims=True) - _PROBABILITY_ATOL
        is_served = labels[:, np.newaxis] == served_labels(self._model.classes_)
        return bool((is_near_best & is_served).any(axis=1).all())


class _StepCheck:
    """Runs the graph up to the end of one step."""

    def __init__(self, checkpoint: Checkpoint, graph: Graph) -> None:
        self.description = checkpoint.description
        self._stage = checkpoint.stage
        matrix = graph.matrix(self._stage.blocks, np.float64)
        self._model = graph.to_model([Output(matrix.name, matrix.dtype, [None, None])])
        self._session: Any = None

    def check(self, rows: Any, feed: dict[str, Array], what: str) -> bool:
        """Refuse an output that is wrong. Otherwise, return whether it is exact."""
        try:
            self._session = self._session or start_session(self._model)
            (served,) = self._session.run(None, feed)
        except Exception as error:  # ONNX Runtime's errors have no common base class
            raise _refusal(self.description, f"fails in ONNX on {what} ({error})") from error

        expected = self._stage.compute(rows)
        expected = np.asarray(dense(expected), np.float64)
        if served.shape != expected.shape:
            raise _refusal(
                self.description,
                f"gives {served.shape[-1]} columns in ONNX, but {expected.shape[-1]} in Python",
            )
        atol = _STEP_TOLERANCE * np.abs(np.nan_to_num(expected)).max(axis=0)
        if not np.isclose(served, expected, rtol=0, atol=atol, equal_nan=True).all():
            raise _refusal(self.description, f"gives other values in ONNX for some {what}")
        return np.array_equal(served, expected, equal_nan=True)


def _holds_only_numbers(stage: Stage) -> bool:
    """Text and dates are not compared until a later step has turned them into numbers."""
    has_text = any(block.dtype == TEXT for block in stage.blocks)
    return bool(stage.blocks) and not has_text and dtype_of(stage.example).kind not in "OmM"


def _refusal(step: str, fault: str) -> ValueError:
    return ValueError(
        f"Cannot export to ONNX: {step} {fault}.\n"
        "Replace that step, or export the steps after it and apply it before the graph."
    )

"""Converts a model to an ONNX graph, and checks the result.

`inputs` decides what the graph takes. `steps` adds the transformers of a Pipeline to a `graph`,
`frames` adds the booster's own step for categories and dates, and `trees` adds the booster. Then
`checking` runs the graph and compares it with the model.
"""

import warnings
from typing import Any

from sklearn.pipeline import Pipeline

from ..._boosting.base import additive_model
from .checking import Checker
from .frame_inputs import FrameInputs, choose_frame_inputs
from .frames import FrameStep
from .graph import Graph
from .inputs import choose_inputs, copied, rows_with_missing_values
from .steps import Stage, StepConverter
from .trees import add_booster

_NO_STEP = (None, "passthrough")


def export_checked(model: Any, X: Any) -> Any:
    """Return the model's graph, after it has answered as the model does."""
    steps, booster = _split_off_booster(model)
    additive = additive_model(booster)
    transformers = [step for _, step in steps]
    if additive.encoder is None:
        inputs = choose_inputs(transformers, X, additive.input_dtype)
    else:
        inputs = choose_frame_inputs(transformers, X, additive.encoder.columns)
        steps.append(("categories and dates", FrameStep(booster)))
    # Rows that the model itself refuses get the model's own error.
    model.predict(copied(inputs.example))

    # scikit-learn warns about the made-up rows below, which are no concern of the caller's.
    with warnings.catch_warnings(action="ignore"):
        graph = Graph(inputs.blocks)
        converter = StepConverter(graph)
        stage = Stage(inputs.blocks, inputs.example)
        for name, step in steps:
            stage = converter.convert(name, step, stage)
        outputs = add_booster(graph, booster, additive, stage.blocks)
        result = graph.to_model(outputs)

        checker = Checker(model, result, graph, inputs, converter.checkpoints)
        checker.check(inputs.rows, "rows of X")
        incomplete_rows = rows_with_missing_values(model, inputs)
        if incomplete_rows is not None:
            checker.check(incomplete_rows, "rows with missing values")
        if isinstance(inputs, FrameInputs) and not transformers:
            checker.check(inputs.unfamiliar_rows(), "rows with new categories and dates")
    return result


def _split_off_booster(model: Any) -> tuple[list[tuple[str, Any]], Any]:
    """Return the named steps that come before the booster, and the booster."""
    steps = []
    while isinstance(model, Pipeline):
        steps += [(name, step) for name, step in model.steps[:-1] if step not in _NO_STEP]
        model = model.steps[-1][1]
    return steps, model

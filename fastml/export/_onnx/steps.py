"""Follows the columns through the steps of a Pipeline, and adds each step to the graph.

The everyday transformers have exact converters of their own, which `CONVERTERS` lists. To support
another, write a `Converter` and list it there. All the rest are left to skl2onnx.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from ..._host.extras import needs_extra
from ..._sklearn import input_positions, safe_indexing
from . import encoders, features, frames, scalers
from .graph import OPSETS, TEXT, Block, Graph, dtype_of, start_session
from .imputer import convert_imputer
from .inputs import copied

# A converter takes the graph, a fitted step, the step's input columns, and an example of what the
# step returns, which shows its dtype and whether it is sparse. It returns the output columns.
Converter = Callable[[Graph, Any, list[Block], Any], list[Block]]

CONVERTERS: dict[type, Converter] = {
    preprocessing.StandardScaler: scalers.convert_standard_scaler,
    preprocessing.RobustScaler: scalers.convert_robust_scaler,
    preprocessing.MinMaxScaler: scalers.convert_min_max_scaler,
    preprocessing.MaxAbsScaler: scalers.convert_max_abs_scaler,
    preprocessing.OneHotEncoder: encoders.convert_one_hot_encoder,
    preprocessing.OrdinalEncoder: encoders.convert_lookup_encoder,
    preprocessing.TargetEncoder: encoders.convert_lookup_encoder,
    preprocessing.PolynomialFeatures: features.convert_polynomial_features,
    preprocessing.Binarizer: features.convert_binarizer,
    preprocessing.KBinsDiscretizer: features.convert_discretizer,
    SimpleImputer: convert_imputer,
    frames.FrameStep: frames.convert_frame_step,
}


class Stage(NamedTuple):
    """The columns at one point of a Pipeline, both in the graph and in scikit-learn."""

    blocks: list[Block]
    example: Any  # a few rows, as scikit-learn has them at this point
    operations: tuple[Callable[[Any], Any], ...] = ()  # which lead here from the model's input

    def after(self, operation: Callable[[Any], Any]) -> "Stage":
        """Apply one more operation on scikit-learn's side. The caller then sets the blocks."""
        return Stage([], operation(copied(self.example)), (*self.operations, operation))

    def compute(self, rows: Any) -> Any:
        """Return what scikit-learn has at this point for some of the model's input rows."""
        rows = copied(rows)
        for operation in self.operations:
            rows = operation(rows)
        return rows


class Checkpoint(NamedTuple):
    """The output of one step, at which the graph can be compared with scikit-learn."""

    description: str
    stage: Stage


class StepConverter:
    """Adds steps to a graph, and leaves a checkpoint after each."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.checkpoints: list[Checkpoint] = []

    def convert(self, name: str, step: Any, stage: Stage) -> Stage:
        """Add a fitted step, whose `name` is its path as in ``set_params``."""
        if step is None or step == "passthrough":
            return stage
        if isinstance(step, Pipeline):
            for inner_name, inner_step in step.steps:
                stage = self.convert(f"{name}__{inner_name}", inner_step, stage)
            return stage

        output = stage.after(step.transform)
        if isinstance(step, ColumnTransformer | FeatureUnion):
            return output._replace(blocks=self._convert_branches(name, step, stage))

        description = f"the step {name!r} ({type(step).__name__})"
        try:
            blocks = _converter_for(step)(self._graph, step, stage.blocks, output.example)
        except ModuleNotFoundError:
            raise
        except Exception as error:  # skl2onnx and ONNX Runtime raise errors of many types
            reason = str(error).strip().partition("\n")[0]
            raise ValueError(
                f"Cannot convert {description} to ONNX: {reason}\n"
                "Replace that step, or export the steps after it and apply it before the graph."
            ) from error
        output = output._replace(blocks=blocks)
        self.checkpoints.append(Checkpoint(description, output))
        return output

    def _convert_branches(self, name: str, transformer: Any, stage: Stage) -> list[Block]:
        weights = transformer.transformer_weights or {}
        blocks = []
        for branch_name, branch, branch_input in self._branches(transformer, stage):
            if branch == "drop":
                continue
            output = self.convert(f"{name}__{branch_name}", branch, branch_input)
            if branch_name in weights:
                weight = weights[branch_name]
                blocks += scalers.multiply(self._graph, output.blocks, output.example, weight)
            else:
                blocks += output.blocks
        return blocks

    def _branches(self, transformer: Any, stage: Stage) -> Iterator[tuple[str, Any, Stage]]:
        """Yield the name, the fitted step and the input of each branch that has any columns."""
        if isinstance(transformer, FeatureUnion):
            for name, branch in transformer.transformer_list:
                yield name, branch, stage
            return
        fitted_positions = input_positions(transformer)
        for name, branch, columns in transformer.transformers_:
            positions = _positions_in(stage.example, transformer, fitted_positions[name])
            if not positions:
                continue
            # A single name or number selects a vector, as a text vectorizer needs.
            key = positions[0] if np.isscalar(columns) else positions
            selected = stage.after(partial(safe_indexing, indices=key, axis=1))
            blocks = self._graph.select(stage.blocks, positions)
            yield name, branch, selected._replace(blocks=blocks)


def _positions_in(rows: Any, transformer: Any, positions: list[int]) -> list[int]:
    """Find a branch's columns. A ColumnTransformer takes a frame's columns in any order."""
    if not (hasattr(rows, "columns") and hasattr(transformer, "feature_names_in_")):
        return positions
    position_of = {name: position for position, name in enumerate(rows.columns)}
    names = transformer.feature_names_in_[positions]
    return [position_of[name] for name in names if name in position_of]


def _converter_for(step: Any) -> Converter:
    if type(step) is preprocessing.FunctionTransformer and step.func is None:
        return _convert_identity  # which is what "passthrough" becomes in a fit
    if isinstance(step, SelectorMixin):
        return _convert_selector
    return CONVERTERS.get(type(step), _convert_by_skl2onnx)


def _convert_identity(graph: Graph, step: Any, blocks: list[Block], output: Any) -> list[Block]:
    return blocks


def _convert_selector(graph: Graph, step: Any, blocks: list[Block], output: Any) -> list[Block]:
    return graph.select(blocks, step.get_support(indices=True))


def _convert_by_skl2onnx(graph: Graph, step: Any, blocks: list[Block], output: Any) -> list[Block]:
    with needs_extra("export"):
        import skl2onnx
        from skl2onnx.common import data_types

    float_dtype = np.dtype(np.float32 if dtype_of(output) == np.float32 else np.float64)
    takes_text = all(block.dtype == TEXT for block in blocks)
    source = graph.matrix(blocks, TEXT if takes_text else float_dtype)

    tensor_types = {
        "object": data_types.StringTensorType,
        "float32": data_types.FloatTensorType,
        "float64": data_types.DoubleTensorType,
    }
    source_type = tensor_types[source.dtype.name]([None, source.width])
    model = skl2onnx.convert_sklearn(step, "step", [("input", source_type)], target_opset=OPSETS)
    start_session(model)  # an operator that ONNX Runtime lacks is found here, under the step's name
    result = graph.cast(graph.include(model, source.name), float_dtype)
    return [Block(result, float_dtype, output.shape[1])]

"""Predicts classes and their probabilities by counting the neighbours' votes."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._base import Classifier, require, shallow_copy, updating
from .._sklearn import StrOptions
from .._validation import class_row_weights, encode_labels, label_codes, without_column_axis
from ..kernels._neighbors import Snapshot, class_probabilities, elect
from ..kernels._runtime import Array, as_indices, check_fits, plain
from .search import Search
from .targets import SupervisedBase


class Output(NamedTuple):
    """One column of labels."""

    classes: Array  # sorted
    codes: Array  # for each training row, the position of its label in `classes`, as int32


def encode_outputs(y: Array) -> list[Output]:
    """Encode each column of 1D or 2D labels."""
    return [Output(*encode_labels(labels)) for labels in _columns(y)]


def weigh_classes(class_weight: Any, outputs: Sequence[Output], weights: Array) -> Array:
    """Multiply each row's weight by that of its class, in every output."""
    classes = [output.classes for output in outputs]
    codes = [output.codes for output in outputs]
    return class_row_weights(class_weight, classes, codes, weights)


def _columns(y: Array) -> list[Array]:
    return list(y.reshape(len(y), -1).T)


class ClassifierBase(Classifier, SupervisedBase):
    """A neighbour estimator whose targets are classes.

    `_y` holds the codes of the labels. With several outputs it is in Fortran order, so that the
    kernels can read one column without a copy.
    """

    _voting_constraints: ClassVar[dict[str, Any]] = {
        **SupervisedBase._voting_constraints,
        "tie_break": [StrOptions({"lowest", "nearest"})],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }
    _learned: ClassVar[tuple[str, ...]] = (*SupervisedBase._learned, "classes_", "outputs_2d_")
    classes_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _outputs(self) -> list[Output]:
        codes = [plain(column, np.int32) for column in _columns(self._y)]
        return list(map(Output, self._class_lists(), codes))

    def _set_outputs(self, outputs: Sequence[Output]) -> None:
        if self.outputs_2d_:
            self.classes_ = [output.classes for output in outputs]
            self._y = np.array([output.codes for output in outputs]).T
        else:
            self.classes_, self._y = outputs[0]

    def _class_lists(self) -> list[Array]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _count_classes(self) -> int:
        return sum(map(len, self._class_lists()))

    def _set_targets(self, y: Array) -> None:
        labels = without_column_axis(y)
        self.outputs_2d_ = labels.ndim == 2
        self._set_outputs(encode_outputs(labels))

    def _add_targets(self, y: Array) -> None:
        labels = without_column_axis(y)
        self._check_same_outputs(labels)
        columns = _columns(labels)
        self._add_classes(columns)
        codes = list(map(label_codes, self._class_lists(), columns))
        self._append("_y", np.transpose(codes).reshape(labels.shape), order="F")

    def _add_classes(self, columns: list[Array]) -> None:
        """Insert any new labels into the sorted classes, which changes the codes of the others."""
        merged = []
        for known, labels in zip(self._class_lists(), columns, strict=True):
            new, _ = encode_labels(labels)
            if isinstance(known[0], str) != isinstance(new[0], str):
                raise ValueError(
                    "The new labels and the earlier ones must all be text, or all be of another "
                    f"type, but got {new.tolist()[0]!r} after {known.tolist()[0]!r}."
                )
            merged.append(np.union1d(known, new))
        if sum(map(len, merged)) == self._count_classes():
            return
        outputs = []
        for classes, output in zip(merged, self._outputs(), strict=True):
            new_codes = label_codes(classes, output.classes).astype(np.int32)
            outputs.append(Output(classes, new_codes[output.codes]))
        self._set_outputs(outputs)

    @updating
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Append rows. The model then answers as if it had been fitted on all of them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        classes : array-like, or a list of them for several outputs, optional
            Classes to list in `classes_` even before any row has them. New ones may come anyway.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        if self.__sklearn_is_fitted__():
            n_classes = self._count_classes()
            self._add_examples(X, y, sample_weight)
        else:
            self.fit(X, y, sample_weight)
            n_classes = self._count_classes()
        if classes is not None:
            listed = classes if self.outputs_2d_ else [classes]
            self._add_classes([np.asarray(labels) for labels in listed])
        if self._count_classes() > n_classes:  # the check reads every row, so it is not repeated
            self._check_target_params()
        return self

    def _rebuild(self) -> None:
        super()._rebuild()
        n_outputs = len(self._class_lists())
        shape = (n_outputs,) if self.outputs_2d_ else ()
        require(self._y.dtype == np.int32, "its labels are not class numbers")
        require(n_outputs and self._y.shape[1:] == shape, "its labels and classes do not match")
        self._y = np.asfortranarray(self._y)
        for classes, codes in self._outputs():
            require(classes.ndim == 1, "its classes are not a list")
            require(np.array_equal(encode_labels(classes)[0], classes), "its classes are unsorted")
            as_indices(codes, "The stored labels", 1, len(classes))
        self._check_target_params()

    def _check_target_params(self) -> None:
        self._row_weights(self._index)

    def _row_weights(self, index: Snapshot) -> Array | None:
        """Multiply `sample_weight` by the class weights. "balanced" counts the allowed rows."""
        if self.class_weight is None:
            return self._sample_weight
        weights = self._sample_weight
        if weights is None:
            weights = np.ones(len(self._y))
        if (mask := index.mask) is not None:
            weights = weights * mask
        return weigh_classes(self.class_weight, self._outputs(), weights)

    def _outlier_labels(self, search: Search, is_outlier: Array) -> list[Any]:
        """Give the label, for each output, of the queries that got no vote."""
        raise NotImplementedError  # only a radius can leave a query without neighbours

    def predict(self, X: Any, *, allowed: Any = None) -> Array:
        """Predict each row's class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Only these training rows vote.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        # The copy keeps the rows and their targets together if another thread updates the model.
        return shallow_copy(self)._predict(X, allowed)

    def _predict(self, X: Any, allowed: Any) -> Array:
        search = self._voting_search(X, allowed)
        outputs = self._outputs()
        predictions = np.empty((search.n_queries, len(outputs)), outputs[0].classes.dtype)
        is_outlier = search.is_selected()
        for chunk in self._vote_chunks(search, self._row_weights(search.index)):
            ks = np.array([chunk.k])
            for column, (classes, codes) in enumerate(outputs):
                winners = elect(
                    chunk.votes, codes, len(classes), ks, self.tie_break, search.n_threads
                )
                predictions[chunk.queries, column] = classes.take(winners[chunk.list_of_query, 0])
            is_outlier[chunk.queries] = False
        if is_outlier.any():
            for column, label in enumerate(self._outlier_labels(search, is_outlier)):
                predictions[is_outlier, column] = label
        return predictions if self.outputs_2d_ else predictions[:, 0]

    def predict_proba(self, X: Any, *, allowed: Any = None) -> Any:
        """Give each class's share of the vote.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others.
        allowed : array-like of bool, of shape (n_samples_fit_,), optional
            Only these training rows vote.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of them for several outputs
        """
        return shallow_copy(self)._predict_proba(X, allowed)

    def _predict_proba(self, X: Any, allowed: Any) -> Any:
        search = self._voting_search(X, allowed)
        outputs = self._outputs()
        check_fits(8 * search.n_queries * self._count_classes(), "The matrix of probabilities")
        matrices = [np.zeros((search.n_queries, len(output.classes))) for output in outputs]
        is_outlier = search.is_selected()
        for chunk in self._vote_chunks(search, self._row_weights(search.index)):
            for matrix, (classes, codes) in zip(matrices, outputs, strict=True):
                shares = np.zeros((len(chunk.votes.indices), len(classes)))
                class_probabilities(chunk.votes, codes, chunk.k, search.n_threads, shares)
                matrix[chunk.queries] = shares[chunk.list_of_query]
            is_outlier[chunk.queries] = False
        if is_outlier.any():
            labels = self._outlier_labels(search, is_outlier)
            for matrix, output, label in zip(matrices, outputs, labels, strict=True):
                matrix[is_outlier] = output.classes == label
        return matrices if self.outputs_2d_ else matrices[0]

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


def _columns(y: Array) -> list[Array]:
    return list(y.reshape(len(y), -1).T)


def _drop_emptied(output: Output, removed: Array, is_kept: Any) -> Output:
    """Drop the classes that only the rows just `removed` had. Those rows get some other code."""
    classes, codes = output
    is_emptied = np.zeros(len(classes), bool)
    is_emptied[codes[removed]] = True
    is_emptied[codes[is_kept]] = False
    if not is_emptied.any():
        return output
    new_codes = (np.cumsum(~is_emptied) - 1).clip(0).astype(np.int32)
    return Output(classes[~is_emptied], new_codes[codes])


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
        self._set_outputs([Output(*encode_labels(column)) for column in _columns(labels)])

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
            if known.size and isinstance(known[0], str) != isinstance(new[0], str):
                raise ValueError(
                    "The new labels and the earlier ones must all be text, or all be of another "
                    f"type, but got {new.tolist()[0]!r} after {known.tolist()[0]!r}."
                )
            merged.append(np.union1d(known, new))
        if sum(map(len, merged)) == self._count_classes():
            return
        outputs = []
        for classes, output in zip(merged, self._outputs(), strict=True):
            codes = output.codes
            if output.classes.size:  # there are none once every row has been removed
                codes = label_codes(classes, output.classes).astype(np.int32)[codes]
            outputs.append(Output(classes, codes))
        self._set_outputs(outputs)

    def _remove_rows(self, rows: Any) -> None:
        """Also drop the classes that lose their last row, since a label may be private too."""
        super()._remove_rows(rows)
        removed = np.atleast_1d(rows)
        if removed.size:
            is_kept = self._index.mask
            self._set_outputs([_drop_emptied(each, removed, is_kept) for each in self._outputs()])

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
            The weight of each row. By default, all are equal.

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
            if classes.size == 0:
                require(self._index.n_allowed == 0 and not codes.any(), "it has no classes")
                continue
            require(np.array_equal(encode_labels(classes)[0], classes), "its classes are unsorted")
            as_indices(codes, "The stored labels", 1, len(classes))
        if self._index.mask is None:  # removals may have left no row of any weight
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
        codes = [output.codes for output in self._outputs()]
        # class_weight may still name a class whose rows have all been removed.
        has_removals = self._index.n_allowed < len(self._index)
        return class_row_weights(
            self.class_weight, self._class_lists(), codes, weights, may_name_others=has_removals
        )

    def _outlier_labels(self, search: Search, is_outlier: Array) -> list[Any]:
        """Give the label, for each output, of the queries that got no vote."""
        raise NotImplementedError  # only a radius can leave a query without neighbours

    def predict(self, X: Any, *, allowed: Any = None) -> Array:
        """Predict each row's class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others. If rows were removed,
            the result is then a masked array, in which those are masked.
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
        predictions = np.zeros((search.n_queries, len(outputs)), outputs[0].classes.dtype)
        is_outlier = search.is_selected()  # every query is one, until it has had a vote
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
        if search.selected is not None:
            predictions = np.ma.masked_array(predictions)
            predictions[~search.is_selected()] = np.ma.masked
        return predictions if self.outputs_2d_ else predictions[:, 0]

    def predict_proba(self, X: Any, *, allowed: Any = None) -> Any:
        """Give each class's share of the vote.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is predicted from the others. A removed row gets NaN.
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
        if search.selected is not None:
            for matrix in matrices:
                matrix[~search.is_selected()] = np.nan
        return matrices if self.outputs_2d_ else matrices[0]

"""Each use of another library's private names, with little to compile. `.ci/newest` runs these.

Those that `save` needs are in test_saved_pipelines.py.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import neighbors
from sklearn.tree import export_text
from sklearn.utils import estimator_html_repr

import fastml
from tests.processes import run_code
from tests.stored import X
from tests.test_saving import STORED

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["trees", "discrete", "regression_trees"])
def test_scikit_learns_own_code_reads_our_trees(name):
    model = fastml.load(STORED / "v2" / f"{name}.fastml")
    tree = model.trees_[0]
    assert_array_equal(tree.tree_.apply(X.to_numpy(np.float32)), tree.apply(X))
    assert "feature_" in export_text(tree)
    assert tree.feature_importances_.sum() == pytest.approx(1)
    assert type(model).__name__ in estimator_html_repr(model)


def test_scikit_learns_checks_and_its_models_rows():
    with pytest.raises(ValueError, match="'n_neighbors' parameter"):
        fastml.KNeighborsRegressor(0).fit(X, X.a)
    with pytest.raises(ValueError, match="Negative"):
        fastml.KNeighborsRegressor().fit(X, X.a, -X.a)
    with pytest.raises(ValueError, match="unexpected feature names"):
        fastml.GradientBoostingRegressor(n_estimators=1, monotonic_cst={"?": 1}).fit(X, X.a)
    assert fastml.NearestNeighbors().fit(neighbors.NearestNeighbors().fit(X)).n_samples_fit_ == 24
    study = fastml.BiasVariance(neighbors.KNeighborsRegressor(), train_size=0.4, n_rounds=2)
    assert study.fit(X, X.a).train_size_ == 9


def test_numba_compiles_runs_in_parallel_and_loads_from_our_cache(tmp_path):
    code = """
        import numpy as np
        from numba.core import event
        from fastml.kernels import minkowski_distances
        with event.install_recorder("numba:compile") as compiled:
            print(minkowski_distances(np.eye(300), p=1).sum(), bool(compiled.buffer))
    """
    outputs = [run_code(code, NUMBA_CACHE_DIR=str(tmp_path)).split() for _ in range(2)]
    assert outputs == [["179400.0", "True"], ["179400.0", "False"]]

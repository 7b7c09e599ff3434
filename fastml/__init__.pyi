# Pickles name these modules, so a class that moves must stay importable from its old one.
from . import augment as augment
from . import dimensionality as dimensionality
from . import distributed as distributed
from . import export as export
from . import kernels as kernels
from . import plots as plots
from ._analysis.bias_variance import BiasVariance as BiasVariance
from ._analysis.decomposition import Decomposition as Decomposition
from ._analysis.mlxtend_style import bias_variance_decomp as bias_variance_decomp
from ._boosting.classifier import AdaBoostClassifier as AdaBoostClassifier
from ._boosting.gradient import GradientBoostingClassifier as GradientBoostingClassifier
from ._boosting.gradient import GradientBoostingRegressor as GradientBoostingRegressor
from ._boosting.majority import MajorityBoostClassifier as MajorityBoostClassifier
from ._boosting.regressor import AdaBoostRegressor as AdaBoostRegressor
from ._neighbors.cv import KNeighborsClassifierCV as KNeighborsClassifierCV
from ._neighbors.cv import KNeighborsRegressorCV as KNeighborsRegressorCV
from ._neighbors.graphs import kneighbors_graph as kneighbors_graph
from ._neighbors.graphs import radius_neighbors_graph as radius_neighbors_graph
from ._neighbors.imputer import KNNImputer as KNNImputer
from ._neighbors.radius import RadiusNeighborsClassifier as RadiusNeighborsClassifier
from ._neighbors.radius import RadiusNeighborsRegressor as RadiusNeighborsRegressor
from ._neighbors.supervised import KNeighborsClassifier as KNeighborsClassifier
from ._neighbors.supervised import KNeighborsRegressor as KNeighborsRegressor
from ._neighbors.unsupervised import KNeighborsTransformer as KNeighborsTransformer
from ._neighbors.unsupervised import NearestNeighbors as NearestNeighbors
from ._neighbors.unsupervised import RadiusNeighborsTransformer as RadiusNeighborsTransformer
from ._storage.files import load as load
from ._storage.files import save as save
from ._warmup import warmup as warmup
from .kernels import minkowski_distances as minkowski_distances
from .kernels._boosting import Stump as Stump

__version__: str

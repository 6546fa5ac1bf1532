from ._auto.classifier import AutoClusterwiseClassifier as AutoClusterwiseClassifier
from ._auto.estimator import AutoClusterwiseRegressor as AutoClusterwiseRegressor
from ._base.loading import load as load
from ._comparison.entry import compare as compare
from ._comparison.result import Comparison as Comparison
from ._cplr.bayesian_estimator import BayesianClustering as BayesianClustering
from ._cplr.estimator import PreclusteredRegressor as PreclusteredRegressor
from ._cplr.partial_linear_estimator import PartialLinearRegressor as PartialLinearRegressor
from ._data.chunks import Stream as Stream
from ._data.curves import curves_on_grid as curves_on_grid
from ._effect.estimator import EffectClusterwiseRegressor as EffectClusterwiseRegressor
from ._export.entry import export as export
from ._latent.estimator import LatentClassRegressor as LatentClassRegressor
from ._partition.estimator import ClusterwiseRegressor as ClusterwiseRegressor
from ._partition.functional.estimator import FunctionalClusterwiseRegressor as FunctionalClusterwiseRegressor
from ._partition.interval.estimator import IntervalClusterwiseRegressor as IntervalClusterwiseRegressor
from ._partition.multiblock.estimator import MultiblockClusterwiseRegressor as MultiblockClusterwiseRegressor
from ._partition.typological.estimator import TypologicalPCA as TypologicalPCA
from ._report import report_html as report_html
from ._report import write_report as write_report
from ._summary.explanation import Explanation as Explanation
from ._summary.summary import Summary as Summary
from .exceptions import ClusterwiseWarning as ClusterwiseWarning
from .exceptions import InputError as InputError
from .exceptions import ModelFileError as ModelFileError

__version__: str

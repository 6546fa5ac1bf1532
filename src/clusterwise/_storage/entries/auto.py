"""The default predictor."""

from clusterwise._storage.entries.shared import FITTED
from clusterwise._storage.records import Entry

_AUTO_ARGUMENTS = (
    "n_clusters correction curves segments rule_columns terms monotone effort validate cv "
    "missing keep_wild weighting random_state n_jobs"
)

ENTRIES = {
    "AutoClusterwiseRegressor": Entry(
        "_auto.estimator:AutoClusterwiseRegressor",
        f"{_AUTO_ARGUMENTS} family power link exposure",
        f"{FITTED} _loss _exposure _exposure_position",
    ),
    "AutoClusterwiseClassifier": Entry(
        "_auto.classifier:AutoClusterwiseClassifier", _AUTO_ARGUMENTS, f"{FITTED} classes_"
    ),
    "default_model": Entry("_auto.model:Auto", "readable correction portrait caps"),
    "label_models": Entry("_auto.labels.model:Labels", "members"),
    "caps": Entry("_auto.caps:Caps", "low high loading share"),
    "portrait": Entry("_auto.portrait:Portrait", "target_means means deviations background drivers binary stability"),
    "drivers": Entry("_auto.drivers.model:Drivers", "importances strongest place"),
    "driver_column": Entry("_auto.drivers.model:Driver", "column contrast by_segment moves_with turns profile"),
    "contrast": Entry("_auto.drivers.model:Contrast", "low high effect predictions spread"),
    "profile": Entry("_auto.drivers.model:Profile", "values shares heights errors by_segment segment_errors"),
    "place": Entry("_auto.drivers.model:Place", "columns longitudes latitudes heights"),
    "background": Entry("_auto.shapley:Background", "moments pairs"),
    "stability": Entry("_auto.stability:Stability", "index n_refits recurrences"),
    "readable": Entry(
        "_auto.readable:Readable", "design terms segments loss bounds cuts censoring unit_weight monotone forms"
    ),
    "form": Entry("_auto.forms:Form", "kind numbers groups"),
    "segment": Entry("_auto.readable:Segment", "rule conditions name errors"),
    "tested_cut": Entry("_auto.readable:TestedCut", "within condition p_value gain differing verdict slopes"),
    "term": Entry("_auto.terms:Term", "basis coef condition shapes penalty"),
    "intercept": Entry("_auto.terms:Intercept", ""),
    "line": Entry("_auto.terms:Line", "source centre"),
    "curve": Entry("_auto.terms:Curve", "source x"),
    "table": Entry("_auto.terms:Table", "axes"),
    "axis": Entry("_auto.terms:Axis", "source points is_exact"),
    "source": Entry("_auto.terms:Source", "column part without floor"),
    "blended_correction": Entry("_auto.correction.model:Correction", "inputs edges span scale kept parts shift"),
    "correction_inputs": Entry("_auto.correction.model:Inputs", "features calendar"),
    "blended_part": Entry("_auto.correction.model:Part", "name weight members"),
    "network": Entry("_auto.correction.model:Network", "weights"),
    # Only files of format 1 bring these.
    "auto": Entry("_storage.gated:Gated", "readable correction repeats bounds equation_bounds curve"),
    "gated_equations": Entry("_storage.gated:GatedEquations", "gate terms experts"),
    "gate": Entry("_storage.gated:Gate", "features weights"),
    "terms": Entry("_storage.gated:Terms", "design chosen scaling effects"),
    "correction": Entry("_storage.gated:GatedCorrection", "features edges parts held_error"),
    "correction_part": Entry("_storage.gated:GatedSmoother", "name of_residuals weight centre scale members"),
    "repeats": Entry("_storage.gated:Repeats", "fingerprints means trust"),
    "covariance": Entry("_storage.gated:Covariance", "logs"),
    "kernel_ridge": Entry("_storage.gated:KernelRidge", "trend covariance points centres margin members duals"),
}

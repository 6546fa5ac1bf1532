"""The tags of format version 2: the class behind each, and the names that the file gives its fields.

Until a version is released its table may change. After that, only the classes and the right side of a
`stored=attribute` pair may: anything else takes a new table and a migration.
"""

from clusterwise._storage.records import Entry

_FITTED = "_schema _model _results _plot_data labels_ metadata_"
_FITTED_REGRESSOR = f"{_FITTED} _intervals _novelties"
_AUTO_ARGUMENTS = (
    "n_clusters correction curves segments rule_columns monotone effort validate cv keep_wild random_state n_jobs"
)

ENTRIES = {
    # _core
    "note": Entry("_core.notes:Note", "text kind"),
    "scaling": Entry("_core.weighted:Scaling", "centre factor"),
    # _data
    "derived": Entry("_data.derived:Derived", "name tree"),
    "design": Entry("_data.design:Design", "column level fill reference known derived"),
    "column": Entry(
        "_data.schema:Column",
        "name kind levels low high n_missing note day_first was_text gap_codes utc_offset is_daily was_number",
    ),
    "schema": Entry("_data.schema:Schema", "columns named"),
    "space": Entry("_data.space:Space", "design scaling gappy basis"),
    # _parts
    "logit": Entry("_parts.allocation.logit:Logit", "weights"),
    "nearness": Entry("_parts.allocation.nearness:Nearness", "centres axes biases"),
    "vote": Entry("_parts.allocation.nearness:Vote", "axes points mass n_neighbors"),
    "prior": Entry("_parts.allocation.protocol:Prior", "shares"),
    "recognition": Entry("_parts.allocation.recognition:Recognition", "accuracy blind_accuracy"),
    "rule": Entry("_parts.allocation.rule:Rule", "name seed"),
    "bounds": Entry("_parts.bounds:Bounds", "low high"),
    "condition": Entry("_parts.conditions:Condition", "column operator threshold levels takes_gaps"),
    "curve_feature": Entry("_parts.features:Curve", "column knots heights fill"),
    "gap_feature": Entry("_parts.features:Gap", "column share"),
    "level_feature": Entry("_parts.features:Lookup", "column table is_score"),
    "features": Entry("_parts.features:Features", "parts"),
    "foreign_regressor": Entry("_parts.foreign:ForeignFit", "estimator equation target_shape"),
    "linear_fit": Entry("_parts.least_squares:LinearFit", "name equation axes extras penalised"),
    "linear": Entry("_parts.linear:Linear", "coef intercept"),
    "link": Entry("_parts.links:Link", "name"),
    "loss": Entry("_parts.loss:Loss", "family link power"),
    "shared_terms": Entry("_parts.shared_terms:SharedTerms", "design coef crowded"),
    "constant": Entry("_parts.model:Constant", "design value reason bounds"),
    "trees": Entry("_parts.trees:Trees", "edges feature threshold child value"),
    # _summary
    "points": Entry("_summary.plot_data:Scatter", "names values labels counts"),
    "sketch": Entry("_summary.plot_data:PlotData", "map unseen spreads means drivers"),
    "cluster_rule": Entry("_summary.results:ClusterRule", "paths agreement precision recall helps"),
    "cluster_facts": Entry(
        "_summary.results:ClusterFacts", "n_rows size rule unseen_mse unseen_actual unseen_expected"
    ),
    "measures": Entry("_summary.results:Measures", "deviances aucs calibration"),
    "validation": Entry(
        "_summary.results:Validation", "scheme n_rows mse equations_mse baseline_mse variance novel measures"
    ),
    "results": Entry(
        "_summary.results:Results", "n_rows clusters notes targets target_spreads validation n_sample_rows"
    ),
    # _base
    "spread": Entry("_base.intervals:Spread", "features scaling members"),
    "intervals": Entry("_base.intervals:Intervals", "spread levels sizes n_errors root"),
    "error_sizes": Entry("_base.novelty:Sizes", "steps"),
    "new_entities": Entry("_base.novelty:NewEntities", "columns seen sizes n_held n_slots"),
    "later_dates": Entry("_base.novelty:LaterDates", "column last onset power sizes wander"),
    # _auto
    "AutoClusterwiseRegressor": Entry(
        "_auto.estimator:AutoClusterwiseRegressor",
        f"{_AUTO_ARGUMENTS} family power link",
        f"{_FITTED_REGRESSOR} _portrait _loss _exposure",
    ),
    "AutoClusterwiseClassifier": Entry(
        "_auto.classifier:AutoClusterwiseClassifier", _AUTO_ARGUMENTS, f"{_FITTED_REGRESSOR} _portrait classes_"
    ),
    "default_model": Entry("_auto.model:Auto", "readable correction estimate"),
    "portrait": Entry("_auto.portrait:Portrait", "target_means means deviations background stability"),
    "background": Entry("_auto.shapley:Background", "moments effects margins"),
    "stability": Entry("_auto.stability:Stability", "index n_refits recurrences"),
    "readable": Entry("_auto.readable.model:Readable", "design segments effects link bounds"),
    "segment": Entry("_auto.readable.model:Segment", "paths equation errors name"),
    "curve": Entry("_auto.readable.effects:Curve", "source x y gap"),
    "axis": Entry("_auto.readable.effects:Axis", "source points is_exact"),
    "table": Entry("_auto.readable.effects:Table", "axes effects"),
    "source": Entry("_auto.readable.source:Source", "column part"),
    "estimate": Entry(
        "_auto.search.estimate:Estimate",
        "rules contains terms coef penalties tables table_penalties start loss piles noise unit_weight monotone",
    ),
    "placed_term": Entry("_auto.search.terms:Placed", "term region"),
    "constant_term": Entry("_auto.search.terms:Constant", ""),
    "slope_term": Entry("_auto.search.terms:Slope", "column mean scale ends"),
    "knot_term": Entry("_auto.search.terms:Knot", "column at side mean scale ends"),
    "flag_term": Entry("_auto.search.terms:Flag", "source level share known scale alone"),
    "wave_term": Entry("_auto.search.terms:Wave", "column turns lag"),
    "blended_correction": Entry("_auto.correction.model:Correction", "inputs edges span centre scale kept parts shift"),
    "correction_inputs": Entry("_auto.correction.model:Inputs", "features calendar"),
    "blended_part": Entry("_auto.correction.model:Part", "name weight members"),
    "network": Entry("_auto.correction.network:Network", "weights"),
    # _auto.gated, which only files of format 1 bring
    "auto": Entry("_auto.gated.model:Gated", "readable correction repeats bounds equation_bounds curve"),
    "gated_equations": Entry("_auto.gated.equations:GatedEquations", "gate terms experts"),
    "gate": Entry("_auto.gated.equations:Gate", "features weights"),
    "terms": Entry("_auto.gated.equations:Terms", "design chosen scaling effects"),
    "correction": Entry("_auto.gated.correction:Correction", "features edges parts held_error"),
    "correction_part": Entry("_auto.gated.correction:Part", "name of_residuals weight centre scale members"),
    "repeats": Entry("_auto.gated.correction:Repeats", "fingerprints means trust"),
    "covariance": Entry("_auto.gated.kernel_ridge:Covariance", "logs"),
    "kernel_ridge": Entry(
        "_auto.gated.kernel_ridge:KernelRidge", "trend covariance points centres margin members duals"
    ),
    # _cplr
    "attributes": Entry("_cplr.attributes:Attributes", "real in_logs lowest centre scale gappy discrete choices"),
    "classes": Entry("_cplr.attributes:Classes", "weights means deviations probabilities correlations"),
    "attribute_mixture": Entry("_cplr.attributes:AttributeMixture", "attributes classes"),
    "BayesianClustering": Entry(
        "_cplr.bayesian_estimator:BayesianClustering",
        "covariance max_iter n_clusters n_init n_jobs keep_wild random_state tol",
        _FITTED,
    ),
    "clustering": Entry("_cplr.bayesian_search:Clustering", "mixture overall evidence n_iter converged cap"),
    "PreclusteredRegressor": Entry(
        "_cplr.estimator:PreclusteredRegressor",
        "cv clusterer local_model n_jobs keep_wild random_state validate",
        _FITTED_REGRESSOR,
    ),
    "foreign_clusterer": Entry("_cplr.foreign_clusterer:ForeignAllocation", "design scaling estimator clusters"),
    "preclustered": Entry(
        "_cplr.model:Preclustered", "allocation design=own_design scaling fits sample_sizes bounds remarks shared"
    ),
    "partial_linear": Entry("_cplr.partial_linear:PartialLinearFit", "equation smoother"),
    "PartialLinearRegressor": Entry(
        "_cplr.partial_linear_estimator:PartialLinearRegressor",
        "cv alpha eliminate kernel metric n_neighbors keep_wild random_state validate",
        _FITTED_REGRESSOR,
    ),
    "smoother": Entry("_cplr.smoother:Smoother", "points values weight stretch metric kernel n_neighbors strength"),
    # _partition
    "ClusterwiseRegressor": Entry(
        "_partition.estimator:ClusterwiseRegressor",
        "choose_start cv tol "
        "allocation alpha components effort exact_method local_model locality max_passes min_cluster_size "
        "n_clusters n_components n_init n_jobs n_nonzero keep_wild random_state rule search time_limit validate",
        _FITTED_REGRESSOR,
    ),
    "FunctionalClusterwiseRegressor": Entry(
        "_partition.functional.estimator:FunctionalClusterwiseRegressor",
        "choose_start cv tol "
        "allocation derivative effort grid horizon local_model locality min_cluster_size n_clusters "
        "n_components n_jobs keep_wild random_state rule search smoothing time_limit validate",
        f"{_FITTED_REGRESSOR} _times",
    ),
    "IntervalClusterwiseRegressor": Entry(
        "_partition.interval.estimator:IntervalClusterwiseRegressor",
        "choose_start cv tol "
        "allocation effort locality min_cluster_size n_clusters n_jobs keep_wild random_state rule search "
        "time_limit validate",
        _FITTED_REGRESSOR,
    ),
    "interval_model": Entry("_partition.interval.model:IntervalModel", "inner target bounds"),
    "partitioned": Entry(
        "_partition.model:Partitioned",
        "space target_scaling target_shape fits allocation rule labels report bounds shared lifts",
    ),
    "lifts": Entry("_partition.lifts:Lifts", "column factors"),
    "MultiblockClusterwiseRegressor": Entry(
        "_partition.multiblock.estimator:MultiblockClusterwiseRegressor",
        "choose_start cv tol "
        "allocation block_scaling blocks effort gamma locality method min_cluster_size n_clusters "
        "n_components n_jobs n_nonzero keep_wild random_state rule search time_limit validate",
        f"{_FITTED_REGRESSOR} _blocks",
    ),
    "setting": Entry("_partition.report:Setting", "n_clusters n_components max_passes locality"),
    "setting_errors": Entry("_partition.report:SettingErrors", "setting allocation by_allocation"),
    "training_fit": Entry("_partition.report:TrainingFit", "sse r2 mse"),
    "proof_result": Entry("_partition.report:ProofResult", "lower_bound is_complete"),
    "partition_report": Entry(
        "_partition.report:PartitionReport",
        "setting search allocation training selection stability recognition proof flat_reason",
    ),
    "TypologicalPCA": Entry(
        "_partition.typological.estimator:TypologicalPCA",
        "n_clusters n_components n_init n_jobs keep_wild random_state scale search",
        _FITTED,
    ),
    "typology": Entry("_partition.typological.model:Typology", "space subspaces inertias curve"),
    "subspace": Entry("_partition.typological.subspace:SubspaceFit", "centre axes variances leftover"),
    # _latent
    "LatentClassRegressor": Entry(
        "_latent.estimator:LatentClassRegressor",
        "cv "
        "algorithm allocation alpha concomitant constraints criterion equal_variances family features formula link "
        "max_iter n_clusters n_init n_jobs penalty proportions random random_state rule shared standard_errors tol "
        "keep_wild validate zero_features",
        f"{_FITTED_REGRESSOR} _reader",
    ),
    "gaussian_family": Entry("_latent.families.continuous:Gaussian", "n_targets"),
    "student_family": Entry("_latent.families.continuous:StudentT", "df"),
    "censored_family": Entry("_latent.families.continuous:Censored", "lower upper"),
    "gamma_family": Entry("_latent.families.continuous:Gamma", ""),
    "poisson_family": Entry("_latent.families.counts:Poisson", ""),
    "negative_binomial_family": Entry("_latent.families.counts:NegativeBinomial", ""),
    "zero_inflated_family": Entry("_latent.families.counts:ZeroInflatedPoisson", "has_zero_equation"),
    "zero_inflated_negative_binomial_family": Entry(
        "_latent.families.counts:ZeroInflatedNegativeBinomial", "has_zero_equation"
    ),
    "multinomial_family": Entry("_latent.families.categorical:Multinomial", "n_levels"),
    "binomial_family": Entry("_latent.families.categorical:Binomial", "n_levels"),
    "bernoulli_family": Entry("_latent.families.categorical:Bernoulli", "n_targets"),
    "ordinal_family": Entry("_latent.families.categorical:Ordinal", "levels noise"),
    "conditional_logit_family": Entry("_latent.families.categorical:ConditionalLogit", ""),
    "joint_family": Entry("_latent.families.joint:Joint", "families targets"),
    "linked_family": Entry("_latent.families.linked:Linked", "family chosen_link unit floor"),
    "latent_layout": Entry(
        "_latent.layout:Layout",
        "roles has_intercept n_extras n_gate equal_extras has_fixed_weights constraints dropped",
    ),
    "likelihood": Entry(
        "_latent.likelihood:Likelihood",
        "family layout limits terms gate_terms n_random proportions ridge lasso weight_unit shrunken",
    ),
    "shrunken_levels": Entry(
        "_latent.shrinkage:ShrunkenLevels", "column known terms factors variances doubts lifts is_idle"
    ),
    "latent_groups": Entry("_latent.model:Groups", "posteriors effects covariances"),
    "latent": Entry(
        "_latent.model:Latent", "structure parameters allocation rule target_shape labels groups report bounds"
    ),
    "term_geometry": Entry("_latent.prior:Geometry", "gram jumps"),
    "latent_reader": Entry(
        "_latent.reader:Reader",
        "family formula levels group_column group_labels class_labels takes_offset set_column sets_repeat "
        "takes_censoring",
    ),
    "latent_criteria": Entry(
        "_latent.report:Criteria", "n_clusters log_likelihood n_parameters aic bic icl weight_unit sound cv"
    ),
    "latent_class": Entry("_latent.report:ClassFacts", "weight parameters mean_posterior separation posterior_counts"),
    "standard_errors": Entry("_latent.report:StandardErrors", "coefficients gate parameters covariance"),
    "latent_report": Entry(
        "_latent.report:LatentReport",
        "criteria selection criterion classes entropy errors is_sandwich allocation recognition n_iter converged notes",
    ),
    "latent_structure": Entry(
        "_latent.structure:Structure",
        "likelihood design scaling slopes gate random aliased target_scaling offsets takes_offset required",
    ),
}

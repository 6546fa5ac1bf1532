"""The tags of format version 1, with the names of their fields and of an estimator's state. It never changes."""

NAMES = {
    "scaling": "centre factor",
    "column": "name kind levels low high n_missing note day_first was_text",
    "schema": "columns named",
    "derived": "name tree",
    "design": "column level fill reference known derived",
    "points": "names values labels",
    "sketch": "map unseen spreads means drivers",
    "space": "design scaling gappy basis",
    "linear": "coef intercept",
    "bounds": "low high",
    "constant": "design value reason bounds",
    "linear_fit": "name equation axes extras",
    "smoother": "points values weight stretch metric kernel n_neighbors strength",
    "partial_linear": "equation smoother",
    "prior": "shares",
    "trees": "edges feature threshold child value",
    "curve_feature": "column knots heights fill",
    "gap_feature": "column share",
    "level_feature": "column table is_score",
    "features": "parts",
    "covariance": "logs",
    "kernel_ridge": "trend covariance points centres margin members duals",
    "network": "weights",
    "repeats": "fingerprints means trust",
    "gate": "features weights",
    "terms": "design chosen scaling effects",
    "gated_equations": "gate terms experts",
    "correction_part": "name of_residuals weight centre scale members",
    "correction": "features edges parts held_error",
    "auto": "readable correction repeats bounds equation_bounds curve",
    "logit": "weights",
    "nearness": "centres axes biases",
    "vote": "axes points mass n_neighbors",
    "rule": "name seed",
    "foreign_regressor": "estimator equation target_shape",
    "partitioned": "space target_scaling target_shape fits allocation rule labels report bounds",
    "preclustered": "allocation design scaling fits sample_sizes bounds",
    "spread": "features scaling members",
    "intervals": "spread scores weight",
    "gaussian_family": "n_targets",
    "student_family": "df",
    "gamma_family": "",
    "poisson_family": "",
    "negative_binomial_family": "",
    "zero_inflated_family": "",
    "multinomial_family": "n_levels",
    "binomial_family": "n_levels",
    "likelihood": "family n_terms n_shared n_gate has_intercept limits equal_extras proportions ridge lasso dropped",
    "latent_structure": "likelihood design scaling slopes gate aliased target_scaling offsets takes_offset",
    "latent": "structure parameters allocation rule target_shape labels group_posteriors report bounds",
    "AutoClusterwiseRegressor": (
        "correction effort n_clusters n_jobs random_state validate _schema _model _summary _sketch labels_ "
        "metadata_ _intervals"
    ),
    "attributes": "real in_logs lowest centre scale gappy discrete choices",
    "classes": "weights means deviations probabilities",
    "attribute_mixture": "attributes classes",
    "clustering": "mixture overall evidence n_iter converged",
    "BayesianClustering": (
        "max_iter n_clusters n_init n_jobs random_state tol _schema _model _summary _sketch labels_ metadata_"
    ),
    "ClusterwiseRegressor": (
        "allocation alpha components effort exact_method local_model locality max_passes min_cluster_size "
        "n_clusters n_components n_init n_jobs n_nonzero random_state rule search time_limit validate _schema "
        "_model _summary _sketch labels_ metadata_ _intervals"
    ),
    "LatentClassRegressor": (
        "algorithm allocation alpha concomitant criterion equal_variances family features formula max_iter "
        "n_clusters n_init n_jobs penalty proportions random_state rule shared tol validate _schema _model "
        "_summary _sketch labels_ metadata_ _intervals _group_labels _group_column"
    ),
    "foreign_clusterer": "design scaling estimator clusters",
    "PartialLinearRegressor": (
        "alpha eliminate kernel metric n_neighbors random_state validate _schema _model _summary _sketch "
        "labels_ metadata_ _intervals"
    ),
    "PreclusteredRegressor": (
        "clusterer local_model n_jobs random_state validate _schema _model _summary _sketch labels_ metadata_ "
        "_intervals"
    ),
    "FunctionalClusterwiseRegressor": (
        "allocation derivative effort grid horizon local_model locality min_cluster_size n_clusters "
        "n_components n_jobs random_state rule search smoothing time_limit validate _schema _model _summary "
        "_sketch labels_ metadata_ _intervals"
    ),
    "interval_model": "inner target bounds",
    "IntervalClusterwiseRegressor": (
        "allocation effort locality min_cluster_size n_clusters n_jobs random_state rule search time_limit "
        "validate _schema _model _summary _sketch labels_ metadata_ _intervals"
    ),
    "MultiblockClusterwiseRegressor": (
        "allocation block_scaling blocks effort gamma locality method min_cluster_size n_clusters "
        "n_components n_jobs n_nonzero random_state rule search time_limit validate _schema _model _summary "
        "_sketch labels_ metadata_ _intervals"
    ),
    "subspace": "centre axes variances leftover",
    "typology": "space subspaces inertias curve",
    "TypologicalPCA": (
        "n_clusters n_components n_init n_jobs random_state scale search _schema _model _summary _sketch "
        "labels_ metadata_"
    ),
}

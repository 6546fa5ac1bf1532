"""The tags of format version 2, with the names of their fields and of an estimator's state. It never changes."""

NAMES = {
    "note": "text kind",
    "scaling": "centre factor",
    "derived": "name tree",
    "design": "column level fill reference known derived",
    "column": "name kind levels low high n_missing note day_first was_text gap_codes utc_offset is_daily was_number",
    "schema": "columns named",
    "space": "design scaling gappy basis",
    "logit": "weights",
    "nearness": "centres axes biases",
    "vote": "axes points mass n_neighbors",
    "prior": "shares",
    "recognition": "accuracy blind_accuracy",
    "rule": "name seed",
    "bounds": "low high",
    "condition": "column operator threshold levels takes_gaps",
    "curve_feature": "column knots heights fill",
    "gap_feature": "column share",
    "level_feature": "column table is_score",
    "features": "parts",
    "foreign_regressor": "estimator equation target_shape",
    "linear_fit": "name equation axes extras penalised",
    "linear": "coef intercept",
    "link": "name",
    "loss": "family link power",
    "shared_terms": "design coef crowded",
    "constant": "design value reason bounds",
    "trees": "edges feature threshold child value",
    "points": "names values labels counts",
    "sketch": "map unseen spreads means drivers",
    "cluster_rule": "paths agreement precision recall helps",
    "cluster_facts": "n_rows size rule unseen_mse unseen_actual unseen_expected",
    "measures": "deviances aucs calibration",
    "validation": "scheme n_rows mse equations_mse baseline_mse variance novel measures",
    "results": "n_rows clusters notes targets target_spreads validation n_sample_rows",
    "spread": "features scaling members",
    "intervals": "spread levels sizes n_errors root",
    "error_sizes": "steps",
    "new_entities": "columns seen sizes n_held n_slots",
    "later_dates": "column last onset power sizes wander",
    "AutoClusterwiseRegressor": (
        "n_clusters correction curves segments rule_columns monotone effort validate cv keep_wild random_state "
        "n_jobs family power link _schema _model _results _plot_data labels_ metadata_ _intervals _novelties "
        "_portrait _loss _exposure"
    ),
    "AutoClusterwiseClassifier": (
        "n_clusters correction curves segments rule_columns monotone effort validate cv keep_wild random_state "
        "n_jobs _schema _model _results _plot_data labels_ metadata_ _intervals _novelties _portrait classes_"
    ),
    "default_model": "readable correction estimate",
    "portrait": "target_means means deviations background stability",
    "background": "moments effects margins",
    "stability": "index n_refits recurrences",
    "readable": "design segments effects link bounds",
    "segment": "paths equation errors name",
    "curve": "source x y gap",
    "axis": "source points is_exact",
    "table": "axes effects",
    "source": "column part",
    "estimate": (
        "rules contains terms coef penalties tables table_penalties start loss piles noise unit_weight monotone"
    ),
    "placed_term": "term region",
    "constant_term": "",
    "slope_term": "column mean scale ends",
    "knot_term": "column at side mean scale ends",
    "flag_term": "source level share known scale alone",
    "wave_term": "column turns lag",
    "blended_correction": "inputs edges span centre scale kept parts shift",
    "correction_inputs": "features calendar",
    "blended_part": "name weight members",
    "network": "weights",
    "auto": "readable correction repeats bounds equation_bounds curve",
    "gated_equations": "gate terms experts",
    "gate": "features weights",
    "terms": "design chosen scaling effects",
    "correction": "features edges parts held_error",
    "correction_part": "name of_residuals weight centre scale members",
    "repeats": "fingerprints means trust",
    "covariance": "logs",
    "kernel_ridge": "trend covariance points centres margin members duals",
    "attributes": "real in_logs lowest centre scale gappy discrete choices",
    "classes": "weights means deviations probabilities correlations",
    "attribute_mixture": "attributes classes",
    "BayesianClustering": (
        "covariance max_iter n_clusters n_init n_jobs keep_wild random_state tol _schema _model _results "
        "_plot_data labels_ metadata_"
    ),
    "clustering": "mixture overall evidence n_iter converged cap",
    "PreclusteredRegressor": (
        "cv clusterer local_model n_jobs keep_wild random_state validate _schema _model _results _plot_data "
        "labels_ metadata_ _intervals _novelties"
    ),
    "foreign_clusterer": "design scaling estimator clusters",
    "preclustered": "allocation design scaling fits sample_sizes bounds remarks shared",
    "partial_linear": "equation smoother",
    "PartialLinearRegressor": (
        "cv alpha eliminate kernel metric n_neighbors keep_wild random_state validate _schema _model _results "
        "_plot_data labels_ metadata_ _intervals _novelties"
    ),
    "smoother": "points values weight stretch metric kernel n_neighbors strength",
    "ClusterwiseRegressor": (
        "choose_start cv tol allocation alpha components effort exact_method local_model locality max_passes "
        "min_cluster_size n_clusters n_components n_init n_jobs n_nonzero keep_wild random_state rule search "
        "time_limit validate _schema _model _results _plot_data labels_ metadata_ _intervals _novelties"
    ),
    "FunctionalClusterwiseRegressor": (
        "choose_start cv tol allocation derivative effort grid horizon local_model locality min_cluster_size "
        "n_clusters n_components n_jobs keep_wild random_state rule search smoothing time_limit validate _schema "
        "_model _results _plot_data labels_ metadata_ _intervals _novelties _times"
    ),
    "IntervalClusterwiseRegressor": (
        "choose_start cv tol allocation effort locality min_cluster_size n_clusters n_jobs keep_wild random_state "
        "rule search time_limit validate _schema _model _results _plot_data labels_ metadata_ _intervals "
        "_novelties"
    ),
    "interval_model": "inner target bounds",
    "partitioned": "space target_scaling target_shape fits allocation rule labels report bounds shared lifts",
    "lifts": "column factors",
    "MultiblockClusterwiseRegressor": (
        "choose_start cv tol allocation block_scaling blocks effort gamma locality method min_cluster_size "
        "n_clusters n_components n_jobs n_nonzero keep_wild random_state rule search time_limit validate _schema "
        "_model _results _plot_data labels_ metadata_ _intervals _novelties _blocks"
    ),
    "setting": "n_clusters n_components max_passes locality",
    "setting_errors": "setting allocation by_allocation",
    "training_fit": "sse r2 mse",
    "proof_result": "lower_bound is_complete",
    "partition_report": "setting search allocation training selection stability recognition proof flat_reason",
    "TypologicalPCA": (
        "n_clusters n_components n_init n_jobs keep_wild random_state scale search _schema _model _results "
        "_plot_data labels_ metadata_"
    ),
    "typology": "space subspaces inertias curve",
    "subspace": "centre axes variances leftover",
    "LatentClassRegressor": (
        "cv algorithm allocation alpha concomitant constraints criterion equal_variances family features formula "
        "link max_iter n_clusters n_init n_jobs penalty proportions random random_state rule shared "
        "standard_errors tol keep_wild validate zero_features _schema _model _results _plot_data labels_ metadata_ "
        "_intervals _novelties _reader"
    ),
    "gaussian_family": "n_targets",
    "student_family": "df",
    "censored_family": "lower upper",
    "gamma_family": "",
    "poisson_family": "",
    "negative_binomial_family": "",
    "zero_inflated_family": "has_zero_equation",
    "zero_inflated_negative_binomial_family": "has_zero_equation",
    "multinomial_family": "n_levels",
    "binomial_family": "n_levels",
    "bernoulli_family": "n_targets",
    "ordinal_family": "levels noise",
    "conditional_logit_family": "",
    "joint_family": "families targets",
    "linked_family": "family chosen_link unit floor",
    "latent_layout": "roles has_intercept n_extras n_gate equal_extras has_fixed_weights constraints dropped",
    "likelihood": "family layout limits terms gate_terms n_random proportions ridge lasso weight_unit shrunken",
    "shrunken_levels": "column known terms factors variances doubts lifts is_idle",
    "latent_groups": "posteriors effects covariances",
    "latent": "structure parameters allocation rule target_shape labels groups report bounds",
    "term_geometry": "gram jumps",
    "latent_reader": (
        "family formula levels group_column group_labels class_labels takes_offset set_column sets_repeat "
        "takes_censoring"
    ),
    "latent_criteria": "n_clusters log_likelihood n_parameters aic bic icl weight_unit sound cv",
    "latent_class": "weight parameters mean_posterior separation posterior_counts",
    "standard_errors": "coefficients gate parameters covariance",
    "latent_report": (
        "criteria selection criterion classes entropy errors is_sandwich allocation recognition n_iter converged notes"
    ),
    "latent_structure": (
        "likelihood design scaling slopes gate random aliased target_scaling offsets takes_offset required"
    ),
}

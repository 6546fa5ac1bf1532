"""The parts that several methods store."""

from clusterwise._storage.records import Entry

FITTED = "_fit metadata_"

ENTRIES = {
    # _core
    "note": Entry("_core.notes:Note", "text kind stored_text"),
    "scaling": Entry("_core.weighted:Scaling", "centre factor"),
    # _data
    "cleaning": Entry("_data.cleaning:Cleaning", "inputs targets rare_levels"),
    "wild_values": Entry("_data.outliers:WildValues", "codes low high"),
    "derived": Entry("_data.derived:Derived", "name tree"),
    "design": Entry("_data.design:Design", "column level fill reference known derived"),
    "space": Entry("_data.space:Space", "design scaling gappy basis"),
    # _parts
    "logit": Entry("_parts.allocation.logit:Logit", "weights"),
    "nearness": Entry("_parts.allocation.memberships:Nearness", "centres axes biases"),
    "vote": Entry("_parts.allocation.memberships:Vote", "axes points mass n_neighbors"),
    "prior": Entry("_parts.allocation.memberships:Prior", "shares"),
    "recognition": Entry("_parts.allocation.learned:Recognition", "accuracy blind_accuracy"),
    "rule": Entry("_parts.allocation.memberships:Rule", "name seed"),
    "bounds": Entry("_parts.bounds:Bounds", "low high"),
    "condition": Entry("_parts.conditions:Condition", "column operator threshold levels takes_gaps"),
    "curve_feature": Entry("_parts.features:Curve", "column knots heights fill"),
    "gap_feature": Entry("_parts.features:Gap", "column share"),
    "level_feature": Entry("_parts.features:Lookup", "column table is_score"),
    "features": Entry("_parts.features:Features", "parts"),
    "foreign_regressor": Entry("_parts.foreign:ForeignFit", "estimator equation target_shape"),
    "linear_fit": Entry("_parts.local_model:LinearFit", "name equation axes extras penalised"),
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
    "measures": Entry("_summary.results:Measures", "deviances aucs calibration confusions"),
    "validation": Entry(
        "_summary.results:Validation",
        "scheme n_rows mse equations_mse baseline_mse variance novel measures intervals censored",
    ),
    "results": Entry(
        "_summary.results:Results", "n_rows clusters notes targets target_spreads validation n_sample_rows"
    ),
    # _base
    "fit": Entry(
        "_base.fitting:Fit", "schema cleaning model labels results plot_data intervals novelties reference weighting"
    ),
    "reference": Entry("_base.reference:Reference", "n_rows starts shares means edges n_groups correlations"),
    "spread": Entry("_base.intervals:Spread", "features scaling members"),
    "intervals": Entry("_base.intervals:Intervals", "spread levels sizes n_errors root trend"),
    "interval_trend": Entry("_base.intervals:Trend", "knots heights exposure_power"),
    "count_intervals": Entry("_base.intervals:CountIntervals", "calibration dispersion n_errors"),
    "amount_intervals": Entry("_base.intervals:AmountIntervals", "paid centre scale levels errors n_errors"),
    "interval_line": Entry("_base.intervals:Line", "coef ends"),
    "error_sizes": Entry("_base.novelty:Sizes", "steps"),
    "new_entities": Entry("_base.novelty:NewEntities", "columns seen sizes n_held n_slots"),
    "later_dates": Entry("_base.novelty:LaterDates", "column last onset power sizes wander"),
}

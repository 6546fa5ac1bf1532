"""Segments of one column's effect."""

from clusterwise._storage.entries.shared import FITTED
from clusterwise._storage.records import Entry

ENTRIES = {
    "EffectClusterwiseRegressor": Entry(
        "_effect.estimator:EffectClusterwiseRegressor",
        "driver n_clusters control elasticity segments rule_columns effort validate cv missing keep_wild "
        "weighting random_state n_jobs",
        f"{FITTED} _event _outer_groups",
    ),
    "effect_model": Entry(
        "_effect.model:EffectModel",
        "driver usual effects surface levels smearing names design bounds diagnostics gains support",
    ),
    "group_levels": Entry("_effect.model:GroupIntercepts", "column n_rows values usual of_traits spread"),
    "effect_driver": Entry("_effect.question:Treatment", "column name states codes is_logged"),
    "control_surface": Entry("_effect.controls:NuisanceModel", "columns model"),
    "effects": Entry("_effect.effects:Effects", "structure rules shares estimates on_treated p_value groups trends"),
    "effect_estimate": Entry("_effect.evidence:Estimate", "value error degrees_of_freedom"),
    "effect_trend": Entry("_effect.trend:SmoothEffect", "mean curves interaction share"),
    "group_effects": Entry(
        "_effect.effects:GroupEffects", "column n_rows probabilities values errors spread time offsets"
    ),
    "effect_diagnostics": Entry(
        "_effect.model:Diagnostics", "treats_whole_groups clustered_by without_overlap balance event_study"
    ),
    "balance": Entry("_effect.residuals:Balance", "columns before after propensities"),
    "event_study": Entry("_effect.rollout:EventStudy", "time lags values limits n_left_out p_value"),
    "policy_gains": Entry("_effect.policy:Gains", "effects totals products rare degrees_of_freedom"),
    "driver_support": Entry("_effect.policy:TreatmentRange", "usual column offsets reach ends"),
}

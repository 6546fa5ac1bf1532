"""Segments of one column's effect."""

from clusterwise._storage.entries.shared import FITTED
from clusterwise._storage.records import Entry

ENTRIES = {
    "EffectClusterwiseRegressor": Entry(
        "_effect.estimator:EffectClusterwiseRegressor",
        "driver n_clusters elasticity segments rule_columns effort validate cv missing keep_wild weighting "
        "random_state n_jobs",
        f"{FITTED} _event _outer_groups",
    ),
    "effect_model": Entry(
        "_effect.model:EffectModel", "driver usual effects surface levels smearing names design bounds"
    ),
    "group_levels": Entry("_effect.model:Levels", "values usual of_traits spread"),
    "effect_driver": Entry("_effect.question:Driver", "column name states is_logged"),
    "control_surface": Entry("_effect.controls:Surface", "columns model"),
    "effects": Entry("_effect.effects:Effects", "structure rules shares segments overall p_value groups"),
    "effect_estimate": Entry("_effect.effects:Estimate", "value error degrees_of_freedom"),
    "group_effects": Entry("_effect.effects:GroupEffects", "column n_rows probabilities values errors spread time"),
}

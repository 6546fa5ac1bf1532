"""Latent classes."""

from clusterwise._storage.entries.shared import FITTED
from clusterwise._storage.records import Entry

_FURTHER_CRITERIA = "adjusted_bic entropy equal_variances n_starts n_finished n_at_best g2 g2_df g2_p_value"

ENTRIES = {
    "LatentClassRegressor": Entry(
        "_latent.estimator:LatentClassRegressor",
        "cv "
        "algorithm allocation alpha concomitant constraints criterion equal_variances family features formula link "
        "max_iter n_clusters n_init n_jobs penalty proportions random random_state rule shared standard_errors tol "
        "missing keep_wild validate weighting zero_features",
        f"{FITTED} _reader",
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
        "_latent.design.layout:Layout",
        "roles has_intercept n_extras n_gate equal_extras has_fixed_weights constraints dropped",
    ),
    "likelihood": Entry(
        "_latent.fitting.likelihood:Likelihood",
        "family layout limits terms gate_terms n_random proportions ridge lasso weight_unit shrunken",
    ),
    "shrunken_levels": Entry(
        "_latent.fitting.shrinkage:ShrunkenLevels",
        "column known terms factors variances doubts lifts is_idle trends trend_variances",
    ),
    "latent_groups": Entry("_latent.model:Groups", "posteriors effects covariances"),
    "latent": Entry(
        "_latent.model:Latent", "structure parameters allocation rule target_shape labels groups report bounds"
    ),
    "term_geometry": Entry("_latent.fitting.prior:Geometry", "gram jumps"),
    "latent_reader": Entry(
        "_latent.reading.reader:Reader",
        "family formula levels group_column group_labels class_labels takes_offset set_column sets_repeat "
        "takes_censoring weighting named_gaps rare_groups salt has_digests",
    ),
    "latent_criteria": Entry(
        "_latent.results.report:Criteria",
        f"n_clusters log_likelihood n_parameters aic bic icl weight_unit sound cv {_FURTHER_CRITERIA}",
    ),
    "latent_class": Entry(
        "_latent.results.report:ClassFacts", "weight parameters mean_posterior separation posterior_counts"
    ),
    "standard_errors": Entry("_latent.results.report:StandardErrors", "coefficients gate parameters covariance root"),
    "latent_report": Entry(
        "_latent.results.report:LatentReport",
        "criteria selection criterion classes entropy errors is_sandwich allocation recognition n_iter converged notes "
        "classification bivariate_residuals",
    ),
    "latent_structure": Entry(
        "_latent.design.structure:Structure",
        "likelihood design scaling slopes gate random aliased target_scaling offsets takes_offset required",
    ),
}

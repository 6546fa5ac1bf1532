"""CPLR and its two parts."""

from clusterwise._storage.entries.shared import FITTED
from clusterwise._storage.records import Entry

ENTRIES = {
    "attributes": Entry("_cplr.attributes:Attributes", "real in_logs lowest centre scale gappy discrete choices"),
    "classes": Entry("_cplr.attributes:Classes", "weights means deviations probabilities correlations"),
    "attribute_mixture": Entry("_cplr.attributes:AttributeMixture", "attributes classes"),
    "BayesianClustering": Entry(
        "_cplr.bayesian_estimator:BayesianClustering",
        "covariance max_iter n_clusters n_init n_jobs missing keep_wild weighting random_state tol",
        FITTED,
    ),
    "clustering": Entry("_cplr.bayesian_search:Clustering", "mixture overall evidence n_iter converged cap"),
    "PreclusteredRegressor": Entry(
        "_cplr.estimator:PreclusteredRegressor",
        "cv clusterer local_model n_jobs missing keep_wild weighting random_state validate",
        FITTED,
    ),
    "foreign_clusterer": Entry("_cplr.foreign_clusterer:ForeignAllocation", "design scaling estimator clusters"),
    "preclustered": Entry(
        "_cplr.model:Preclustered", "allocation design=own_design scaling fits sample_sizes bounds remarks shared"
    ),
    "partial_linear": Entry("_cplr.partial_linear:PartialLinearFit", "equation smoother"),
    "PartialLinearRegressor": Entry(
        "_cplr.partial_linear_estimator:PartialLinearRegressor",
        "cv alpha eliminate kernel metric n_neighbors missing keep_wild weighting random_state validate",
        FITTED,
    ),
    "smoother": Entry("_cplr.smoother:Smoother", "points values weight stretch metric kernel n_neighbors strength"),
}

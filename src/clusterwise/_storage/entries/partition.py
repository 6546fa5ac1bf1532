"""The least squares partitions."""

from clusterwise._storage.entries.shared import FITTED
from clusterwise._storage.records import Entry

ENTRIES = {
    "ClusterwiseRegressor": Entry(
        "_partition.estimator:ClusterwiseRegressor",
        "choose_start cv tol "
        "allocation alpha components effort exact_method local_model locality max_passes min_cluster_size "
        "n_clusters n_components n_init n_jobs n_nonzero missing keep_wild weighting "
        "random_state rule search time_limit validate",
        FITTED,
    ),
    "FunctionalClusterwiseRegressor": Entry(
        "_partition.functional.estimator:FunctionalClusterwiseRegressor",
        "choose_start cv tol "
        "allocation derivative effort grid horizon local_model locality min_cluster_size n_clusters "
        "n_components n_jobs missing keep_wild weighting random_state rule search smoothing time_limit validate",
        f"{FITTED} _times",
    ),
    "IntervalClusterwiseRegressor": Entry(
        "_partition.interval.estimator:IntervalClusterwiseRegressor",
        "choose_start cv tol "
        "allocation effort locality min_cluster_size n_clusters n_jobs missing keep_wild weighting "
        "random_state rule search time_limit validate",
        FITTED,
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
        "n_components n_jobs n_nonzero missing keep_wild weighting random_state rule search time_limit validate",
        f"{FITTED} _blocks",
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
        "n_clusters n_components n_init n_jobs missing keep_wild weighting random_state scale search",
        FITTED,
    ),
    "typology": Entry("_partition.typological.model:Typology", "space subspaces inertias curve"),
    "subspace": Entry("_partition.typological.subspace:SubspaceFit", "centre axes variances leftover"),
}

"""The default predictor of format 3 as a sum of terms."""

from clusterwise._storage.records import Steps

STEPS: Steps = {}

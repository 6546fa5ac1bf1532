"""From format 3 to format 4."""

from clusterwise._storage.records import Steps

STEPS: Steps = {}

"""The tags of the current format: the class behind each, and the names that the file gives its fields.

Until a version is released its entries may change. After that, only the classes and the right side of a
`stored=attribute` pair may: anything else takes a new version, the old one's table in `names/`, and a migration.
"""

from clusterwise._storage.entries import auto, columns, cplr, effect, latent, partition, shared

_PACKAGES = (columns, shared, auto, cplr, partition, latent, effect)

ENTRIES = {tag: entry for package in _PACKAGES for tag, entry in package.ENTRIES.items()}

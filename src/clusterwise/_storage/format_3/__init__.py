"""The tags of format version 3: the class behind each, and the names that the file gives its fields.

Each module has the `ENTRIES` of one package, and in `FROM_FORMAT_2` the migration of each tag that changed.
Until a version is released its tables may change. After that, only the classes and the right side of a
`stored=attribute` pair may: anything else takes new tables and a migration.
"""

from clusterwise._storage.format_3 import auto, columns, cplr, effect, latent, partition, shared

_PACKAGES = (columns, shared, auto, cplr, partition, latent, effect)

ENTRIES = {tag: entry for package in _PACKAGES for tag, entry in package.ENTRIES.items()}
FROM_FORMAT_2 = {tag: step for package in _PACKAGES for tag, step in package.FROM_FORMAT_2.items()}

"""Clusterwise regression: find the groups in a table and one readable model per group."""

import lazy_loader

__version__ = "0.1.0.dev0"

# The public names are in __init__.pyi. scikit-learn takes a second to import, which --help must not wait for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

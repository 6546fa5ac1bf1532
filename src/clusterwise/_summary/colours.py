"""One colour for each cluster, the same in every picture and card."""

# Okabe and Ito's colours, then some of Paul Tol's, which people with any common colour blindness can tell apart.
_COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#999933",
    "#882255",
    "#44AA99",
    "#000000",
    "#999999",
)


def colour(cluster: int) -> str:
    return _COLOURS[cluster % len(_COLOURS)]


def marker(cluster: int) -> str:
    """A second cue, for print in grey and for more clusters than colours."""
    markers = "os^Dv"
    return markers[cluster % len(markers)]

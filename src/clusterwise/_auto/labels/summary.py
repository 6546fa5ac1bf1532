"""The summary of three or more labels, from that of each label against the rest."""

from typing import Any

# The keys of a label's own summary that all labels share, and those that go under "labels".
_SHARED = "splits tree link stability n_refits standard_errors given_terms"
_OWN = "subject story drivers clusters curves seasons tables interactions common_pieces own_pieces correction columns"


def with_labels(
    summary: dict[str, Any], by_label: list[dict[str, Any]], importances: dict[str, float]
) -> dict[str, Any]:
    labels = [
        {"label": label} | {key: own[key] for key in _OWN.split() if key in own}
        for label, own in zip(summary["classes"], by_label, strict=True)
    ]
    clusters = []
    for k, cluster in enumerate(summary["clusters"]):
        own = [label["clusters"][k] for label in labels]
        shared = {key: own[0][key] for key in ("name", "rule", "recurrence", "differences")}
        clusters.append(cluster | shared | {"equations": [each["equation"] for each in own]})
    parts = dict.fromkeys(name for label in labels for name in label["correction"])
    return summary | {
        **{key: by_label[0][key] for key in _SHARED.split()},
        "subject": summary["target"],
        "clusters": clusters,
        "labels": labels,
        "story": _story(labels),
        "drivers": _drivers(labels, importances),
        "correction": {name: sum(each["correction"].get(name, 0) for each in labels) / len(labels) for name in parts},
    }


def _story(labels: list[dict[str, Any]]) -> dict[str, Any] | None:
    """That of the label in which an effect differs most."""

    def difference(label: dict[str, Any]) -> float:
        told = [each for each in label["drivers"] if each["column"] == label["story"]["column"]]
        effects = [own["effect"] for each in told for own in each["by_cluster"] if own]
        return float(max(effects, default=0) - min(effects, default=0))

    return max(labels, key=difference)["story"] if labels[0]["story"] else None


def _drivers(labels: list[dict[str, Any]], importances: dict[str, float]) -> list[dict[str, Any]]:
    """Each column with its importance over all labels, and with its effect on the label that it moves most."""
    found = [driver | {"label": label["label"]} for label in labels for driver in label["drivers"]]
    strongest = {driver["column"]: driver for driver in sorted(found, key=lambda driver: abs(driver["effect"]))}
    drivers = [driver | {"importance": importances[name]} for name, driver in strongest.items()]
    return sorted(drivers, key=lambda driver: -driver["importance"])

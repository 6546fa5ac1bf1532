"""The layout for CPLR, the partitions, latent class regression and the clusterings: a card for each cluster."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.blocks import Card, Cards, Equation, Heading, Paragraph, Pictures, Section, TableBlock, headed
from clusterwise._summary.equations import equations_of
from clusterwise._summary.layout import shared
from clusterwise._summary.layout.errors import error_section
from clusterwise._summary.layout.shared import View, p_text
from clusterwise._summary.words import MOST_LISTED, MOST_TERMS, figure, noun

_MOST_ESTIMATES = 600  # on a page


def general_layout(summary: dict[str, Any], view: View) -> list[Section]:
    return [
        *shared.opening(summary, view),
        error_section(summary),
        _criteria(summary),
        view.on_page(Heading(f"The {noun(summary, 2)}" if summary["n_clusters"] > 1 else "The model")),
        [Cards([_card(summary, cluster, view) for cluster in view.clusters(summary)])],
        [Paragraph(f"The full summary has {rest}.") for rest in shared.more_clusters(summary, view)],
        headed("In pictures", Pictures(view.pictures)),
        _estimates(summary, view),
        _wald_tests(summary) if view.is_full else [],
        shared.closing_notes(summary, view),
    ]


def _criteria(summary: dict[str, Any]) -> Section:
    if "log_likelihood" not in summary:
        return []
    heading = f"Family {summary['family']}, relative entropy {summary['entropy']:.2f}"
    return headed(heading, shared.criteria(summary, ["aic", "bic", "icl", "cv"]))


def _estimates(summary: dict[str, Any], view: View) -> Section:
    """Short text has only those that no equation above shows."""
    estimates = summary.get("estimates", [])
    shown = [row for row in estimates if view.is_full or view.is_page or row["equation"] == "membership"]
    is_cut = view.is_page and len(shown) > _MOST_ESTIMATES
    rows = []
    for heading, own in groupby(shown[:_MOST_ESTIMATES] if is_cut else shown, _equation_heading):
        rows += [[heading], *([row["term"], *shared.estimate_cells(row)] for row in own)]
    for cluster, own in groupby(summary.get("parameter_estimates", ()) if view.is_full else (), itemgetter("cluster")):
        rows.append([f"Class {cluster}: other parameters"])
        rows += [[row["term"], *shared.estimate_cells(row)[:2], "-"] for row in own]
    rest = [Paragraph("The JSON summary has the rest.", "aside")] if is_cut else []
    return headed("Estimates", TableBlock(["term", "estimate", "std. error", "p"], rows), *rest)


def _equation_heading(row: dict[str, Any]) -> str:
    owner = "All classes" if row["cluster"] is None else f"Class {row['cluster']}"
    return f"{owner}: {'the log odds to class 0' if row['equation'] == 'membership' else row['equation']}"


def _wald_tests(summary: dict[str, Any]) -> Section:
    rows = [
        [test["term"], figure(test["statistic"]), str(test["df"]), p_text(test["p_value"])]
        for test in summary.get("wald_tests", ())
    ]
    heading = "Wald tests that a coefficient is the same in all classes"
    return headed(heading, TableBlock(["term", "statistic", "df", "p"], rows))


def _card(summary: dict[str, Any], cluster: dict[str, Any], view: View) -> Card:
    rule = cluster["rule"]
    has_rule = summary["n_clusters"] > 1 and rule["helps"]
    remark = ""
    if summary["n_clusters"] > 1 and not has_rule:
        remark = "No simple rule on the inputs picks them out"
    elif has_rule and not rule.get("exact"):
        remark = f"The rule finds {rule['recall']:.0%} of them, and {rule['precision']:.0%} of its picks are right"
    most = MOST_TERMS
    if view.is_page:  # cards are narrow, and every term is a click away
        most = 12 if summary["n_clusters"] <= 4 else 7
    lines = _consequences(cluster, view.is_full, most)
    blocks = shared.rule_blocks(rule, view) if has_rule else []
    blocks += [Equation(pieces, "THEN" if has_rule and not at else "") for at, pieces in enumerate(lines)]
    equations = equations_of(cluster)
    if any(not " ".join(line).startswith(each["text"]) for line, each in zip(lines, equations, strict=False)):
        blocks += shared.every_term(summary, equations, view)
    blocks += [Paragraph(pieces, "aside") for pieces in _cluster_facts(cluster, view.is_full)]
    return shared.card(summary, cluster, blocks + shared.cluster_error(summary, cluster, view), remark)


def _consequences(cluster: dict[str, Any], full: bool, most: int) -> list[list[str]]:
    """The pieces of each line after THEN."""
    equations = equations_of(cluster)
    if not equations:
        return [[f"a {cluster['model']} predicts"]] if "model" in cluster else []
    lines = []
    for equation in equations if full else equations[:MOST_LISTED]:
        pieces = shared.all_terms(equation) if full else shared.first_terms(equation["pieces"], most)
        lines.append([*pieces, "+ smoother"] if "smoother" in cluster else pieces)
    if len(lines) < len(equations):
        lines.append([f"and {count(len(equations) - len(lines), 'more target')} in the full summary"])
    if "n_components" in cluster:
        lines.append([f"({cluster['model']} with {count(cluster['n_components'], 'component')})"])
    return lines


def _cluster_facts(cluster: dict[str, Any], full: bool) -> list[list[str]]:
    """The pieces of each line on what only some methods know of a cluster."""

    def strongest(values: dict[str, float]) -> list[tuple[str, float]]:
        return sorted(values.items(), key=lambda item: -abs(item[1]))[: None if full else 5]

    lines = []
    if "weight" in cluster:
        figures = {"weight": cluster["weight"], **cluster["parameters"], "mean posterior": cluster["mean_posterior"]}
        facts = [f"{name} {value:.4g};" for name, value in figures.items()]
        facts.append(f"separation {cluster['separation']:.2f}")
        lines.append([f"known as {cluster['known_as']};", *facts] if "known_as" in cluster else facts)
    for kind in ("block", "variable") if "block_importance" in cluster else ():
        shares = [f"{name} {share:.0%}" for name, share in strongest(cluster[f"{kind}_importance"])]
        lines.append([f"{kind} importance:", *shares])
    if "centre_r2" in cluster:
        lines.append(["training R² {centre_r2:.2f} for centres and {range_r2:.2f} for half-ranges".format_map(cluster)])
    for number, axis in enumerate(cluster.get("axes", ())):
        loadings = [f"{value:+.2f} {name}" for name, value in strongest(axis["loadings"])]
        lines.append([f"axis {number} ({axis['share']:.0%} of its variance):", *loadings])
    if round(cluster.get("divergence", 0), 2):  # a lone cluster differs from the whole in nothing
        influences = [f"{name} ({value:.2f})" for name, value in strongest(cluster["influence"])]
        lines.append([f"divergence {cluster['divergence']:.2f}, most from", *influences])
    return lines

"""The options that belong to one method, and the estimator that they make."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Group, Parameter

import clusterwise
from clusterwise import InputError
from clusterwise._cli.options import FURTHER, Columns, Flag, counts

_PARTITIONS = ("clusterwise", "functional", "interval", "multiblock")


@dataclass(frozen=True)
class MethodOptions:
    methods: ClassVar[tuple[str, ...]]

    @property
    def given(self) -> dict[str, Any]:
        defaults = asdict(type(self)())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}


@Parameter(name="*", group=Group("With --method auto", sort_key=1))
@dataclass(frozen=True)
class AutoOptions(MethodOptions):
    methods: ClassVar = ("auto",)
    correction: Literal["auto", "none"] = "auto"
    """With none, no network or trees are added to the printed model."""
    curves: bool = True
    """Fit non-linear effects and interactions."""
    exposure: str | None = None
    """A column such as years insured, which makes the target a rate."""
    power: float = 1.5
    """The power of the Tweedie family, between 1 and 2."""
    terms: Annotated[Columns, Parameter(name="--term")] = ()
    """COLUMN=FORM, where FORM is linear, log, curve, by_segment, a slope, the edges of bands as [30,50], or merged
    levels as "low:A,B;high:C,D"."""
    monotone: Columns = ()
    """COLUMN=1 if the prediction may only rise with it, or -1 if only fall."""


@Parameter(name="*", group=Group("With --method effect", sort_key=1))
@dataclass(frozen=True)
class EffectOptions(MethodOptions):
    methods: ClassVar = ("effect",)
    driver: str | None = None
    """The treatment, whose effect is wanted: a number, or up to 12 arms. Every other column is a covariate."""
    control: str | None = None
    """The arm that the others are compared with. By default, the lowest number or the first in the alphabet."""
    elasticity: Flag = False
    """Take logs of the target and the treatment, so that effects are in percent."""


@Parameter(name="*", group=Group("With --method auto or effect", sort_key=1))
@dataclass(frozen=True)
class RuleOptions(MethodOptions):
    methods: ClassVar = ("auto", "effect")
    effort: Literal["quick", "normal", "thorough"] = "normal"
    """Trades time for accuracy."""
    segments: Annotated[Columns, Parameter(name=["--segment", "--segments"])] = ()
    """NAME=RULE, such as "young=age < 30", once for each segment of your own. The first match wins."""
    rule_columns: Columns = ()
    """The columns that rules may use."""


@Parameter(name="*", group=Group("With --method auto or latent", sort_key=1))
@dataclass(frozen=True)
class FamilyOptions(MethodOptions):
    methods: ClassVar = ("auto", "latent")
    family: str | None = None
    """gaussian, poisson, gamma, binomial, multinomial, or for auto tweedie. Without it, auto classifies a target of
    two values or of words. Latent classes also take student_t, censored, negative_binomial, zero_inflated_poisson,
    zero_inflated_negative_binomial, bernoulli, ordinal and conditional_logit."""
    link: Literal["auto", "identity", "log", "inverse", "logit", "probit", "cloglog"] | None = None
    """The link function. The method auto takes identity or log."""


@Parameter(name="*", group=Group("With --method clusterwise, functional, interval or multiblock", sort_key=1))
@dataclass(frozen=True)
class PartitionOptions(MethodOptions):
    methods: ClassVar = _PARTITIONS
    local_model: Literal["auto", "ols", "ridge", "pcr", "pls", "sparse_pls"] = "auto"
    """The model of each cluster."""
    n_components: Annotated[str, Parameter(name="--components")] = "auto"
    """For PCR and PLS: a number, a range such as 1-6, or auto."""
    global_components: Flag = False
    """Let all clusters share the components of the whole table."""
    search: Literal["vns", "batch", "exchange", "annealing", "exact"] = "vns"
    """How the partition is found."""
    time_limit: float | None = None
    """Search for this many seconds."""
    max_passes: str | None = None
    """For batch and exchange: a number of passes, a range, or auto."""
    choose_start: Literal["sse", "cv"] = "sse"
    """Keep the start with the least squared error, or the one that predicts held-out rows best."""
    min_gain: float = 0.0
    """For batch and exchange: stop when a pass lowers the RMSE by less than this share, such as 0.01."""
    min_cluster_size: int | None = None
    """The fewest rows in a cluster."""
    n_nonzero: Annotated[int | None, Parameter(name="--nonzero")] = None
    """For sparse PLS and sparse multiblock models: the terms that each component keeps."""
    locality: str | None = None
    """A number, or auto. Above 0, clusters are also kept compact in the inputs."""


@Parameter(name="*", group=Group("With --method cplr", sort_key=1))
@dataclass(frozen=True)
class PreclusteredOptions(MethodOptions):
    methods: ClassVar = ("cplr",)
    covariance: Literal["auto", "diag", "full"] = "auto"
    """Whether numbers are independent within a cluster, or correlated. auto keeps what predicts better."""


@Parameter(name="*", group=FURTHER)
@dataclass(frozen=True)
class FoldOptions(MethodOptions):
    methods: ClassVar = ("auto", "effect", *_PARTITIONS, "cplr", "latent")
    cv: int | None = None
    """The number of folds, for the reported error and for any tuning."""


@Parameter(name="*", group=Group("With --method clusterwise, functional, interval, multiblock or latent", sort_key=1))
@dataclass(frozen=True)
class AllocationOptions(MethodOptions):
    methods: ClassVar = (*_PARTITIONS, "latent")
    allocation: Literal[
        "auto", "prior", "logistic", "centre", "plsda", "density", "components", "neighbours", "stacking"
    ] = "auto"
    """How a new row's memberships are predicted from its inputs."""
    rule: Literal["soft", "hard", "random"] = "soft"
    """Predict the weighted mean of the clusters' answers, the likeliest one's, or a drawn one's."""


@Parameter(name="*", group=Group("With --method latent", sort_key=1))
@dataclass(frozen=True)
class LatentOptions(MethodOptions):
    methods: ClassVar = ("latent",)
    formula: str | None = None
    """As in R, such as "y ~ x + I(x^2) | subject". It replaces --target and --features."""
    levels: str | None = None
    """For the ordinal family, the target's levels from the lowest up, such as low,middle,high."""
    limits: str | None = None
    """For the censored family, the lower and upper limit, such as 0,100 or 0,inf."""
    censoring: str | None = None
    """For the censored family, a column with 1 for right-censored rows, -1 for left-censored ones, and otherwise 0."""
    choice_sets: str | None = None
    """For a conditional logit, the column that tells the sets of alternatives apart."""
    features: Columns = ()
    """Columns or terms with a coefficient in each class. By default, all that are not shared."""
    shared: Columns = ()
    """Columns or terms with one coefficient for all classes."""
    concomitant: Columns = ()
    """Columns or terms that the class weights depend on."""
    zero_features: Columns = ()
    """Columns or terms that the probability of a structural zero depends on."""
    random: str | None = None
    """Each --group's random effects, such as 1 or "1 + t"."""
    constraint: Columns = ()
    """TERM=LABELS, with a label for each class, such as x=a,a,0. Equal labels share a coefficient; 0 is none."""
    offset: str | None = None
    """A column, or a term such as log(hours), that is added to the linear predictor."""
    trials: str | None = None
    """For the binomial family, the column of trials."""
    known: str | None = None
    """A column with the class of the rows whose class is known, and empty elsewhere."""
    equal_variances: bool | None = None
    """Give all classes one sigma, shape, size, zero share, set of thresholds or covariance of random effects."""
    proportions: str | None = None
    """Fixed class weights, such as 0.7,0.3."""
    penalty: Literal["ridge", "lasso"] | None = None
    """A penalty on the slopes."""
    alpha: str | None = None
    """The strength of that penalty, which is 1 by default, or cv to choose it on held-out rows."""
    standard_errors: Literal["observed", "sandwich"] = "observed"
    """Sandwich errors are robust to a misspecified family."""
    algorithm: Literal["em", "cem", "sem"] = "em"
    """EM, classification EM or stochastic EM."""
    criterion: Literal["bic", "adjusted_bic", "aic", "icl", "cv"] = "bic"
    """The criterion for the number of classes."""
    n_init: Annotated[int, Parameter(name="--starts")] = 40
    """The number of random starts of EM."""
    max_iter: int = 1000
    """The most iterations of EM."""
    tol: float = 1e-8
    """EM ends when it gains less log-likelihood than this per row."""


@Parameter(name="*", group=Group("With --method functional", sort_key=1))
@dataclass(frozen=True)
class CurveOptions(MethodOptions):
    methods: ClassVar = ("functional",)
    curve: Columns = ()
    """The curve's columns, such as nm900..nm1700 or "nm*". By default, all but the targets."""
    grid: str | None = None
    """Its first and last time, such as 850:1050. By default, the numbers in the columns' names."""
    smoothing: int | None = None
    """Smooth by local quadratics through this many points."""
    derivative: Literal[0, 1, 2] = 0
    """Regress on this derivative."""


@Parameter(name="*", group=Group("With --method interval", sort_key=1))
@dataclass(frozen=True)
class IntervalOptions(MethodOptions):
    methods: ClassVar = ("interval",)
    suffixes: str = "_lower,_upper"
    """How the names of an interval's two columns end. --target is the name without them."""
    intervals: Columns = ()
    """The input intervals, without suffixes. By default, all."""


@Parameter(name="*", group=Group("With --method multiblock", sort_key=1))
@dataclass(frozen=True)
class BlockOptions(MethodOptions):
    methods: ClassVar = ("multiblock",)
    block: Columns = ()
    """NAME=COLUMNS, once for each block. By default, columns such as Farm.area form the block Farm."""
    block_method: Literal["mbpls", "mbpcaiv", "mbregular"] = "mbpls"
    """Multiblock PLS, redundancy analysis, or their compromise."""
    gamma: float = 0.5
    """For mbregular: 0 is mbpcaiv, and 1 is mbpls."""
    unscaled_blocks: Flag = False
    """Let a block count by its number of columns."""


def _flag(name: str) -> str:
    return "--" + {"n_init": "starts", "terms": "term"}.get(name, name).removeprefix("n_").replace("_", "-")


def chosen_options(method: str, options: Sequence[MethodOptions]) -> dict[str, Any]:
    """The options that were given, which must all belong to the method."""
    given: dict[str, Any] = {}
    for group in options:
        for name in group.given if method not in group.methods else ():
            raise InputError(f"{_flag(name)} belongs to --method {' or '.join(group.methods)}, not to {method}.")
        given |= group.given
    return given


def build_estimator(method: str, n_clusters: int | range | str, given: dict[str, Any]) -> Any:
    if method == "cplr":
        clusterer = None if n_clusters == "auto" else clusterwise.BayesianClustering(n_clusters)
        model = clusterwise.PreclusteredRegressor(clusterer, cv=given.get("cv"))
        return model.set_params(clusterer__covariance=given["covariance"]) if "covariance" in given else model
    if given.get("local_model") in ("ols", "ridge") and {"n_components", "global_components"} & given.keys():
        raise InputError(f"--local-model {given['local_model']} has no components; choose pcr, pls or sparse_pls.")
    if method == "effect" and "driver" not in given:
        raise InputError("--method effect needs --driver, the treatment whose effect is wanted.")
    if "alpha" in given and "penalty" not in given:
        raise InputError("--alpha is the strength of a penalty; add --penalty ridge or lasso.")
    if "power" in given and given.get("family") != "tweedie":
        raise InputError("--power needs --family tweedie.")
    if "gamma" in given and given.get("block_method") != "mbregular":
        raise InputError("--gamma needs --block-method mbregular.")
    estimator = getattr(clusterwise, _ESTIMATORS[method])(n_clusters=n_clusters)
    if method == "auto" and given.get("family") in ("binomial", "multinomial"):  # the job turns to the classifier
        given = {name: value for name, value in given.items() if name != "family"}
    if method == "latent":
        given = _with_family(given)
    for name in given.keys() - _ABOUT_COLUMNS:
        argument = _ARGUMENTS.get(name, name)
        if argument not in estimator.get_params():
            raise InputError(f"{_flag(name)} does not apply to --method {method}.")
        estimator.set_params(**{argument: _CONVERTERS[name](given[name]) if name in _CONVERTERS else given[name]})
    return estimator


def _with_family(given: dict[str, Any]) -> dict[str, Any]:
    """The options with --levels and --limits inside the family that they belong to."""
    from clusterwise.families import Censored, Ordinal

    names = [name.strip() for name in given.get("family", "gaussian").split(",")]
    for option, owner in (("levels", "ordinal"), ("limits", "censored")):
        if option in given and owner not in names:
            raise InputError(f"--{option} belongs to --family {owner}.")
    instances: dict[str, Any] = {}
    if "levels" in given:
        instances["ordinal"] = Ordinal(tuple(level.strip() for level in given["levels"].split(",")))
    if "limits" in given:
        try:
            lower, upper = map(float, given["limits"].split(","))
        except ValueError:
            raise InputError(f"--limits must be two numbers, such as 0,inf, not {given['limits']!r}.") from None
        instances["censored"] = Censored(lower, upper)
    families = [instances.get(name, name) for name in names]
    others = {name: value for name, value in given.items() if name not in ("levels", "limits")}
    return others | {"family": families if len(families) > 1 else families[0]}


def _constraints(values: Sequence[str]) -> dict[str, list[str]]:
    constraints = {}
    for value in values:
        term, _, labels = value.rpartition("=")
        if not term:
            raise InputError(f"--constraint must be TERM=LABELS, such as x=a,a,0, not {value!r}.")
        constraints[term.strip()] = [label.strip() for label in labels.split(",")]
    return constraints


def _segments(values: Sequence[str]) -> dict[str, str]:
    segments = {}
    for value in values:
        found = re.fullmatch(r"([^=<>!]+)=([^=].*)", value, re.DOTALL)
        if found is None or found[1].strip() in segments:
            raise InputError(
                f"--segment must be NAME=RULE with a name of its own, such as 'young=age < 30', not {value!r}."
            )
        segments[found[1].strip()] = found[2].strip()
    return segments


def _number_or(word: str, flag: str, text: str) -> float | str:
    try:
        return text if text == word else float(text)
    except ValueError:
        raise InputError(f"{flag} must be a number or {word}, not {text!r}.") from None


_ESTIMATORS = {
    "auto": "AutoClusterwiseRegressor",
    "effect": "EffectClusterwiseRegressor",
    "clusterwise": "ClusterwiseRegressor",
    "latent": "LatentClassRegressor",
    **{method: f"{method.title()}ClusterwiseRegressor" for method in _PARTITIONS[1:]},
}
# These name columns, so they are set once the table is read.
_ABOUT_COLUMNS = {
    "driver",
    "exposure",
    "terms",
    "monotone",
    "rule_columns",
    "features",
    "shared",
    "concomitant",
    "zero_features",
    "censoring",
    "choice_sets",
    "offset",
    "trials",
    "known",
    "curve",
    "grid",
    "suffixes",
    "intervals",
    "block",
}
_ARGUMENTS = {
    "min_gain": "tol",
    "constraint": "constraints",
    "global_components": "components",
    "block_method": "method",
    "unscaled_blocks": "block_scaling",
}
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "alpha": partial(_number_or, "cv", "--alpha"),
    "constraint": _constraints,
    "segments": _segments,
    "correction": lambda _: None,
    "global_components": lambda _: "global",
    "unscaled_blocks": lambda _: False,
    "proportions": lambda text: [_number_or("auto", "--proportions", each) for each in text.split(",")],
    "n_components": partial(counts, "--components"),
    "max_passes": partial(counts, "--max-passes"),
    "locality": partial(_number_or, "auto", "--locality"),
}

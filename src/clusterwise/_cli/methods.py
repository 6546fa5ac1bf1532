"""The options that belong to one method, and the estimator that they make."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Parameter

import clusterwise
from clusterwise import InputError
from clusterwise._cli.options import Columns, Flag, counts

_PARTITIONS = ("clusterwise", "functional", "interval", "multiblock")


@dataclass(frozen=True)
class MethodOptions:
    methods: ClassVar[tuple[str, ...]]

    @property
    def given(self) -> dict[str, Any]:
        defaults = asdict(type(self)())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}


@Parameter(name="*", group="With --method auto")
@dataclass(frozen=True)
class AutoOptions(MethodOptions):
    methods: ClassVar = ("auto",)
    effort: Literal["quick", "normal", "thorough"] = "normal"
    """Trades time for accuracy."""
    correction: Literal["auto", "none"] = "auto"
    """With none, the equations are the whole model."""


@Parameter(name="*", group="With --method clusterwise, functional, interval or multiblock")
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
    min_cluster_size: int | None = None
    """The fewest rows in a cluster."""
    n_nonzero: Annotated[int | None, Parameter(name="--nonzero")] = None
    """For sparse PLS and sparse multiblock models: the terms that each component keeps."""
    locality: str | None = None
    """A number, or auto. Above 0, clusters are also kept compact in the inputs."""


@Parameter(name="*", group="For new rows, with those four or latent")
@dataclass(frozen=True)
class AllocationOptions(MethodOptions):
    methods: ClassVar = (*_PARTITIONS, "latent")
    allocation: Literal[
        "auto", "prior", "logistic", "centre", "plsda", "density", "components", "neighbours", "stacking"
    ] = "auto"
    """How memberships follow from the inputs."""
    rule: Literal["soft", "hard", "random"] = "soft"
    """Predict the weighted mean of the clusters' answers, the likeliest one's, or a drawn one's."""


@Parameter(name="*", group="With --method latent")
@dataclass(frozen=True)
class LatentOptions(MethodOptions):
    methods: ClassVar = ("latent",)
    formula: str | None = None
    """As in R, such as "y ~ x + I(x^2) | subject". It replaces --target and --features."""
    family: Literal[
        "gaussian",
        "student_t",
        "gamma",
        "poisson",
        "negative_binomial",
        "zero_inflated_poisson",
        "binomial",
        "multinomial",
    ] = "gaussian"
    """The distribution of the target within a class."""
    features: Columns = ()
    """Columns or terms with a coefficient in each class. By default, all that are not shared."""
    shared: Columns = ()
    """Columns or terms with one coefficient for all classes."""
    concomitant: Columns = ()
    """Columns or terms that the class weights depend on."""
    offset: str | None = None
    """A column, or a term such as log(hours), that is added to the linear predictor."""
    trials: str | None = None
    """For the binomial family, the column of trials."""
    known: str | None = None
    """A column with the class of the rows whose class is known, and empty elsewhere."""
    equal_variances: Flag = False
    """Give all classes one variance."""
    proportions: str | None = None
    """Fixed class weights, such as 0.7,0.3."""
    penalty: Literal["ridge", "lasso"] | None = None
    """A penalty on the slopes."""
    alpha: float = 1.0
    """The strength of that penalty."""
    algorithm: Literal["em", "cem", "sem"] = "em"
    """EM, classification EM or stochastic EM."""
    criterion: Literal["bic", "aic", "icl", "cv"] = "bic"
    """What chooses the number of classes."""
    n_init: Annotated[int, Parameter(name="--starts")] = 40
    """The number of short runs."""
    max_iter: int = 1000
    """The most iterations of EM."""
    tol: float = 1e-8
    """EM ends when it gains less log-likelihood than this per row."""


@Parameter(name="*", group="With --method functional")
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


@Parameter(name="*", group="With --method interval")
@dataclass(frozen=True)
class IntervalOptions(MethodOptions):
    methods: ClassVar = ("interval",)
    suffixes: str = "_lower,_upper"
    """How the names of an interval's two columns end. --target is the name without them."""
    intervals: Columns = ()
    """The input intervals, without suffixes. By default, all."""


@Parameter(name="*", group="With --method multiblock")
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
    return "--" + {"n_init": "starts"}.get(name, name).removeprefix("n_").replace("_", "-")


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
        return clusterwise.PreclusteredRegressor(clusterer)
    if given.get("local_model") in ("ols", "ridge") and {"n_components", "global_components"} & given.keys():
        raise InputError(f"--local-model {given['local_model']} has no components; choose pcr, pls or sparse_pls.")
    if "alpha" in given and "penalty" not in given:
        raise InputError("--alpha is the strength of a penalty; add --penalty ridge or lasso.")
    if "gamma" in given and given.get("block_method") != "mbregular":
        raise InputError("--gamma needs --block-method mbregular.")
    estimator = getattr(clusterwise, _ESTIMATORS[method])(n_clusters=n_clusters)
    for name in given.keys() - _ABOUT_COLUMNS:
        argument = _ARGUMENTS.get(name, name)
        if argument not in estimator.get_params():
            raise InputError(f"{_flag(name)} does not apply to --method {method}.")
        estimator.set_params(**{argument: _CONVERTERS[name](given[name]) if name in _CONVERTERS else given[name]})
    return estimator


def _number_or_auto(flag: str, text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise InputError(f"{flag} must be a number or auto, not {text!r}.") from None


_ESTIMATORS = {
    "auto": "AutoClusterwiseRegressor",
    "clusterwise": "ClusterwiseRegressor",
    "latent": "LatentClassRegressor",
    **{method: f"{method.title()}ClusterwiseRegressor" for method in _PARTITIONS[1:]},
}
# These wait for the table.
_ABOUT_COLUMNS = {
    "features",
    "shared",
    "concomitant",
    "offset",
    "trials",
    "known",
    "curve",
    "grid",
    "suffixes",
    "intervals",
    "block",
}
_ARGUMENTS = {"global_components": "components", "block_method": "method", "unscaled_blocks": "block_scaling"}
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "correction": lambda _: None,
    "global_components": lambda _: "global",
    "unscaled_blocks": lambda _: False,
    "proportions": lambda text: [_number_or_auto("--proportions", each) for each in text.split(",")],
    "n_components": partial(counts, "--components"),
    "max_passes": partial(counts, "--max-passes"),
    "locality": partial(_number_or_auto, "--locality"),
}

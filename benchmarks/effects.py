"""Effects in simulated worlds, beside EconML's causal forest and partykit's model tree."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from common import in_r, print_header, print_row
from scipy.signal import lfilter
from scipy.special import expit

import clusterwise as cw

N_TABLES = [20] * 3 + [10] * 12  # by world, for a quarter of an hour in all; the peers get the first fifth


@dataclass(frozen=True)
class Table:
    """The driver is the column `d`, and any groups are in `group`."""

    X: pd.DataFrame
    y: np.ndarray
    effect: np.ndarray


def people(effect_of, rng, n=3000, confounding=1.0, is_switch=False, is_yes_or_no=False, n_spare=2):
    X = pd.DataFrame({"a": rng.uniform(0, 1, n), "b": rng.uniform(0, 1, n), "c": rng.normal(size=n)})
    X["region"] = rng.choice(list("NESW"), n)
    X = X.join(pd.DataFrame(rng.normal(size=(n, n_spare))).add_prefix("spare"))
    usual = np.sin(5 * X.b) + X.c * (X.a > 0.5) + 0.5 * np.abs(X.c) + 0.5 * (X.region == "N")
    effect = np.broadcast_to(effect_of(X), n).astype(float)
    if is_switch:
        X["d"] = (rng.random(n) < expit(confounding * (usual - 0.5))).astype(int)
    else:
        X["d"] = 0.5 * confounding * usual + rng.normal(size=n)
    if is_yes_or_no:
        return Table(X, (rng.random(n) < 0.1 + 0.5 * expit(usual - 1) + effect * X.d).to_numpy(float), effect)
    return Table(X, (2 * confounding * usual + effect * X.d + rng.normal(size=n)).to_numpy(), effect)


def stores(effect_of, rng, n_groups, n_weeks, persistence=0.0):
    def noise():
        burnt = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], rng.normal(size=(n_groups, n_weeks + 50)))
        return burnt[:, 50:].ravel()

    size = rng.uniform(0, 1, n_groups)
    group, week = np.repeat(np.arange(n_groups), n_weeks), np.tile(np.arange(n_weeks), n_groups)
    X = pd.DataFrame({"group": group, "week": week, "size": size[group], "display": 1 * (rng.random(len(week)) < 0.2)})
    usual = np.sin(2 * np.pi * week / n_weeks) + X.display
    level = rng.normal(size=n_groups)[group]
    effect = np.broadcast_to(effect_of(size, rng), n_groups).astype(float)[group]
    X["d"] = level + 0.5 * usual + noise()
    y = 3 * level + 2 * usual + effect * X.d + rng.uniform(0.6, 1.4, n_groups)[group] * noise()
    return Table(X, y.to_numpy(), effect)


def _one_step(X):
    return np.where(X.a < 0.3, 1.5, 1.0)


def _two_kinds(size, rng):
    return np.where(rng.permutation(len(size)) < 0.4 * len(size), -2, -1)


def _one_effect(*_):
    return 1.0


# By name: the shape of the effect, and how to draw a table.
WORLDS = {
    "one step": ("steps", partial(people, _one_step)),
    "three steps": ("steps", partial(people, lambda X: (X.b > 0.6) * 0.6 + X.region.isin(["N", "E"]) * (X.b <= 0.6))),
    "one step, strong confounding": ("steps", partial(people, _one_step, confounding=4)),
    "a switch": ("steps", partial(people, lambda X: 1.0 * ((X.a > 0.4) & (X.c > 0)), is_switch=True)),
    "a switch, yes or no": (
        "steps",
        partial(people, lambda X: 0.25 * (X.a < 0.4), n=5000, is_switch=True, is_yes_or_no=True),
    ),
    "a slope": ("smooth", partial(people, lambda X: 0.5 + X.a)),
    "a wave and a slope": ("smooth", partial(people, lambda X: 1 + 0.4 * np.sin(6 * X.a) + 0.6 * X.b)),
    "no differences": ("none", partial(people, _one_effect)),
    "no differences, strong confounding": ("none", partial(people, _one_effect, confounding=4)),
    "10 groups of two kinds": ("steps", partial(stores, _two_kinds, n_groups=10, n_weeks=100)),
    "100 groups, by a trait": (
        "steps",
        partial(stores, lambda size, _: 1 + (size > 0.6) / 2, n_groups=100, n_weeks=20),
    ),
    "300 groups on a continuum": (
        "smooth",
        partial(stores, lambda size, rng: rng.normal(1, 0.3, len(size)), n_groups=300, n_weeks=10),
    ),
    "10 groups alike": ("none", partial(stores, _one_effect, n_groups=10, n_weeks=100)),
    "60 groups alike, lasting noise": ("none", partial(stores, _one_effect, n_groups=60, n_weeks=40, persistence=0.8)),
    "60 groups of two kinds, lasting noise": (
        "steps",
        partial(stores, _two_kinds, n_groups=60, n_weeks=40, persistence=0.8),
    ),
}


def rmse(effects, table):
    return float(np.sqrt(np.mean((effects - table.effect) ** 2)))


def ours(table):
    """The RMSE, the number of segments, and whether each interval holds the true mean effect of its rows."""
    groups = "group" if "group" in table.X else None
    model = cw.EffectClusterwiseRegressor("d", validate=False, n_jobs=1).fit(table.X, table.y, groups=groups)
    truth = pd.Series(table.effect)

    def covered(limits, values):
        return ((limits.lower <= values) & (values <= limits.upper)).tolist()

    segments = model.effect_table()
    return {
        "rmse": rmse(model.predict_effect(table.X), table),
        "n_segments": model.n_clusters_,
        "segments": covered(segments.iloc[:-1], truth.groupby(model.labels_).mean().to_numpy()),
        "overall": covered(segments.iloc[-1:], truth.mean()),
        "groups": covered(model.group_table(), truth.groupby(table.X.group).mean()) if groups else [],
    }


def for_peers(table):
    """Neither has a level for each group, so those are taken out first. A group's number stays, as a column to cut."""
    data = table.X.assign(y=table.y)
    if "group" in data:
        data[["d", "y"]] -= data.groupby("group")[["d", "y"]].transform("mean")
    return data


def forest(table):
    from econml.dml import CausalForestDML
    from lightgbm import LGBMRegressor

    data = for_peers(table)
    X = pd.get_dummies(data.drop(columns=["d", "y"])).to_numpy(float)
    booster = LGBMRegressor(n_estimators=200, learning_rate=0.05, num_leaves=15, n_jobs=1, verbose=-1)
    model = CausalForestDML(
        model_y=booster, model_t=booster, cv=3, n_estimators=400, min_samples_leaf=50, n_jobs=1, random_state=0
    )
    return rmse(model.fit(data.y, data.d, X=X).effect(X), table)


def model_tree(table):
    """With the controls that vary within a group as linear terms in each leaf, and cuts at up to 40 points a column."""
    data = for_peers(table)
    controls = [name for name in data if name not in ("d", "y")]
    terms = " + ".join(name for name in controls if name not in ("group", "size"))
    script = f"""d[] <- lapply(d, function(x) if (is.character(x)) factor(x) else x)
        coarse <- function(x) if (is.factor(x)) x else ceiling(40 * rank(x) / length(x))
        cuts <- setNames(lapply(d[c({", ".join(map(repr, controls))})], coarse), paste0('z', seq({len(controls)})))
        tree <- partykit::lmtree(y ~ d + {terms} | {" + ".join(f"z{j + 1}" for j in range(len(controls)))},
            data = cbind(d, cuts))
        slopes <- partykit::nodeapply(tree, seq(length(tree)), function(node) node$info$coefficients[['d']])
        result <- unname(unlist(slopes)[predict(tree, type = 'node')])"""
    return rmse(np.array(in_r(data, script)), table)


def print_world(number):
    """The seeds were not used in development."""
    name, (shape, draw) = list(WORLDS.items())[number]
    tables = [draw(np.random.default_rng([7, number, seed])) for seed in range(N_TABLES[number])]
    runs = pd.DataFrame(map(ours, tables))
    shared = tables[: len(tables) // 5]
    own = runs.rmse[: len(shared)].mean()
    ratios = [f"{own / np.mean(list(map(peer, shared))):.2f}" for peer in (forest, model_tree)]
    hits = [runs[kind].sum() for kind in ("segments", "groups", "overall")]
    coverages = [f"{np.mean(each):.0%}" if each else "" for each in hits]
    counts = f"{runs.n_segments.mean():.1f}", f"{(runs.n_segments > 1).sum()} of {len(tables)}"
    print_row(name, shape, f"{runs.rmse.mean():.3f}", *ratios, *counts, *coverages)


def worlds(data=None):
    headings = ["RMSE", "over the forest's", "over `lmtree`'s", "segments", "tables with several"]
    print_header("world", "effect", *headings, "coverage: segments", "groups", "overall")
    for number in range(len(WORLDS)):
        print_world(number)


def speed(data=None):
    print_header("100,000 rows, 20 columns", "CPU seconds", "over the default's")
    table = people(_one_step, np.random.default_rng(0), n=100_000, n_spare=15)
    seconds = []
    for model in cw.AutoClusterwiseRegressor(n_jobs=1), cw.EffectClusterwiseRegressor("d", n_jobs=1):
        model.fit(table.X[:1000], table.y[:1000])  # so that no compiling is timed
        started = time.process_time()
        model.fit(table.X, table.y)
        seconds.append(time.process_time() - started)
        print_row(f"`{type(model).__name__}`", f"{seconds[-1]:.1f}", f"{seconds[-1] / seconds[0]:.2f}")

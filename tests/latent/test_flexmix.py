"""The log-likelihoods and degrees of freedom that flexmix reaches on published data."""

import pytest
from support import reference_data

from clusterwise import LatentClassRegressor

POISSON = {"family": "poisson"}
BINOMIAL = {"family": "binomial"}
# The table, K, the formula and further arguments, then flexmix's best logLik and its df. In R, `family` is an
# argument of FLXMRglm, `shared` is FLXMRglmfix(fixed = ), and `concomitant` is FLXPmultinom.
MODELS = [
    ("npreg", 2, "yn ~ x + I(x^2)", {}, -642.5452, 9),
    ("npreg", 2, "yn ~ x + I(x^2) | id2", {}, -561.5651, 9),
    ("npreg", 2, "yp ~ x", POISSON, -440.6403, 5),
    ("npreg", 2, "cbind(yb, 1 - yb) ~ x | id2", BINOMIAL, -92.6993, 5),
    ("tonedata", 2, "tuned ~ stretchratio", {}, 141.1885, 7),
    ("co2data", 2, "CO2 ~ GNP", {}, -66.9837, 7),
    ("nodata", 2, "Equivalence ~ NO", {}, 122.0250, 7),
    ("patent", 3, "Patents ~ lgRD", POISSON | {"concomitant": "RDS"}, -197.6750, 10),
    ("fabricfault", 2, "Faults ~ 1", POISSON | {"shared": "log(Length)"}, -86.3311, 4),
    ("betablocker", 3, "cbind(Deaths, Total - Deaths) ~ 1 | Center", BINOMIAL | {"shared": "Treatment"}, -159.3605, 6),
    ("seizure", 2, "Seizures ~ Treatment * log(Day) + offset(log(Hours))", POISSON, -376.1762, 9),
]


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
@pytest.mark.parametrize(("name", "n_classes", "formula", "arguments", "log_likelihood", "df"), MODELS)
def test_the_optimum_of_flexmix_is_reached(name, n_classes, formula, arguments, log_likelihood, df):
    model = LatentClassRegressor(n_classes, formula=formula, validate=False, n_jobs=1, **arguments)
    model.fit(reference_data(name))
    # flexmix stops early, and inflates a Gaussian class's variance by n / (n - rank).
    assert log_likelihood - 0.005 < model.log_likelihood_ < log_likelihood + 0.06
    assert model.n_parameters_ == df


ZEROS = {"family": "zero_inflated_poisson"}
NESTED = {"shared": ["x2"], "concomitant": ["w"], "constraints": {"x1": ["a", "a", 0]}}
CATSUP = "selected ~ display + feature + price + brand | id"
# The same for FLXMRcondlogit, FLXMRlmm, FLXMRglmfix(nested = ), FLXMRziglm, and a class that is a step.
FURTHER = [
    ("Catsup_long", 2, CATSUP, {"family": "conditional_logit"}, -656.2361, 13),
    ("sleepstudy", 2, "Reaction ~ Days + (1 | Subject)", {}, -875.0595, 9),
    ("growth", 2, "y ~ t + (1 | id)", {}, -1060.4282, 9),
    ("NregFix", 3, "y ~ x1", NESTED, -401.137, 12),
    ("bioChemists", 1, "art ~ fem + kid5 + ment", ZEROS | {"zero_features": ["ment"]}, -1607.8592, 6),
    ("bioChemists", 2, "art ~ fem + kid5 + ment", ZEROS | {"equal_variances": True}, -1565.5699, 10),
    ("trypanosome", 2, "Dead ~ log(Dose)", BINOMIAL, -176.2712, 5),
]


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
@pytest.mark.parametrize(("name", "n_classes", "formula", "arguments", "log_likelihood", "df"), FURTHER)
def test_the_optimum_of_another_driver_is_reached(name, n_classes, formula, arguments, log_likelihood, df):
    table = reference_data(name)
    model = LatentClassRegressor(n_classes, formula=formula, validate=False, n_jobs=1, **arguments)
    model.fit(table, choice_sets=table.get("experiment"))
    assert log_likelihood - 0.02 < model.log_likelihood_ < log_likelihood + 0.2  # sleepstudy has a higher optimum
    assert model.n_parameters_ == df


def test_the_optimum_of_binary_items_is_reached():
    items = reference_data("whiskey")
    weight = items.pop("Freq")
    formula = f"cbind({', '.join(f'`{name}`' for name in items)}) ~ 1"
    model = LatentClassRegressor(3, formula=formula, family="bernoulli", n_init=8, validate=False, n_jobs=1)
    assert model.fit(items, sample_weight=weight).log_likelihood_ == pytest.approx(-13170.713, abs=0.02)
    assert model.n_parameters_ == 65

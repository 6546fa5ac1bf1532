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

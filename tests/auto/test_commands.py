"""The default predictor on the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reader import policies, shops

from clusterwise import load

QUICK = ("--correction", "none", "--out", "model.cw")


@pytest.mark.parametrize("scale", [(), ("--stream", "--sample-rows", 1000)])
def test_a_tariff(cli, scale):
    X, facts = policies(3000)
    X.join(facts[["years", "claims"]]).to_csv("data.csv", index=False)
    options = ("--family", "poisson", "--exposure", "years", "--monotone", "Power=1,age=-1", *scale)
    status, screen, _ = cli("fit", "data.csv", "--target", "claims", *options, *QUICK)
    assert status == 0
    assert "deviance" in screen
    assert load("model.cw").monotone == {"power": 1, "age": -1}
    written = pd.read_csv(io.StringIO(cli("predict", "model.cw", "data.csv")[1]))
    assert written["prediction"].sum() == pytest.approx(facts.claims.sum(), rel=1e-3)
    assert_allclose(written["prediction"], written["rate"] * facts.years)
    assert "multiplies it by" in cli("explain", "model.cw", "data.csv", "--row", 3)[1]


@pytest.mark.parametrize("labels", [("no", "yes"), (0, 1), (False, True)])
@pytest.mark.parametrize("scale", [(), ("--stream", "--sample-rows", 500)])
def test_a_target_with_two_values_is_classified(cli, labels, scale):
    X, facts = policies(1500)
    claimed = pd.Series(np.where(facts.claims > 0, labels[1], labels[0]), dtype=object)
    X.assign(claimed=claimed.mask(X.index < 5)).to_csv("data.csv", index=False)
    summary = json.loads(cli("fit", "data.csv", "--target", "claimed", "--json", *scale, *QUICK)[1])
    assert summary["n_rows"] == 1495
    assert summary["validation"]["auc"] > 0.5
    written = pd.read_csv(io.StringIO(cli("predict", "model.cw", "data.csv")[1]))
    assert written["probability"][5:].mean() == pytest.approx((facts.claims[5:] > 0).mean(), abs=1e-3)
    assert list(written["prediction"] == labels[1]) == list(written["probability"] > 0.5)


def test_a_named_family_keeps_a_target_of_two_values_a_number(cli):
    X, facts = policies(500)
    X.assign(claimed=1 * (facts.claims > 0)).to_csv("data.csv", index=False)
    assert "classes" not in json.loads(
        cli("fit", "data.csv", "--target", "claimed", "--family", "gaussian", "--json", *QUICK)[1]
    )
    assert "AUC" in cli("compare", "data.csv", "--target", "claimed", "--methods", "linear,tree", "--repeats", 1)[1]


def test_own_segments_and_an_explanation_in_words(cli):
    X, y = shops(1000)
    X.join(y).to_csv("data.csv", index=False)
    cli("fit", "data.csv", "--target", "sales", "--segment", "sea=region == 'coast'", "--no-curves", *QUICK)
    row = int(np.argmax(X.region == "coast"))
    status, words, _ = cli("explain", "model.cw", "data.csv", "--row", row + 1)
    assert status == 0
    assert f"the prediction of sales is {load('model.cw').predict(X)[row]:.4g}." in words
    assert 'the segment "sea", whose rule is: region = coast.' in words
    assert "region is coast, which " in words
    status, _, message = cli("explain", "model.cw", "data.csv", "--row", 1001)
    assert (status, "the table has 1,000" in message) == (2, True)

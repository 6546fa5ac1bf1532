"""A level of under five observations keeps its effect, but nothing that is passed on has its name."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from exported import in_python
from numpy.testing import assert_allclose, assert_array_equal

import clusterwise
from clusterwise import AutoClusterwiseRegressor, ClusterwiseWarning, InputError, LatentClassRegressor
from clusterwise._data.identifiers import are_long_codes

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
QUICK = {"correction": None, "effort": "quick", "validate": False}


def salaries(seed=0, n_people=60):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(n_people), rng.integers(2, 5, n_people))
    X = pd.DataFrame({"email": [f"secret{i}@example.org" for i in who], "x": rng.normal(size=len(who))})
    return X, rng.normal(60, 15, n_people)[who] + X["x"] + rng.normal(size=len(who)), who


def passed_on(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as file:
        return "".join(file.read(name).decode("latin-1") for name in file.namelist()) + model.summary().to_json()


@pytest.mark.parametrize(
    ("model", "groups"),
    [
        (AutoClusterwiseRegressor(**QUICK), None),
        (clusterwise.ClusterwiseRegressor(1, validate=False), None),
        (clusterwise.PartialLinearRegressor(validate=False), None),
        (LatentClassRegressor(1, formula="~ email + email:x", validate=False), None),
        (LatentClassRegressor(1, formula="~ x + (1 | email)", validate=False), "email"),
        (clusterwise.EffectClusterwiseRegressor("x", effort="quick", validate=False), "email"),
    ],
    ids=["auto", "partition", "cplr", "formula", "latent groups", "effect groups"],
)
def test_a_file_predicts_without_the_names(model, groups, tmp_path):
    X, y, _ = salaries()
    model.fit(X, y, groups=groups)
    assert "secret" not in passed_on(model, tmp_path / "m.cw")
    given = {"groups": groups} if groups and isinstance(model, LatentClassRegressor) else {}
    loaded = clusterwise.load(tmp_path / "m.cw")
    assert_array_equal(loaded.predict(X, **given), model.predict(X, **given))
    assert np.corrcoef(loaded.predict(X, **given), y)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("model", "n_labels"),
    [
        (clusterwise.AutoClusterwiseClassifier(**QUICK), 3),
        (AutoClusterwiseRegressor(terms={"email": "linear"}, **QUICK), 0),
        (clusterwise.EffectClusterwiseRegressor("x", effort="quick", validate=False), 0),
    ],
    ids=["three labels", "a given term", "a control of effects"],
)
def test_other_kinds_of_model_hide_the_names_too(model, n_labels, tmp_path):
    X, y, _ = salaries(n_people=30)
    model.fit(X, pd.qcut(y, n_labels, labels=False) if n_labels else y)
    assert "secret" not in passed_on(model, tmp_path / "m.cw")
    assert_array_equal(clusterwise.load(tmp_path / "m.cw").predict(X), model.predict(X))


def test_a_file_shows_small_groups_by_number(tmp_path):
    X, y, _ = salaries()
    model = LatentClassRegressor(1, formula="~ x + (1 | email)", validate=False).fit(X, y)
    loaded = model
    for _ in range(2):
        loaded.save(tmp_path / "m.cw")
        loaded = clusterwise.load(tmp_path / "m.cw")
    assert model.group_table().index.str.startswith("secret").all()
    assert loaded.group_table().index.str.startswith("(rare group ").all()
    assert_array_equal(loaded.predict(X, groups="email"), model.predict(X, groups="email"))


@pytest.mark.parametrize(("name", "least"), [("postcode", 20_000), ("staff", 7_000_000)])
def test_no_rare_numeric_code_is_passed_on(name, least, tmp_path):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(60), [3] + [6] * 58 + [3])
    codes = least + 137 + 1013 * np.arange(60)  # the lowest and the highest are rare
    X = pd.DataFrame({name: codes[who], "x": rng.normal(size=len(who))})
    y = rng.normal(0, 9, 60)[who] + X["x"] + rng.normal(size=len(who))
    model = AutoClusterwiseRegressor(**QUICK).fit(X, y)
    text = passed_on(model, tmp_path / "m.cw")
    assert model.score(X, y) > 0.8
    assert_array_equal(clusterwise.load(tmp_path / "m.cw").predict(X), model.predict(X))
    for code in codes[[0, -1]]:
        assert str(code) not in text
        assert np.float64(code).tobytes().decode("latin-1") not in text


def test_digests_match_the_spellings_that_names_do(tmp_path):
    names = ["Citroën", "007", "8", "NA", "EU", "Ford", "7"]
    X = pd.DataFrame({"code": pd.Categorical(np.repeat(names, [3, 3, 3, 3, 30, 30, 30]))})
    model = AutoClusterwiseRegressor(1, **QUICK).fit(X, 10.0 * X["code"].cat.codes + np.linspace(0, 0.1, len(X)))
    model.save(tmp_path / "m.cw")
    new = pd.DataFrame({"code": [*names, "CITROE\u0308N", "8.0", "7.0", "FORD", "", "other"]})
    predictions = clusterwise.load(tmp_path / "m.cw").predict(new)
    assert_array_equal(predictions, model.predict(new))
    assert_array_equal(predictions[7:11], predictions[[0, 2, -1, 5]])


def test_the_salt_differs_between_tables():
    first, second = (AutoClusterwiseRegressor(**QUICK).fit(*salaries(seed)[:2])._schema.used[0] for seed in (0, 1))
    assert first.digests
    assert not first.digests.keys() & second.digests.keys()


def test_an_export_warns_of_the_names_or_asks_for_them(cli):
    X, y, _ = salaries()
    model = AutoClusterwiseRegressor(**QUICK).fit(X, y)
    with pytest.warns(ClusterwiseWarning, match="names 60 levels of 'email'"):
        fresh = clusterwise.export(model, "python")
    model.save("m.cw")
    loaded = clusterwise.load("m.cw")
    for names, n_lacking in ((None, 60), (X[X["email"] != X["email"][0]], 1)):
        with pytest.raises(InputError, match=rf"{n_lacking} rare levels? of 'email'.*--names"):
            clusterwise.export(loaded, "python", names=names)
    assert_allclose(in_python(loaded, X, names=X)["prediction"], model.predict(X))
    X.to_csv("people.csv", index=False)
    assert cli("export", "m.cw", "--to", "python", "--names", "people.csv")[1] == fresh


def test_a_level_that_the_user_names_keeps_its_name():
    X, y, _ = salaries()
    X["site"] = np.where(X.index < 3, "annex", np.where(X["x"] > 0, "north", "south"))
    model = AutoClusterwiseRegressor(segments={"far": "site in ('annex', 'north')"}, **QUICK).fit(X, y)
    assert "annex" in model.segments_["far"]


def test_a_level_that_is_common_in_all_the_rows_gets_its_name_back():
    X, y, _ = salaries()
    model = AutoClusterwiseRegressor(**QUICK).fit(X, y)
    more = pd.concat([X, X[:1].sample(20, replace=True).assign(x=np.arange(20) / 10)], ignore_index=True)
    model.refine(more, np.append(y, y[0] + np.arange(20) / 10))
    assert [level for level in model.summary()["columns"][0]["levels"] if "secret" in level] == [X["email"][0]]


@pytest.mark.parametrize("spell", [int, "+{}".format])
def test_phone_numbers_are_levels(spell, tmp_path):
    X, y, who = salaries()
    phones = np.random.default_rng(0).integers(447_700_000_000, 447_799_999_999, 60)
    X = X[["x"]].assign(contact=list(map(spell, phones[who])))
    model = AutoClusterwiseRegressor(**QUICK).fit(X, y)
    text = passed_on(model, tmp_path / "m.cw")
    assert not any(str(phone) in text for phone in phones)
    assert clusterwise.load(tmp_path / "m.cw").score(X, y) > 0.9


@pytest.mark.parametrize(
    "values",
    [
        1.7e9 + 977 * np.arange(50),
        202401011230 + np.arange(50),
        3e9 + 1000 * np.arange(50),
        1.1 ** np.arange(200, 250) // 1,
    ],
    ids=["seconds since 1970", "dates with times", "round amounts", "amounts of any size"],
)
def test_long_measurements_are_no_codes(values):
    assert not are_long_codes("value", np.repeat(values, 3).astype(float))
    assert not are_long_codes("value", 5e9 + 977 * np.arange(50))


@pytest.mark.parametrize("n_labels", [0, 3])
def test_only_words_that_the_model_uses_are_kept(n_labels, tmp_path):
    rng = np.random.default_rng(0)
    title, surname = rng.choice(["Chief", "Clerk", "Cook"], 400), rng.choice(["Okafor", "Lindqvist", "Haddad"], 400)
    X = pd.DataFrame({"name": [f"{a} {b} n{i}" for i, (a, b) in enumerate(zip(title, surname, strict=True))]})
    if n_labels:
        model = clusterwise.AutoClusterwiseClassifier(**QUICK).fit(X, np.char.str_len(title) + (title == "Chief"))
    else:
        model = AutoClusterwiseRegressor(effort="quick").fit(X, 5 * (title == "Chief") + rng.normal(size=400))
    text = passed_on(model, tmp_path / "m.cw") + clusterwise.report_html(model)
    assert "Chief" in text
    assert not any(name in text for name in surname)
    assert "unused word" not in model.summary().to_text(full=True) + clusterwise.export(model, "python")
    assert not json.loads(clusterwise.evaluate(model, X).to_json())["shifted"]

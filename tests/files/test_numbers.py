"""What a cell means as a number."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_tables import X, read, read_column

from clusterwise import ClusterwiseWarning, InputError, PartialLinearRegressor


def test_an_ambiguous_number_needs_the_decimal_mark(tmp_path):
    content = "a;b\n1.234;1\n2.500;2\n"
    with pytest.raises(InputError, match=r"'a'.*'1.234'.*--decimal"):
        read(tmp_path, content).frame()
    assert list(read(tmp_path, content, decimal=",").frame()["a"]) == [1234, 2500]


@pytest.mark.parametrize(
    ("style", "factor"),
    [
        *[(style, 1) for style in ("US${}", "R$ {}", "A${}", "CHF {}", "Rs. {}", "R{}", "kr {}", "{} zł", "{}EUR")],
        *[(style, 1) for style in ("{} kg", "{}m", "{} °C", "{} km/h", "{} m²", "{} µg/L", "{} sq ft", "{} K")],
        *[(style, 1) for style in ("${}/kg", "{} mg/100g", "{} m s-1", "{}A", "{} years", "₩{}", "${} CAD")],
        *[(style, 1) for style in ("US ${}", "Euro {}", "₡{}", "￥{}", "{} TEUR", "\u200e{}", "'{}", '="{}"')],
        *[(style, 1e3) for style in ("{}k", "{}K", "${}k", "{} thousand", "{} k€")],
        *[(style, 1e6) for style in ("{}M", "£{}m", "{} Mio. €", "{} million", "USD {}M", "{}M EUR")],
        *[(style, 1e9) for style in ("{}bn", "${}B", "{}B")],
        *[(style, -1) for style in ("-US${}", "CHF -{}", "({} EUR)", "−{} kg", "$({})", "{} EUR-")],
    ],
)
@pytest.mark.parametrize("mark", ".,")
def test_one_format_throughout_is_a_number(tmp_path, style, factor, mark):
    table = read_column(tmp_path, [*(style.format(str(x).replace(".", mark)) for x in X), "n/a"])
    assert_allclose(table.frame()["x"], factor * np.array([*X, np.nan]))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["950", "1.2k", "3.5M", "2m", "1B"], [950, 1200, 3.5e6, 2e6, 1e9]),
        (["9500", "1.2万", "3亿"], [9500, 12000, 3e8]),
        (["1 day", "2 days", "0", "14 Days"], [1, 2, 0, 14]),
        (["500g", "250g", "75g"], [500, 250, 75]),
        (["1,200.50 EUR", "€3"], [1200.5, 3]),
        (["12,-", "13,50", "1.200,-"], [12, 13.5, 1200]),
        ([" $-   ", " $1.25 ", " $(2.50)"], [0, 1.25, -2.5]),
        ([" US$\u2009-   ", "US$1.50"], [0, 1.5]),
        (["-   €", "1,25 €"], [0, 1.25]),
        (["CHF -", "CHF 1'250.50"], [0, 1250.5]),
        ([" 1.50 ", " -   ", "-"], [1.5, 0, np.nan]),
        (["<2", "< 2", "≤1", "3.5", ">100"], [1, 1, 0.5, 3.5, 100]),
        (["4.1/5", "3.8 /5", "3/5"], [4.1, 3.8, 3]),
        ([*map(str, range(80, 90)), "90+"], range(80, 91)),
        (["<0,5 mg/L", "<0,5 mg/L", "0,7 mg/L"], [0.25, 0.25, 0.7]),
    ],
)
def test_columns_of_several_spellings(tmp_path, cells, values):
    assert_allclose(read_column(tmp_path, cells).frame()["x"], values)


@pytest.mark.parametrize(
    "mark", ["***", "*", "*******", "#####", "#DIV/0!", "#VALUE!", "#NAME?", "#WERT!", "#NV", "(null)"]
)
def test_marks_for_a_gap(tmp_path, mark):
    assert_allclose(read_column(tmp_path, [mark, *X, mark]).frame()["x"], [np.nan, *X, np.nan])


@pytest.mark.parametrize(
    "cells",
    [
        ["1A", "2B", "3A", "4C"],
        ["1A", "2A", "3A"],
        ["1B", "2B", "3B"],
        ["3G", "4G", "5G"],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABKM"],
        ["1st", "2nd", "3rd", *(f"{n}th" for n in range(4, 21))],
        ["Q1", "Q2", "Q3"],
        ["SKU 12", "SKU 13", "SKU 27"],
        ["E11.9", "E10.1", "E66.0"],
        ["<=50K", ">50K"],
        ["<18", "18-64", ">64"],
        ["1", "2", "3", ">3"],
        ["1 week", "1 month", "2 years"],
        ["10 mg", "20 mg", "placebo"],
        ["*", "**", "***"],
        ["K", *map(str, range(1, 13))],
        ["1:20", "1:40", "1:80", "1:160"],
        ["2S", "3M", "1H"],
        ["3/5", "4/5"],
        [*map(str, range(250, 290)), "V58", "E819"],
        [*(f"{n} Oak St" for n in range(1, 25)), *(f"{n} Elm St" for n in range(1, 9))],
        ["1d", "3m", "6m", "12m"],
        [f"{n} {street} St" for n in range(1, 20) for street in ("Oak", "Elm")],
    ],
)
def test_codes_stay_labels(tmp_path, cells):
    assert list(read_column(tmp_path, cells * 4).frame()["x"]) == cells * 4


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"{x} {unit}" for x in X for unit in ("kg", "g")], "mixes the units 'g' and 'kg'.*--nominal"),
        (["$5", "€6", "$7"], "mixes the units 'EUR' and 'USD'"),
        ([*(f"{x} mil" for x in X), *["950"] * 9], "mixes the units 'mil' and 'none'"),
        ([f"{x} {side}" for x in X for side in ("CR", "DR")], "mixes the units 'CR' and 'DR'"),
    ],
)
def test_what_is_not_one_format_is_refused(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        read_column(tmp_path, cells).frame()


@pytest.mark.parametrize(
    ("style", "words", "note"),
    [
        (
            "{}",
            ["NEW", "NEW", "12x"],
            "3 cells with no number ('NEW' and '12x'), first in row 25. If its values are labels",
        ),
        ("{}", [f"{n}00 - {n}50" for n in range(1, 9)], "8 cells with no number ('100 - 150', "),
        ("{} kg", ["500 g"], "1 cell with no number in kg ('500 g'), in row 25."),
        ("${}", ["€6"], "no number in USD ('€6')"),
        ("{} bhp", ["bhp"], "('bhp')"),
        ("{} kmpl", [f"{n}.5 km/kg" for n in range(8)], "8 cells with no number in kmpl"),
        (
            "{}",
            ["Ask"] * 40,
            "40 cells with no number ('Ask'), first in row 25. If its values are labels, mark it as nominal",
        ),
        ("{}", ["<LOD"] * 40, "write the detection limit"),
    ],
)
def test_words_among_numbers_are_gaps_with_a_note(tmp_path, style, words, note):
    table = read_column(tmp_path, [*map(style.format, X), *words])
    for values in (table.frame()["x"], table.numbers("x")):
        assert_allclose(values, [*X, *[np.nan] * len(words)])
    assert [note in each for each in table.notes if "a missing value stands" in each] == [True]


def test_labels_are_no_target(tmp_path):
    with pytest.raises(InputError, match="row 4 has '4 or more'"):
        read_column(tmp_path, ["1", "2", "3", "4 or more"] * 9).numbers("x")


def test_the_convention_for_limits_is_stated(tmp_path):
    cells = ["<8" if x < 8 else str(x) for x in X]
    values = np.array([4 if x < 8 else x for x in X])
    table = read_column(tmp_path, cells)
    assert_allclose(table.frame()["x"], values)
    assert "half the limit" in " ".join(table.notes)
    with pytest.warns(ClusterwiseWarning, match="half the limit"):
        model = PartialLinearRegressor().fit(pd.DataFrame({"x": cells}), 3 * values)
    assert model.coef_[0, 0] == pytest.approx(3)


def test_an_estimator_reads_units_in_a_frame():
    model = PartialLinearRegressor().fit(pd.DataFrame({"x": [f"{x} kg" for x in X]}), 3 * np.array(X))
    assert model.predict(pd.DataFrame({"x": ["2 kg"]})) == pytest.approx(6)
    assert "in kg" in " ".join(model.summary()["notes"])


def test_an_estimator_names_all_the_columns_at_fault():
    frame = pd.DataFrame({"a": ["$5", "€6"] * 12 + ["$7"], "b": [np.inf, *X]})
    with pytest.raises(InputError, match=r"'a'.*units.*'b'.*inf"):
        PartialLinearRegressor().fit(frame, np.arange(25))

"""Generated tables."""

from typing import Any

import numpy as np
import pandas as pd

from clusterwise._base import arguments
from clusterwise._core.types import Floats, Integers
from clusterwise.exceptions import InputError

_CORNERS = np.array([[0.0, 0.0], [-1.0, 1.7], [1.0, 1.7]])
_SPREAD = 0.25


def make_three_groups(
    overlap: float = 0.0, n_each: int = 100, random_state: Any = 0
) -> tuple[Floats, Floats, Integers]:
    """The artificial domain of Torgo and Pinto da Costa: two inputs, and three groups with their own functions.

    Their paper gives the functions, and shows the inputs only in a figure. Here those are round clouds, 8 standard
    deviations apart at an `overlap` of 0 and on one spot at 1. Returns X, y and each row's group.
    """
    if arguments.nonnegative("overlap", overlap) > 1:
        raise InputError(f"overlap must lie from 0 to 1, not {overlap!r}.")
    rng = arguments.generator(random_state)
    group = np.repeat(np.arange(3), arguments.whole("n_each", n_each, 1))
    X = 0.5 + (1 - overlap) * _CORNERS[group] + _SPREAD * rng.normal(size=(len(group), 2))
    first, second = X.T
    functions = [
        10 * np.sin(np.pi * second) + 20 * (first - 0.5) ** 10,
        10 + np.pi * first**3,
        0.8 - 10 * np.sin(-first * second),
    ]
    return X, np.choose(group, functions) + rng.normal(size=len(group)), group


def make_rents(n_rows: int = 3000, random_state: Any = 0) -> pd.DataFrame:
    """Simulated flats and their monthly `rent`, in three markets.

    Within 3 km of the centre a square metre costs most. Further out, flats near a station lose less with distance
    than the others. Everywhere, old and new buildings fetch more than those of middle age.
    """
    rng = arguments.generator(random_state)
    n = arguments.whole("n_rows", n_rows, 1)
    flats = pd.DataFrame(
        {
            "area": rng.uniform(25, 130, n).round(),
            "km_to_centre": rng.uniform(0.2, 12, n).round(1),
            "station": rng.choice(["near", "far"], n, p=[0.45, 0.55]),
            "building_age": rng.integers(0, 121, n),
            "heating": rng.choice(["gas", "heat pump", "electric"], n, p=[0.55, 0.2, 0.25]),
        }
    )
    markets = [flats.km_to_centre <= 3, flats.station == "near"]
    central = 250 + 17 * flats.area
    commuting = 330 + 11 * flats.area - 8 * flats.km_to_centre
    outlying = 480 + 7 * flats.area - 25 * flats.km_to_centre
    rent = np.select(markets, [central, commuting], outlying)
    rent += np.interp(flats.building_age, [0, 20, 60, 120], [160, 20, -80, 90])
    rent += flats.heating.map({"gas": 0, "heat pump": 40, "electric": -50})
    return flats.assign(rent=(rent + rng.normal(0, 50, n)).round())


def make_policies(n_rows: int = 20_000, random_state: Any = 0) -> pd.DataFrame:
    """Simulated motor policies, with the `years` that each was insured, its `claims` and their total `cost`.

    Young drivers claim more often, above all in powerful cars. So do drivers in cities.
    """
    rng = arguments.generator(random_state)
    n = arguments.whole("n_rows", n_rows, 1)
    policies = pd.DataFrame(
        {
            "driver_age": rng.integers(18, 81, n),
            "power_kw": rng.integers(40, 201, n),
            "car_age": rng.integers(0, 21, n),
            "area": rng.choice(["city", "town", "rural"], n),
            "years": rng.uniform(0.1, 1, n).round(2),
        }
    )
    per_kw = np.where(policies.driver_age <= 30, 0.012, 0.002)
    by_area = policies.area.map({"city": 0.35, "town": 0.0, "rural": -0.25})
    rate = np.exp(-2.1 + per_kw * policies.power_kw - 0.02 * policies.car_age + by_area)
    claims = rng.poisson(rate * policies.years)
    return policies.assign(claims=claims, cost=rng.gamma(1.5 * claims, 600 + 4 * policies.power_kw).round())


def make_subscribers(n_rows: int = 6000, random_state: Any = 0) -> pd.DataFrame:
    """Simulated subscribers, and whether each `left`.

    On a monthly contract the price drives people away, and on a yearly one complaints do. Most go in their first year.
    """
    rng = arguments.generator(random_state)
    n = arguments.whole("n_rows", n_rows, 1)
    people = pd.DataFrame(
        {
            "contract": rng.choice(["monthly", "yearly"], n, p=[0.6, 0.4]),
            "price": rng.uniform(15, 80, n).round(),
            "months": rng.integers(1, 61, n),
            "complaints": rng.poisson(1, n),
        }
    )
    log_odds = np.where(people.contract == "monthly", -4.5 + 0.07 * people.price, -3.8 + 1.1 * people.complaints)
    log_odds += 0.15 * np.maximum(12 - people.months, 0)
    return people.assign(left=np.where(rng.logistic(size=n) < log_odds, "yes", "no"))

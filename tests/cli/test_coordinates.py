"""Latitudes and longitudes under --metric haversine."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances

from tests.cli.helpers import FIT, predicted, write_csv

FIT_PLACES = FIT + " -k 1 --metric haversine"


@pytest.mark.parametrize(
    ("latitude", "longitude", "is_longitude_first"),
    [
        ("lat", "lon", False),
        ("north", "east", False),
        ("lat", "lon", True),
        ("Latitude", "LNG", True),
        ("pickupLat", "pickup_long", True),
        ("decimallatitude", "other", True),
    ],
)
def test_the_names_say_which_is_the_latitude(latitude, longitude, is_longitude_first, cli, rng):
    places = rng.uniform(-85, 85, (20, 2))
    queries = rng.uniform(-85, 85, (100, 2))
    order = [longitude, latitude] if is_longitude_first else [latitude, longitude]
    write_csv(**pd.DataFrame(places, columns=[latitude, longitude])[order], y=range(20))
    out = cli(FIT_PLACES).out
    assert f"Latitude '{latitude}' and longitude '{longitude}' are taken as degrees" in out

    nearest = haversine_distances(np.radians(queries), np.radians(places)).argmin(axis=1)
    table = pd.DataFrame(queries, columns=[latitude, longitude])[order]
    for has_header in (True, False):
        table.to_csv("in.csv", index=False, header=has_header)
        assert predicted(cli("predict m in.csv")) == [str(place) for place in nearest]


def test_the_unit_is_decided_once_in_training(cli):
    write_csv(lat=[48.9, 51.5, -33.9], lon=[2.4, -0.1, 151.2], y=["Paris", "London", "Sydney"])
    cli(FIT_PLACES)
    write_csv("in.csv", lat=[0.5], lon=[2.6])  # in radians, this is nearest to Sydney
    assert predicted(cli("predict m in.csv")) == ["Paris"]


def test_what_cannot_be_a_place_is_refused(cli):
    write_csv(a=[2.4, 151.2], b=[48.9, -33.9], y=["Paris", "Sydney"])
    cli(FIT_PLACES, fails="'a' is taken as the latitude, but has values beyond 90")
    cli(FIT_PLACES + " --standardize", fails="Remove it")

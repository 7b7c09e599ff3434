"""Prepares a training table's two columns for ``--metric haversine``."""

import re
from typing import Any

import numpy as np

from .._tables.columns import DEGREES, Column
from .._tables.messages import listed, quoted

_LATITUDE_WORDS = {"lat", "latitude", "latitud", "y"}
_LONGITUDE_WORDS = {"lon", "lng", "long", "longitude", "longitud", "x"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # pickupLat, pickup_lat and LAT2 have "lat"


def is_longitude_first(features: list[Column]) -> bool:
    """Say whether the names put the longitude first. The metric takes the latitude first."""
    if len(features) != 2:
        return False
    first, second = (_latitude_score(column.name) for column in features)
    return first < second


def _latitude_score(name: str) -> int:
    """Give 1 for the name of a latitude, -1 for that of a longitude, and 0 for any other."""
    words = [word.lower() for word in _WORD.findall(name)]
    for word in reversed(words):  # in lat_long_lon, the last word tells
        if word in _LATITUDE_WORDS or word.endswith("latitude"):
            return 1
        if word in _LONGITUDE_WORDS or word.endswith("longitude"):
            return -1
    return 0


def in_radians(X: Any, features: list[Column]) -> Any:
    """Convert degrees to radians, and note that in the `features`.

    The values are taken as degrees, unless all of them could be radians.
    """
    names = [column.name for column in features]
    if len(features) != 2 or not isinstance(X, np.ndarray):
        raise ValueError(
            "--metric haversine takes two columns of numbers, a latitude and a longitude, but the "
            f"features are {listed(names)}. Leave any others out with --drop."
        )
    latitude, longitude = (1, 0) if is_longitude_first(features) else (0, 1)
    sizes = np.abs(X)
    if (sizes[:, latitude] > 90).any():
        raise ValueError(
            f"Column {quoted(names[latitude])} is taken as the latitude, but has values beyond 90 "
            "degrees. Name the columns lat and lon, or put the latitude first."
        )
    is_beyond_radians = (sizes[:, latitude] > np.pi / 2) | (sizes[:, longitude] > 2 * np.pi)
    is_in_degrees = is_beyond_radians.any()
    print(
        f"Latitude {quoted(names[latitude])} and longitude {quoted(names[longitude])} are taken "
        f"as {'degrees' if is_in_degrees else 'radians'}."
    )
    if not is_in_degrees:
        return X
    for column in features:
        column.role = DEGREES
    return X * (np.pi / 180)

"""Fits the shipped models. Needs the `train` extra."""

from collections.abc import Callable, Iterable
from typing import Any

Progress = Callable[[Iterable[Any], str, int], Iterable[Any]]  # items, what they are, how many

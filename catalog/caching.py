"""A stage's `cache`."""

from sfg.catalog.model import Flag

Cache = Flag

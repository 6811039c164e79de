"""Vieira Neto and Nehmzow's novelty filters, over unit-length patches."""

from novelty_models.filters.calibrated import FilterKind, NoveltyFilter, Preset
from novelty_models.filters.gwr import Gwr, GwrSettings
from novelty_models.filters.hybrid import Hybrid
from novelty_models.filters.ipca import Ipca, IpcaSettings

__all__ = ["FilterKind", "Gwr", "GwrSettings", "Hybrid", "Ipca", "IpcaSettings", "NoveltyFilter", "Preset"]

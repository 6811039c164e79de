"""Settings as the Python interface takes them."""

from pathlib import Path
from typing import Any

from edge_novelty.settings import Settings, load_settings


def settings_from(config: Path | str | Settings | None = None, **keywords: Any) -> Settings:
    """`config` is a settings file or a Settings. Keywords that are not None override it."""
    if not isinstance(config, Settings):
        return load_settings(config, **keywords)
    given = {name: value for name, value in keywords.items() if value is not None}
    chosen = {name: getattr(config, name) for name in config.model_fields_set}
    return load_settings(**chosen | given) if given else config

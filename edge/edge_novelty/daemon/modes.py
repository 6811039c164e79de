"""Which mode a run starts in, when an operator has chosen one."""

import json

from edge_novelty.choices import Mode
from edge_novelty.watcher import Watcher


def keep_choice(watcher: Watcher, mode: Mode) -> None:
    """With the mode that the settings gave, so that a change to them can overrule it."""
    choice = json.dumps({"mode": mode, "in_place_of": watcher.settings.mode})
    watcher.memory.must_commit([], lambda: watcher.memory.database.set_fact("chosen_mode", choice))


def restore_choice(watcher: Watcher, is_live: bool) -> None:
    """A mode set while no daemon ran holds for the next run, unless that names its own."""
    memory = watcher.memory
    queued, choice = memory.database.fact("next_mode"), json.loads(memory.database.fact("chosen_mode", "{}"))
    memory.remember("next_mode", None)
    if queued and "mode" not in watcher.settings.model_fields_set:
        watcher.set_mode(queued)
    elif is_live and choice.get("in_place_of") == watcher.settings.mode and not queued:
        watcher.set_mode(choice["mode"])
        return
    if is_live:
        memory.remember("chosen_mode", None)

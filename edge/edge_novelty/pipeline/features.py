"""After a change of engine or weights, makes the memory's features again from its pictures."""

import logging
from functools import partial

from edge_novelty.memory import findings
from edge_novelty.memory.findings import Finding
from edge_novelty.memory.store import Memory
from edge_novelty.pipeline.sightings import mean_token
from novelty_models.arrays import Floats, area_mask
from novelty_models.engine import Engine

_VIEWS_AT_ONCE = 20
_log = logging.getLogger(__name__)


def _appearance(memory: Memory, engine: Engine, finding: Finding) -> Floats | None:
    """None if its pictures were pruned."""
    if (snapshot := findings.load_snapshot(memory.database, finding.id)) is None:
        return None
    if finding.change == "appeared":
        return mean_token(engine.view(snapshot.image), snapshot.mask)
    then = memory.views.get(snapshot.then_view) if snapshot.then_view in memory.views.index["id"] else None
    return mean_token(then.view, area_mask([snapshot.then_box], then.view.shape)) if then else None


def rebuild_features(memory: Memory, engine: Engine) -> None:
    """An interrupted rebuild goes on where it stopped."""
    stale = memory.views.stale(engine.tag)
    for start in range(0, len(stale), _VIEWS_AT_ONCE):
        if start % (10 * _VIEWS_AT_ONCE) == 0:
            _log.info("Preparing the stored views for this engine: %d of %d.", start, len(stale))
        stored = filter(None, map(memory.views.get, stale[start : start + _VIEWS_AT_ONCE]))
        views = {each.id: engine.view(each.view.image) for each in stored}
        memory.must_commit([], partial(memory.views.replace_features, views, engine.tag))
    if stale:
        memory.views.reload()
    for finding in memory.findings:
        if finding.tag != engine.tag and (appearance := _appearance(memory, engine, finding)) is not None:
            finding.describe(appearance, engine.tag)
            memory.must_commit([], partial(findings.rewrite, memory.database, finding))

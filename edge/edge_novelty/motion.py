"""How the camera moved between looks."""

from dataclasses import dataclass

from edge_novelty.thresholds import NEW_VIEW_SHIFT, OVERLAP_SCORE
from novelty_models.geometry.registration import Query, Registration
from novelty_models.views import View


@dataclass(frozen=True)
class Motion:
    since_last: Registration | None = None  # None if this look shares nothing with the one before
    at_rest: bool = False
    moved: bool = True  # since the last visit that was published


def measure_motion(query: Query, last: View | None, published: View | None, is_photo: bool) -> Motion:
    since_last = query.against(last) if last else None
    if since_last is None or since_last.score < OVERLAP_SCORE:
        return Motion()
    _ = query.view.corners  # needed later in any case, and made here, beside the search for the place
    since = query.against(published) if published else since_last
    return Motion(since_last, since_last.still, not since.still and (is_photo or since.shift >= NEW_VIEW_SHIFT))

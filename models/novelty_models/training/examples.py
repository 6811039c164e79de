"""The head's examples: evidence between composites, from which references and crops are drawn afresh each time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from novelty_models.arrays import Image
from novelty_models.deep.evidence import Evidence, head_inputs, measure, query_inputs
from novelty_models.geometry.registration import Registration
from novelty_models.training.composites import Composite, labels
from novelty_models.views import CELLS_PER_TOKEN, View

CROP_TOKENS = (12, 20)
MOST_REFERENCES = 5


@dataclass(frozen=True)
class Example:
    query_cells: Image
    query_tokens: Image
    evidence: list[Evidence]
    relations: Image  # (references, height, width)

    def draw(self, random: Generator) -> dict[str, Image]:
        """The head's inputs, padded with blind references, and `labels`."""
        count = random.choice([1, 2, 3, MOST_REFERENCES], p=[0.22, 0.08, 0.1, 0.6])
        chosen = random.permutation(len(self.evidence))[:count]
        top, left = random.integers(np.subtract(self.query_tokens.shape[1:], CROP_TOKENS) + 1)

        def crop(array: Image, scale: int = CELLS_PER_TOKEN) -> Image:
            rows, columns = CROP_TOKENS
            return array[..., top * scale : (top + rows) * scale, left * scale : (left + columns) * scale]

        evidence = [
            Evidence(crop(each.errors), crop(each.colours), crop(each.observed), crop(each.tokens, 1))
            for each in (self.evidence[at] for at in chosen)
        ]
        drawn = head_inputs(crop(self.query_cells), crop(self.query_tokens, 1), evidence)
        drawn["tokens"] = np.pad(drawn["tokens"], [(0, MOST_REFERENCES - len(chosen)), (0, 0), (0, 0), (0, 0)])
        drawn["labels"] = labels(crop(self.relations)[chosen])
        return {name: array[..., ::-1] for name, array in drawn.items()} if random.random() < 0.5 else drawn


def examples_of(composites: list[Composite], view_of: Callable[[Image], View]) -> list[Example]:
    """Each picture in turn is the query, and the other visit's pictures are its references."""
    views = [view_of(composite.image) for composite in composites]
    examples = []
    for composite, view in zip(composites, views, strict=True):
        others = [at for at, other in enumerate(composites) if other.shot.visit != composite.shot.visit]
        evidence = [measure(Registration(view, views[at])) for at in others]
        relations = np.stack([composite.relation_to(composites[at]) for at in others])
        examples.append(Example(*query_inputs(view), evidence, relations))
    return examples

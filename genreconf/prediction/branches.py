"""What a model needs to answer at a level: which classes to add up, and the seen texts to match."""

from dataclasses import dataclass

import numpy as np

from genreconf.arrays import Array
from genreconf.coding.current_codes import CurrentCodes
from genreconf.model.model import Model
from genreconf.reliability.levels import representatives
from genreconf.reliability.seen_texts import SeenTexts


@dataclass(frozen=True)
class Branches:
    """The branches of a model's classes, and its seen texts counted by branch."""

    representatives: Array  # (classes + 1,)
    for_novelty: Array | None  # The representatives at the level of the model's training, if any.
    stays: Array  # (classes,) whether a class is added to the others with its code
    seen_texts: SeenTexts | None
    recovered_share: float

    @classmethod
    def of(cls, model: Model, codes: CurrentCodes) -> "Branches | None":
        """The branches at the model's level, or None if it answers with whole codes.

        A class whose code a revision has changed, or whose accuracy cannot be verified, is not
        added to its branch.
        """
        if model.cut_level is None or model.subclasses is None:
            return None
        unverifiable = model.reliability.unjudged if model.reliability else ()
        apart = [*np.flatnonzero(codes.is_changed).tolist(), *unverifiable]
        numbers = representatives(model.subclasses.numbers, model.cut_level.depth, apart)
        stays = ~np.isin(np.arange(len(model.classes)), apart)
        depth = model.reliability.novelty_depth if model.reliability else 0
        for_novelty = representatives(model.subclasses.numbers, depth, apart) if depth else None
        return cls(
            numbers,
            for_novelty,
            stays,
            model.seen_texts.merged(numbers) if model.seen_texts else None,
            model.reliability.recovered_share_at(model.cut_level.depth) if model.reliability else 0,
        )

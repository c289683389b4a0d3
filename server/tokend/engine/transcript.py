"""The pipeline without a model: the pieces that a model would be given."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tokend.engine import pipeline
from tokend.engine.batch import join
from tokend.engine.models.model import NO_MODEL, Model
from tokend.engine.pipeline import PARSE_SPECIAL
from tokend.engine.prepare import Front
from tokend.engine.tokens import Tokens
from tokend.engine.workspaces import build_workspace
from tokend.jit import U8


class Transcript(NamedTuple):
    text: U8  # the pieces, end to end
    tokens: Tokens  # one for each piece, with the piece's length for an id

    def pieces(self) -> list[bytes]:
        text = self.text.tobytes()
        bounds = itertools.accumulate(self.tokens.ids.tolist(), initial=0)
        return [text[start:end] for start, end in itertools.pairwise(bounds)]


def transcribe(front: Front, texts: Sequence[str], wanted: int = PARSE_SPECIAL) -> Transcript:
    space, nothing = build_workspace(), np.empty(0, np.int32)
    stages = pipeline.Pipeline(
        front=front, model=Model(algorithm=NO_MODEL), prefix=nothing, suffix=nothing
    )
    tokens = pipeline.tokens(stages, space, join(texts), wanted)
    return Transcript(pipeline.take_notes(space)[0], tokens)

"""From raw text to a tokenizer.json, and tools to study a corpus.

corpus = Corpus(["news.txt", "pages.jsonl"], cleaner=Cleaner())
BpeTrainer(vocab_size=32_000).train(corpus).save("tokenizer.json")
"""

from tokend.training.algorithms import (
    BpeTrainer,
    CharacterTrainer,
    UnigramTrainer,
    WordPieceTrainer,
    WordTrainer,
)
from tokend.training.cleaning import Cleaner
from tokend.training.corpus import Corpus
from tokend.training.output import Trained
from tokend.training.trainer import Trainer

__all__ = [
    "BpeTrainer",
    "CharacterTrainer",
    "Cleaner",
    "Corpus",
    "Trained",
    "Trainer",
    "UnigramTrainer",
    "WordPieceTrainer",
    "WordTrainer",
]

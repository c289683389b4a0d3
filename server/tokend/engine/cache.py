"""Remembers the tokens of pieces, since most pieces of any text have been seen before.

A piece of up to 15 bytes with up to 4 tokens takes a *short* slot of four words: two of key and two
of tokens. Two slots share a line of the CPU's cache, so a look-up is one memory access, which the
caller can start early. Pieces of up to 63 bytes with up to 16 tokens take a *long* slot.

A token is 32 bits: its id, and its start and end within the piece. Keys are compared whole, sizes
are fixed, and a new piece takes the place of the older one. A cache has one user at a time.
"""

import numpy as np

from tokend.native import I32, I64, U8, Struct, inline, load64, select, wrapping_product

SHORT_BYTES, SHORT_TOKENS, _SHORT_WORDS = 15, 4, 4
LONG_BYTES, LONG_TOKENS, _LONG_WORDS = 63, 16, 16

# A token's fields, and masks that pick one out of both tokens of a word.
START_SHIFT, END_SHIFT = 20, 26
TWICE = 1 << 32 | 1
ID_FIELDS = ((1 << START_SHIFT) - 1) * TWICE
POSITION_FIELDS = 63 * TWICE

# The last word of a key ends with a byte that is not text. A short slot has the piece's length and
# the number of its tokens there. A long one has the length, and the number in `counts`.
_LENGTH_SHIFT, _COUNT_SHIFT = 56, 60

_MIX_LOW, _MIX_HIGH = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


class Cache(Struct):
    short: I64
    long: I64
    counts: U8
    masks: I64  # by length: what to keep of a short key's two words, and what to add to the second


def _aligned_zeros(words: int) -> I64:
    """On a page of the largest size, which numpy asks the system for when an array is large."""
    alignment = min(8 * words, 1 << 21)
    array = np.zeros(words + alignment // 8, np.int64)
    return array[-array.ctypes.data % alignment // 8 :][:words]


def build_cache(pieces: int) -> Cache:
    """A cache with room for about twice `pieces` short pieces."""
    buckets = 1 << max(pieces - 1, 16).bit_length()
    masks = np.zeros(
        (SHORT_BYTES + 2, 4), np.int64
    )  # the last row gives a key that is never stored
    for length in range(SHORT_BYTES + 1):
        masks[length, :2] = np.frombuffer((b"\xff" * length).ljust(16, b"\0"), np.int64)
        masks[length, 2] = length << _LENGTH_SHIFT
    masks[-1, 2] = 1
    words = _aligned_zeros(buckets * 2 * _SHORT_WORDS + buckets // 8 * _LONG_WORDS)
    short, long = np.split(words, [buckets * 2 * _SHORT_WORDS])
    return Cache(
        short=short, long=long, counts=np.zeros(buckets // 8, np.uint8), masks=masks.ravel()
    )


@inline
def short_key(masks: I64, text: U8, start: int, end: int) -> tuple[int, int]:
    """`text` must be padded."""
    row = 4 * min(end - start, SHORT_BYTES + 1)
    return load64(text, start) & masks[row], load64(text, start + 8) & masks[row + 1] | masks[
        row + 2
    ]


@inline
def short_bucket(short: I64, low: int, high: int) -> int:
    return (wrapping_product(low, _MIX_LOW) ^ wrapping_product(high, _MIX_HIGH)) >> 40 & len(
        short
    ) - 2 * _SHORT_WORDS


@inline
def find_short(short: I64, bucket: int, low: int, high: int) -> tuple[I64, int]:
    """The two words of the piece's tokens and their number, which is 0 if it isn't there."""
    is_first = short[bucket] ^ low | (short[bucket + 1] ^ high) << 4 == 0
    slot = short[select(is_first, bucket, bucket + _SHORT_WORDS) :]
    differs = slot[0] ^ low | (slot[1] ^ high) << 4
    return slot[2:], 0 if differs else slot[1] >> _COUNT_SHIFT


@inline
def _long_word(text: U8, start: int, end: int, word: int) -> int:
    left = end - start - 8 * word
    mask = select(left >= 8, -1, ~(-1 << 8 * min(max(left, 0), 7)))
    key: int = load64(text, start + 8 * word) & mask
    return key | (end - start) << _LENGTH_SHIFT if word == 7 else key


@inline
def _long_slot(cache: Cache, text: U8, start: int, end: int) -> int:
    mixed = 0
    for word in range(8):
        mixed ^= wrapping_product(
            _long_word(text, start, end, word), _MIX_LOW + 2 * word * (_MIX_HIGH >> 8)
        )
    return mixed >> 44 & len(cache.counts) - 1


@inline
def find_long(cache: Cache, text: U8, start: int, end: int) -> tuple[I64, int]:
    """As `find_short`, for a piece of at most LONG_BYTES."""
    place = _long_slot(cache, text, start, end)
    slot, differs = cache.long[place * _LONG_WORDS :], 0
    for word in range(8):
        differs |= slot[word] ^ _long_word(text, start, end, word)
    return slot[8:], 0 if differs else cache.counts[place]


@inline
def remember(cache: Cache, text: U8, start: int, end: int, tokens: I32) -> None:
    """Store the piece if it fits. `tokens` are as a `Job` has them: id, start, end..."""
    count, ids = len(tokens) // 3, 0
    if end - start > LONG_BYTES or not 0 < count <= LONG_TOKENS:
        return
    for i in range(count):
        ids |= tokens[3 * i]
    if ids >> START_SHIFT:
        return
    if end - start <= SHORT_BYTES and count <= SHORT_TOKENS:
        low, high = short_key(cache.masks, text, start, end)
        slot = cache.short[short_bucket(cache.short, low, high) :]
        for word in range(_SHORT_WORDS):
            slot[_SHORT_WORDS + word] = slot[word]
        slot[0], slot[1], words = low, high | count << _COUNT_SHIFT, slot[2:]
    else:
        place = _long_slot(cache, text, start, end)
        slot, cache.counts[place] = cache.long[place * _LONG_WORDS :], count
        for word in range(8):
            slot[word] = _long_word(text, start, end, word)
        words = slot[8:]
    for i in range(count):
        token = tokens[3 * i] | tokens[3 * i + 1] << START_SHIFT | tokens[3 * i + 2] << END_SHIFT
        words[i >> 1] = words[i >> 1] | token << 32 if i & 1 else token

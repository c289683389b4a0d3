"""Remembers the tokens of pieces, since most pieces of any text have been seen before.

A piece of up to 15 bytes with up to 4 tokens takes a *short* slot of four words: two of key and two
of tokens. Two slots share a line of the CPU's cache, so a look-up is one memory access, which the
caller can start early. Pieces of up to 63 bytes with up to 14 tokens take a *long* slot.

A token is 32 bits: its id, and its start and end within the piece. Keys are compared whole, sizes
are fixed, and a new piece takes the place of the older one. A cache has one user at a time.
"""

import numpy as np

from tokend.native import (
    I32,
    I64,
    U8,
    Struct,
    aligned_zeros,
    inline,
    load64,
    prefetch,
    select,
    store64,
    wrapping_product,
)

SHORT_BYTES, SHORT_TOKENS, _SHORT_WORDS = 15, 4, 4
LONG_BYTES, LONG_TOKENS, _LONG_WORDS, KEY_WORDS = 63, 14, 16, 8

# A token's fields, and masks that pick one out of both tokens of a word.
_START_SHIFT, _END_SHIFT = 20, 26
_TWICE = 1 << 32 | 1
_ID_FIELDS = ((1 << _START_SHIFT) - 1) * _TWICE
_POSITION_FIELDS = 63 * _TWICE

# A short slot's last byte holds the piece's length and the number of its tokens. A long key is
# filled up with 0xFF, which no piece ends with.
_LENGTH_SHIFT, _COUNT_SHIFT = 56, 60

_MIX_LOW, _MIX_HIGH = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


class Cache(Struct):
    short: I64
    long: I64
    ones: U8  # 64 bytes of ones, then 64 of zeros
    masks: I64  # by length: what to keep of a short key's two words, and what to add to the second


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
    words = aligned_zeros(buckets * 2 * _SHORT_WORDS + buckets // 8 * _LONG_WORDS)
    short, long = np.split(words, [buckets * 2 * _SHORT_WORDS])
    return Cache(
        short=short,
        long=long,
        ones=np.repeat(np.array([255, 0], np.uint8), 64),
        masks=masks.ravel(),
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
    return slot[2:], select(slot[0] ^ low | (slot[1] ^ high) << 4 == 0, slot[1] >> _COUNT_SHIFT, 0)


@inline
def long_key(cache: Cache, text: U8, start: int, end: int, key: I64) -> int:
    """Write the key of a piece of at most LONG_BYTES, and request its slot, which is returned."""
    ones, mixed = cache.ones[64 - (end - start) :], 0
    for word in range(KEY_WORDS):
        part = load64(text, start + 8 * word) | ~load64(ones, 8 * word)
        key[word] = part
        mixed ^= wrapping_product(part, _MIX_LOW + 2 * word * (_MIX_HIGH >> 8))
    slot = mixed >> 40 & len(cache.long) - _LONG_WORDS
    prefetch(cache.long, slot)
    prefetch(cache.long, slot + KEY_WORDS)
    return slot


@inline
def same_key(first: I64, second: I64) -> bool:
    differs = 0
    for word in range(KEY_WORDS):
        differs |= first[word] ^ second[word]
    return differs == 0


@inline
def find_long(cache: Cache, slot: int, key: I64) -> tuple[I64, int]:
    """As `find_short`. The last of the words holds the number of tokens."""
    words = cache.long[slot + KEY_WORDS :]
    return words, words[KEY_WORDS - 1] if same_key(cache.long[slot:], key) else 0


@inline
def remember(
    cache: Cache, text: U8, start: int, end: int, slot: int, key: I64, tokens: I32
) -> None:
    """Store a piece, if its tokens fit. They are as a `Job` has them: id, start, end..."""
    count, ids = len(tokens) // 3, 0
    if not 0 < count <= LONG_TOKENS:
        return
    for i in range(count):
        ids |= tokens[3 * i]
    if ids >> _START_SHIFT:
        return
    if end - start <= SHORT_BYTES and count <= SHORT_TOKENS:
        low, high = short_key(cache.masks, text, start, end)
        bucket = cache.short[short_bucket(cache.short, low, high) :]
        for word in range(_SHORT_WORDS):
            bucket[_SHORT_WORDS + word] = bucket[word]
        bucket[0], bucket[1], words = low, high | count << _COUNT_SHIFT, bucket[2:]
    else:
        for word in range(KEY_WORDS):
            cache.long[slot + word] = key[word]
        words = cache.long[slot + KEY_WORDS :]
        words[KEY_WORDS - 1] = count
    for i in range(count):
        token = tokens[3 * i] | tokens[3 * i + 1] << _START_SHIFT | tokens[3 * i + 2] << _END_SHIFT
        words[i >> 1] = select(i & 1 == 1, words[i >> 1] | token << 32, token)


@inline
def unpack(word: int, start: int, out: tuple[I32, I32, I32], at: int, track: bool) -> None:
    """Write both tokens of a word to the ids, and with `track` to the starts and ends, in `out`."""
    store64(out[0], at, word & _ID_FIELDS)
    if track:
        store64(out[1], at, (word >> _START_SHIFT & _POSITION_FIELDS) + start * _TWICE)
        store64(out[2], at, (word >> _END_SHIFT & _POSITION_FIELDS) + start * _TWICE)

"""Where tokend keeps what it can fetch or build again."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """`$TOKEND_CACHE_DIR`, or `tokend` in the user's cache folder."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("TOKEND_CACHE_DIR") or f"{user_cache}/tokend").expanduser()

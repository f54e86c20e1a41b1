"""Who can read a file, going by its mode and those of the folders above it."""

import os
import stat
from pathlib import Path


def is_world_readable(path: str | Path) -> bool:
    """Raises OSError for a missing file, unless a folder above it is closed anyway."""
    real = Path(os.path.realpath(path))
    if not all(folder.stat().st_mode & stat.S_IXOTH for folder in reversed(real.parents)):
        return False
    return bool(real.stat().st_mode & stat.S_IROTH)

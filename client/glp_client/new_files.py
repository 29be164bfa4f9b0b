"""New files and folders with data of the trail. They get their names only once they are whole and on disk."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from glp_client.terminal import printable
from glp_daemon.durable import sync
from glp_schema.errors import GlpError


@contextmanager
def drafted(target: Path, *beside: Path) -> Iterator[Path]:
    """Gives the path at which to make `target`, in a private folder. Those `beside` it are made there too."""
    _refuse_existing(target, *beside)
    try:
        scratch = tempfile.TemporaryDirectory(prefix=f"{target.name[:50]}.unfinished-", dir=target.parent)
    except OSError as error:
        cause = f"{target} cannot be written: {error.strerror}."
        raise GlpError(cause, "Choose a folder that you may write.") from None
    with scratch as folder:
        yield Path(folder, target.name)
        for made in Path(folder).rglob("*"):
            sync(made)
        _refuse_existing(target, *beside)
        for final in (*beside, target):
            draft = Path(folder, final.name)
            draft.chmod(0o700 if draft.is_dir() else 0o600)  # it holds what only the trail's readers may see
            draft.rename(final)
    sync(target.parent)


def place_of(path: Path) -> str:
    """As the trail's list of copies names it."""
    return printable(str(path.absolute()))[-1000:]


def _refuse_existing(*paths: Path) -> None:
    if taken := next(filter(os.path.lexists, paths), None):
        raise GlpError(f"{taken} exists already, and is left as it is.", "Choose a new name.")

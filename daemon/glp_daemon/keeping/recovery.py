"""The private keys travel in each backup and archive, sealed with one recovery key that the lab keeps elsewhere.

Whoever makes or carries a copy cannot sign with it or read its encrypted bodies, and yet a lost disk loses no key.
"""

import hmac
import os
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from glp_daemon.durable import make_private_folder, write_durably
from glp_daemon.journal.cipher import NONCE_BYTES
from glp_schema.errors import GlpError

RECOVERY_KEY, DIGEST_KEY, SEALED = "recovery.key", "digest.key", "private-keys.sealed"
CHECKPOINT_KEYS = "checkpoint-key-*.pem"
# Not the hashes of bearer tokens: a token may have been revoked since, and a new one is easily made.
KEY_FILES = (DIGEST_KEY, "bodies-*.key", "originals/*.key", CHECKPOINT_KEYS, "signers/[!.]*")


def write_recovery_key(private: Path) -> None:
    file = private / RECOVERY_KEY
    try:
        text = f"{_own_key(private).hex(' ', 4)}\n".encode()
        if not file.exists() or file.read_bytes() != text:
            write_durably(file, text)
    except OSError as error:
        raise GlpError(f"{file} cannot be written ({error}).", "Tell the lab's IT person.") from None


def sealed_keys(private: Path) -> bytes:
    files = (file for pattern in KEY_FILES for file in private.glob(pattern) if file.is_file())
    plain, nonce = {str(file.relative_to(private)): file.read_bytes() for file in files}, os.urandom(NONCE_BYTES)
    return nonce + AESGCM(_own_key(private)).encrypt(nonce, msgspec.json.encode(plain), None)


def opened_keys(data: Path, recovery_key: Path) -> dict[str, bytes]:
    """By their place in the private folder."""
    try:
        keys = _opened(data, bytes.fromhex(recovery_key.read_text("utf-8-sig")))
    except OSError as error:
        raise GlpError(f"{error.filename} cannot be read: {error.strerror}.", "Check the path.") from None
    except ValueError:
        cause = f"{recovery_key} holds no recovery key."
        raise GlpError(cause, "It is 64 digits and letters from a to f, saved as UTF-8 text.") from None
    except InvalidTag:
        cause = f"{recovery_key} does not open this copy's keys: it is mistyped, or of another trail."
        raise GlpError(cause, "Nothing was changed. Give the recovery key of the PC that made the copy.") from None
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in keys):
        raise GlpError("The copy holds a key for outside the private folder.", "Nothing was changed. Use another.")
    return keys


def put_back(keys: dict[str, bytes], private: Path, aside: Path) -> None:
    """A file that stands in a key's place with other content moves to `aside`."""
    for name, key in keys.items():
        if (file := private / name).exists():
            if file.read_bytes() == key:
                continue
            (aside / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.rename(aside / name)
        make_private_folder(file.parent)
        write_durably(file, key)


def opened_here(data: Path, private: Path) -> dict[str, bytes]:
    """The copy's keys, if `private` is the folder of the trail that was copied, and not a new one."""
    with suppress(OSError, InvalidTag):
        return _opened(data, _own_key(private))
    return {}


def checkpoint_keys(keys: dict[str, bytes]) -> dict[str, bytes]:
    return {name: key for name, key in keys.items() if Path(name).name == name and fnmatch(name, CHECKPOINT_KEYS)}


def _own_key(private: Path) -> bytes:
    """Derived, so that it stays the same if its file is moved to the safe instead of copied."""
    return hmac.digest((private / DIGEST_KEY).read_bytes(), b"recovery key", "sha256")


def _opened(data: Path, key: bytes) -> dict[str, bytes]:
    sealed = (data / SEALED).read_bytes()
    plain = AESGCM(key).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
    return msgspec.json.decode(plain, type=dict[str, bytes])

"""Files of certificates, and whom a TLS connection trusts."""

import ssl
from contextlib import suppress
from pathlib import Path

from cryptography import x509

from glp_daemon.named_files import read_bytes
from glp_schema.errors import GlpError

GIVE_PEM = (
    "Give PEM (-----BEGIN ...) saved as ASCII or UTF-8, with LF or CR LF line ends and no indentation."
    " `openssl x509` and `openssl pkey` convert other forms."
)


def client_context(ca_file: str | None, key: str) -> ssl.SSLContext:
    """Trusts `ca_file` alone or, with none, the machine's CAs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file is None:
        context.load_default_certs()
    else:
        trust(context, ca_file, key)
    return context


def trust_stamp(ca_file: str | None) -> tuple[int, int] | None:
    """Differs once the CAs that `client_context` would trust have been changed."""
    with suppress(OSError):
        status = Path(ca_file or ssl.get_default_verify_paths().cafile or "/etc/ssl/certs").stat()
        return status.st_ino, status.st_ctime_ns
    return None


def trust(context: ssl.SSLContext, file: str, key: str) -> None:
    read_certificates(file, key)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a lab's CA is often below the company's
    try:
        context.load_verify_locations(file)
    except OSError as error:
        raise GlpError(f"{key}: {file} cannot be used ({error.strerror}).", GIVE_PEM) from None


def read_certificates(file: str, key: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_bytes(Path(file), f"{key}: {file}"))
    except ValueError:
        raise GlpError(f"{key}: {file} holds no certificate that can be read.", GIVE_PEM) from None

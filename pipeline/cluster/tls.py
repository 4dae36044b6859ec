"""Fresh TLS keys for one cluster. A Dask port runs any code for whoever can connect to it."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

KEY, CERTIFICATE = "key.pem", "certificate.pem"
CLOCK_SKEW = timedelta(days=1)  # a node whose clock is behind must not find the key premature
LIFETIME = timedelta(days=365)


def write_keys(folder: Path) -> None:
    """One self-signed identity, which scheduler, workers and client each demand of the others."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "pairmill")])
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - CLOCK_SKEW, now + LIFETIME
    ).sign(key, hashes.SHA256())
    pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    _write_private(folder / KEY, key.private_bytes(pem, layout, serialization.NoEncryption()))
    _write_private(folder / CERTIFICATE, certificate.public_bytes(pem))


def security(folder: Path) -> Any:
    from distributed import Security

    files = {"cert": str(folder / CERTIFICATE), "key": str(folder / KEY)}
    roles = ("client", "scheduler", "worker")
    return Security(
        require_encryption=True,
        tls_ca_file=files["cert"],
        **{f"tls_{role}_{kind}": file for role in roles for kind, file in files.items()},
    )


def _write_private(path: Path, content: bytes) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)

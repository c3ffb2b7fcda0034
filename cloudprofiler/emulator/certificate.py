"""A throwaway certificate for 127.0.0.1, since google-auth insists on https."""

import ipaddress
import os
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def make_certificate(address: str) -> tuple[bytes, bytes]:
    """Returns a certificate and its key as PEM. It is no authority, so it vouches for no other."""
    key = ec.generate_private_key(ec.SECP256R1())
    # OpenSSL finds roots by name, and one bundle may come to hold several emulators' certificates.
    name = x509.Name.from_rfc4514_string(f"CN=profsync emulator {secrets.token_hex(4)}")
    now = datetime.now(UTC)
    alternative_names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(alternative_names, critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM), private


def roots_in_force() -> bytes:
    """The roots that `requests` trusts now. botocore reads the same variable, and needs them."""
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        if not os.environ.get(variable):
            continue
        path = Path(os.environ[variable])
        if path.is_file():
            return path.read_bytes()
        if path.is_dir():  # Laid out by `openssl rehash`.
            return b"\n".join(file.read_bytes() for file in path.glob("*.[0-9]") if file.is_file())
    return Path(certifi.where()).read_bytes()

"""Explains the failures that any store on a network can have."""

import os
import re
import ssl
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from storage.base import OutageError, RefusedError, SettingError, StoreError

_MAX_QUOTED = 400
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SHORTEST_SECRET = 6  # hiding a shorter one would tell it by the words that it left gaps in
_CREDENTIAL = re.compile(
    r"""
      (?i:credential|signature|token|secret|password|accesskeyid)[\w-]*=[^\s,&]+
    | (?i:bearer)\s+\S+
    | (?<=://)[^\s/@]+(?=@)
    | \b(?:AKIA|ASIA|GOOG)[A-Z0-9]{12,}
    | \b(?:ya29\.|eyJ)[\w.-]+
    | \b[0-9a-f]{64}\b
    | [A-Za-z0-9+/=]{80,}
    """,
    re.VERBOSE,
)
_HIDDEN = "[hidden]"
# OpenSSL's codes for a certificate whose issuer is not trusted.
_UNKNOWN_ISSUER = {2, 18, 19, 20, 21}


class Access(NamedTuple):
    """What a request tried to do, for wording its refusal."""

    action: str  # as the provider names it, such as s3:PutObject
    key: str = ""  # empty for a request about the whole bucket
    writes: bool = False

    @property
    def grant(self) -> str:
        """The least of the three documented grants that covers this request."""
        if self.key.startswith("tokens/"):
            return "server"
        return "worker" if self.writes else "reader"


class Endpoint(NamedTuple):
    """Who was asked, and the variables that say how to reach it."""

    url: str
    address_variable: str  # empty if the address is the provider's own
    authority_variable: str
    role: str = "storage server"

    def __str__(self) -> str:
        return f"The {self.role} at {urlsplit(self.url).netloc.rpartition('@')[2]}"


def quoted(words: object) -> str:
    """Somebody else's text as one short line, without the credentials that servers echo."""
    text = str(words)
    for name in _SECRET_VARIABLES:
        if len(secret := os.environ.get(name, "")) >= _SHORTEST_SECRET:
            text = text.replace(secret, _HIDDEN)
    text = _CREDENTIAL.sub(_HIDDEN, text[: 10 * _MAX_QUOTED])
    text = "".join(filter(str.isprintable, " ".join(re.sub("<[^>]*>", " ", text).split())))
    return text[:_MAX_QUOTED].rstrip(".") + ("..." if len(text) > _MAX_QUOTED else "")


def described(status: int, code: str, message: str) -> str:
    """Words a store's answer like `HTTP 403 AccessDenied: Access Denied`."""
    head, message = f"HTTP {status} {quoted(code)[:60]}".strip(), quoted(message)
    return f"{head}: {message}" if message and message != code else head


def unrecognized(bucket: str, action: str, status: int, answer: str) -> StoreError:
    """Classifies an answer by its status alone. It offers no fix, since a guess would mislead."""
    if status >= 500 or status in (408, 409, 429):
        return not_serving(bucket, answer)
    cause = f"The bucket {bucket!r} refused {action} ({answer})."
    if status == 403:
        return RefusedError("storage_denied", cause)
    return SettingError("storage_refused", cause)


def not_serving(bucket: str, answer: str) -> OutageError:
    cause = f"The bucket {bucket!r} is not serving requests ({answer})."
    return OutageError("storage_unavailable", cause)


def no_such_bucket(bucket: str) -> SettingError:
    fix = "Create it, or correct PROFSYNC_STORAGE_URL."
    return SettingError("no_such_bucket", f"There is no bucket {bucket!r}.", fix)


def not_a_store(server: Endpoint) -> SettingError:
    cause = f"{server} answers, but not as a bucket does."
    fix = "Check whether a proxy is answering in its place."
    if server.address_variable:
        fix = f"Give {server.address_variable} the address of the store's API, not of a web page."
    return SettingError("bad_setting", cause, fix)


def unreachable(server: Endpoint, error: Exception) -> StoreError:
    causes = list(_causes(error))
    for cause in causes:
        if problem := _tls_problem(server, cause):
            return problem
    if any("Proxy" in type(cause).__name__ for cause in causes):
        why = "The proxy did not pass on a request for the bucket."
        fix = "Check HTTPS_PROXY and HTTP_PROXY, or list the server in NO_PROXY."
    else:
        reasons = (each.strerror for each in reversed(causes) if isinstance(each, OSError))
        reason = next(filter(None, reasons), type(error).__name__)
        why = f"{server} did not answer ({quoted(reason)})."
        fix = "Check the network."
        if server.address_variable:
            fix = f"Check that it is up, and that {server.address_variable} names it."
    return OutageError("storage_unreachable", why, fix)


def bad_authority_file(variable: str) -> SettingError:
    cause = f"{variable} names no file of certificates that can be read."
    return SettingError("bad_setting", cause, "Give it the path of a PEM file.")


def _tls_problem(server: Endpoint, error: BaseException) -> SettingError | None:
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = f"{server} has a certificate that is not trusted ({quoted(error.verify_message)})."
        fix = ""
        if error.verify_code in _UNKNOWN_ISSUER:
            fix = f"Set {server.authority_variable} to a PEM file that holds its issuer."
        return SettingError("storage_untrusted", cause, fix)
    reason = getattr(error, "reason", None) if isinstance(error, ssl.SSLError) else None
    if reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE") and server.address_variable:
        fix = f"Start {server.address_variable} with http://, or give it the port that does."
        return SettingError("bad_setting", f"{server} does not speak TLS.", fix)
    is_unreadable = isinstance(error, FileNotFoundError | IsADirectoryError)
    if reason == "NO_CERTIFICATE_OR_CRL_FOUND" or is_unreadable:
        return bad_authority_file(server.authority_variable)
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields an error and those that it wraps, from the outermost in."""
    while error:
        yield error
        # Past this point lie errors that were being handled when the request was made.
        if isinstance(error, OSError) and (error.errno or type(error) is TimeoutError):
            return
        error = error.__cause__ or error.__context__

"""Turns what boto3 raises into a cause and a fix."""

import os
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

from botocore import exceptions, parsers

from storage import failures
from storage.base import NeedsRestoreError, OutageError, RefusedError, SettingError, StoreError
from storage.failures import Access, Endpoint, quoted

# Besides its own, botocore lets through those of a role's token file and of stale credentials.
LIBRARY_ERRORS = (
    exceptions.BotoCoreError,
    exceptions.ClientError,
    parsers.ResponseParserError,
    OSError,
    RuntimeError,
)

_UNREACHABLE = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
)
_BAD_KEYS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "Unauthorized"}
_BAD_SESSION = {"ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired"}
_WRONG_REGION = {
    "IllegalLocationConstraintException",
    "InvalidRegion",
    "InvalidRegionName",
    "PermanentRedirect",
}
_FULL = {"XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded"}
_TOKEN_FILE = "AWS_WEB_IDENTITY_TOKEN_FILE"
_TOKEN_OPERATIONS = ("AssumeRole", "GetRoleCredentials", "CreateToken")


def endpoint_variable() -> str:
    return "AWS_ENDPOINT_URL_S3" if "AWS_ENDPOINT_URL_S3" in os.environ else "AWS_ENDPOINT_URL"


def server_at(url: str) -> Endpoint:
    return Endpoint(url, endpoint_variable(), "AWS_CA_BUNDLE")


def explain(error: Exception, endpoint: str, bucket: str, access: Access) -> StoreError:
    if isinstance(error, exceptions.ClientError):
        return _refusal(error, endpoint, bucket, access)
    if isinstance(error, parsers.ResponseParserError):
        return failures.not_a_store(server_at(endpoint))
    if isinstance(error, _UNREACHABLE):
        asked = str(error.kwargs.get("endpoint_url") or endpoint)
        if "AWS_ACCESS_KEY_ID" not in os.environ and not _is_request_for(bucket, asked, endpoint):
            sts = Endpoint(asked, "AWS_ENDPOINT_URL_STS", "AWS_CA_BUNDLE", "token service")
            return failures.unreachable(sts, error)
        return failures.unreachable(server_at(endpoint), error)
    if isinstance(error, exceptions.CredentialRetrievalError):
        # Its text is whatever a credential process has printed.
        cause = f"The source of AWS credentials ({error.kwargs.get('provider')}) gave none."
        return OutageError("storage_unreachable", cause)
    return settings_error(error)


def settings_error(error: Exception) -> SettingError:
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        lacking = error.kwargs.get("cred_var")
        return SettingError(
            "no_storage_credentials",
            f"The bucket's credentials lack {lacking}."
            if lacking
            else "There are no credentials for the bucket.",
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.",
        )
    cause, fix = f"The AWS settings cannot be used: {quoted(error)}.", ""
    if isinstance(error, exceptions.ProfileNotFound):
        fix = "Correct AWS_PROFILE, or unset it."
    elif isinstance(error, exceptions.InvalidRegionError | exceptions.NoRegionError):
        fix = "Set AWS_DEFAULT_REGION to the bucket's region, such as us-east-1."
    elif isinstance(error, OSError) and error.filename == os.environ.get(_TOKEN_FILE, ""):
        cause = f"{_TOKEN_FILE} cannot be read: {error.strerror}."
        fix = "Give it the path of the role's token."
    return SettingError("bad_setting", cause, fix)


def bad_endpoint() -> SettingError:
    fix = "Write it like https://s3.example.com, or unset it to use AWS."
    return SettingError("bad_setting", f"{endpoint_variable()} is not an http(s) URL.", fix)


def bucket_in_endpoint() -> SettingError:
    return SettingError(
        "bad_setting",
        f"{endpoint_variable()} has a bucket's name in it.",
        "Leave only the server's address there; the bucket goes in PROFSYNC_STORAGE_URL.",
    )


def is_absent(error: Exception) -> bool:
    if not isinstance(error, exceptions.ClientError):
        return False
    return error.response.get("Error", {}).get("Code") == "NoSuchKey"


def is_wrong_region(error: exceptions.ClientError) -> bool:
    details = error.response.get("Error", {})
    code, message = details.get("Code"), details.get("Message") or ""
    return code in _WRONG_REGION or (code == "AuthorizationHeaderMalformed" and "region" in message)


def _is_request_for(bucket: str, url: str, endpoint: str) -> bool:
    asked = urlsplit(url)
    return url == endpoint or f"/{bucket}" in asked.path or asked.netloc.startswith(f"{bucket}.")


def _refusal(
    error: exceptions.ClientError, endpoint: str, bucket: str, access: Access
) -> StoreError:
    details, metadata = error.response.get("Error", {}), error.response["ResponseMetadata"]
    status, message = metadata["HTTPStatusCode"], details.get("Message") or ""
    code = (details.get("Code") or "").removeprefix(str(status))  # a stand-in for no code
    answer = failures.described(status, code, message)

    if error.operation_name.startswith(_TOKEN_OPERATIONS):
        cause = f"The token service refused {error.operation_name} ({answer})."
        if status >= 500 or code in ("Throttling", "IDPCommunicationError"):
            return OutageError("storage_unavailable", cause)
        return SettingError("bad_storage_credentials", cause)
    if code == "NoSuchKey":  # only a listing gets here: the server took it for a read
        return bucket_in_endpoint()
    if code in ("NoSuchBucket", "InvalidBucketName"):
        named = details.get("BucketName", bucket)
        if named != bucket and urlsplit(endpoint).path.strip("/"):
            cause = f"The server takes the path in {endpoint_variable()} for a bucket's name."
            return SettingError("bad_setting", cause, bucket_in_endpoint().fix)
        return failures.no_such_bucket(bucket)
    if code == "InvalidObjectState":
        cause = f"An object in the bucket {bucket!r} is in an archived storage class."
        fix = "Restore it, and keep lifecycle rules to classes that can be read at once."
        return NeedsRestoreError("object_archived", cause, fix)
    if code == "RequestTimeTooSkewed":
        cause = f"This machine's clock {_skew(metadata['HTTPHeaders'])} ({code})."
        return RefusedError("clock_skewed", cause, "Set the clock, and keep it right with NTP.")
    if code in _BAD_KEYS | _BAD_SESSION or status == 401:
        cause = f"The storage server refused the credentials ({code or f'HTTP {status}'})."
        fix = "Correct AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or renew the session."
        if code in _BAD_SESSION:
            fix = "Renew the session, or unset an AWS_SESSION_TOKEN that is left from an old one."
        elif _lacks_session_token():
            fix = "These keys are temporary ones: set their AWS_SESSION_TOKEN too."
        return SettingError("bad_storage_credentials", cause, fix)
    if is_wrong_region(error):
        cause = f"The bucket {bucket!r} is in another region ({answer})."
        return SettingError("bad_setting", cause, "Set AWS_DEFAULT_REGION to the bucket's.")
    if code in _FULL or status == 507:
        cause = f"The bucket {bucket!r} is full ({answer})."
        return RefusedError("storage_full", cause, "Free some space, or raise its quota.")
    if code == "RequestTimeout":
        status = 408
    refusal = failures.unrecognized(bucket, access.action, status, answer)
    # AWS names what it missed, which may be the right to use a key and not the bucket.
    if code == "AccessDenied" and "kms:" not in message:
        fix = (
            f"Give these AWS credentials the {access.grant}'s policy of docs/how-to/bucket.md, "
            "or correct PROFSYNC_STORAGE_URL."
        )
        return RefusedError("storage_denied", refusal.cause, fix)
    if status in (404, 405) and not code:
        return failures.not_a_store(server_at(endpoint))
    return refusal


def _lacks_session_token() -> bool:
    is_temporary = os.environ.get("AWS_ACCESS_KEY_ID", "").startswith("ASIA")
    return is_temporary and "AWS_SESSION_TOKEN" not in os.environ


def _skew(headers: dict[str, str]) -> str:
    with suppress(KeyError, ValueError):
        if minutes := round(
            (time.time() - parsedate_to_datetime(headers["date"]).timestamp()) / 60
        ):
            side = "ahead of" if minutes > 0 else "behind"
            return f"is {abs(minutes):,} min {side} the storage server's"
    return "is too far from the storage server's"

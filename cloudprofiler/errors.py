"""Google's refusals, each with its cause and its fix.

Only a response's codes are read. Its prose may change, and google-auth's may quote a token.
"""

import json
import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from profiles.errors import NeedsPersonError, ProfsyncError, QuotaError, TransientError
from profiles.times import now

_RERUN_SETUP = (
    "Run the connection setup script in the project "
    "(`profsync connection show NAME --script` prints it again)"
)
_PROPAGATION = "a new grant can take seven minutes or more to apply"
_STS_REFUSALS = {
    "invalid_target": (
        "identity_pool_missing",
        "The fleet's workload identity pool or provider is missing, disabled or deleted.",
        "Restore it, or correct the audience in the GOOGLE_APPLICATION_CREDENTIALS file.",
    ),
    "unauthorized_client": (
        "identity_condition_failed",
        "The identity provider's attribute condition refused the fleet's token.",
        "Correct the condition, or run the fleet as the identity that it names.",
    ),
    "invalid_grant": (
        "identity_token_rejected",
        "Google rejected the fleet's own identity token.",
        "Check the audience, expiry and issuer of the token that the "
        "GOOGLE_APPLICATION_CREDENTIALS file points to, or log in again.",
    ),
    "invalid_request": (
        "identity_audience_invalid",
        "The audience in the GOOGLE_APPLICATION_CREDENTIALS file is not a provider's full name.",
        "Create the file anew with `gcloud iam workload-identity-pools create-cred-config`.",
    ),
}


class GoogleUnavailableError(TransientError):
    """No answer, a broken one, or one that asks us to come back."""


class InvalidArgumentError(NeedsPersonError):
    """A 400 from the list call: a dead page token or a refused mask. Google does not say which."""


class _Envelope:
    """Google's error body, or as much of one as there is."""

    def __init__(self, body: bytes) -> None:
        self.error: Any = None
        self.reason = ""
        self._metadata: dict[str, Any] = {}
        self.retry_delay = 0.0
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            self.error = json.loads(body)["error"]
            for detail in self.error["details"]:
                self.reason = str(detail.get("reason", self.reason))
                self._metadata.update(detail.get("metadata", {}))
                if "retryDelay" in detail:
                    self.retry_delay = float(detail["retryDelay"].removesuffix("s"))

    def fact(self, key: str, default: str) -> str:
        value = str(self._metadata.get(key, ""))
        return value if re.fullmatch(r"[\w./:{}@-]{1,200}", value) else default


def list_error(status: int, body: bytes, retry_after: str, project: str) -> ProfsyncError:
    envelope = _Envelope(body)
    if status == 429 and "/d/" in envelope.fact("quota_unit", ""):
        limit = envelope.fact("quota_limit_value", "its")
        return QuotaError(
            "daily_quota_spent",
            f"Google's quota of {limit} list requests a day is spent for project {project}.",
            "It returns at midnight Pacific; or have it raised, then run `connection resume`.",
        )
    if status == 400:
        return InvalidArgumentError(
            "invalid_argument",
            f"Google refused the list request for project {project} as invalid.",
            "Check the project id and PROFSYNC_PROFILER_URL.",
        )
    if refusal := _any_api_error("Cloud Profiler", status, envelope, retry_after):
        return refusal
    if status == 403:
        return NeedsPersonError(
            "permission_denied",
            f"The reader may not list the profiles of project {project}.",
            f"{_RERUN_SETUP}; {_PROPAGATION}.",
        )
    if status == 401:
        return GoogleUnavailableError("token_refused", "Google refused a fresh access token.")
    return NeedsPersonError(
        "list_refused",
        f"The list request for project {project} was answered with HTTP {status}.",
        "Check that the project exists, and check PROFSYNC_PROFILER_URL.",
    )


def impersonation_error(status: int, body: bytes, retry_after: str, reader: str) -> ProfsyncError:
    if refusal := _any_api_error("IAM Credentials", status, _Envelope(body), retry_after):
        return refusal
    if status == 403:
        return NeedsPersonError(
            "impersonation_denied",
            f"The fleet may not impersonate {reader}.",
            f"{_RERUN_SETUP}, and check that PROFSYNC_PRINCIPAL is the fleet's identity; "
            f"{_PROPAGATION}.",
        )
    if status == 404:
        return NeedsPersonError(
            "reader_not_found", f"The reader {reader} does not exist.", f"{_RERUN_SETUP}."
        )
    if status == 401:
        return GoogleUnavailableError("token_refused", "Google refused the fleet's access token.")
    return NeedsPersonError(
        "impersonation_refused",
        f"The request to impersonate {reader} was answered with HTTP {status}.",
        "Check that the reader is enabled, and check PROFSYNC_IAM_URL.",
    )


def identity_error(status: int, body: bytes, retry_after: str) -> ProfsyncError:
    """A refusal of the fleet's own identity, usually by the Security Token Service."""
    envelope = _Envelope(body)
    if refusal := _any_api_error("Google's token service", status, envelope, retry_after):
        return refusal
    if isinstance(envelope.error, str) and envelope.error in _STS_REFUSALS:
        return NeedsPersonError(*_STS_REFUSALS[envelope.error])
    return NeedsPersonError(
        "identity_refused",
        f"The request for the fleet's own token was answered with HTTP {status}.",
        "Check the GOOGLE_APPLICATION_CREDENTIALS file.",
    )


def _any_api_error(
    service: str, status: int, envelope: _Envelope, retry_after: str
) -> ProfsyncError | None:
    asked = (envelope.retry_delay, _seconds_from_now(retry_after))
    delay = max((min(seconds, 86_400) for seconds in asked if seconds > 0), default=0)
    if status == 429:
        cause = f"{service} is limiting the request rate."
        return GoogleUnavailableError("rate_limited", cause, retry_after=delay or 60)
    if status >= 500 or status == 408:
        cause = f"{service} answered HTTP {status}."
        return GoogleUnavailableError("google_unavailable", cause, retry_after=delay)
    match envelope.reason:
        case "SERVICE_DISABLED":
            api = envelope.fact("service", "cloudprofiler.googleapis.com")
            consumer = envelope.fact("consumer", "PROJECT").removeprefix("projects/")
            cause = f"The API {api} is disabled in project {consumer}."
            fix = f"Run `gcloud services enable {api} --project={consumer}`."
            return NeedsPersonError("api_disabled", cause, fix)
        case "SECURITY_POLICY_VIOLATED":
            uid = envelope.fact("uid", "the refusal")
            cause = "A VPC Service Controls perimeter refused the request."
            fix = f"Ask the perimeter's admin to look up {uid} and allow ingress for the reader."
            return NeedsPersonError("perimeter_refused", cause, fix)
        case "USER_PROJECT_DENIED":
            cause = "The fleet's credentials name a quota project that they may not use."
            fix = "Remove quota_project_id from them, and unset GOOGLE_CLOUD_QUOTA_PROJECT."
            return NeedsPersonError("quota_project_denied", cause, fix)
        case "ACCOUNT_STATE_INVALID":
            cause = (
                f"The service account {envelope.fact('email', 'in use')} is disabled or deleted."
            )
            fix = "Enable it, or set the connection up anew with `profsync connection setup`."
            return NeedsPersonError("reader_disabled", cause, fix)
    return None


def _seconds_from_now(retry_after: str) -> float:
    with suppress(ValueError):
        return int(retry_after)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after) - now()).total_seconds()
    return 0

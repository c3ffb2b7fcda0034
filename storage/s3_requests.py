"""Signs and sends the plain requests of one S3 bucket, for half of a botocore client's CPU.

The client still decides all that settings decide: the address, the region and the credentials.
"""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from botocore import exceptions, parsers, utils
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest, AWSResponse
from botocore.config import Config
from botocore.httpsession import URLLib3Session

from storage import failures, s3_errors
from storage.aws_session import AwsSession
from storage.base import PARALLEL_WRITES

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_REDIRECTS = (301, 302, 307)


class _Route(NamedTuple):
    url: str  # of the bucket
    region: str
    service: str
    user_agent: str


class _WithheldError(Exception):
    """Carries a request that the client was about to send."""


class S3Requests:
    def __init__(self, bucket: str, prefix: str, timeout_seconds: float) -> None:
        self._bucket, self._prefix = bucket, prefix
        timeouts = min(timeout_seconds, 5), timeout_seconds
        config = Config(
            # Retries happen in one place, so that attempts do not multiply.
            retries={"total_max_attempts": 1},
            connect_timeout=timeouts[0],
            read_timeout=timeouts[1],
            parameter_validation=False,
        )
        self._session = session = AwsSession()
        self.client = cast("S3Client", session.create_client("s3", config=config))
        self.endpoint = self.client.meta.endpoint_url
        self.client.meta.events.register("before-send.s3.ListObjects", _withhold)
        issuers = session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
        self._http = URLLib3Session(
            verify=cast(Any, issuers or True),
            proxies=utils.get_environ_proxies(self.endpoint),
            timeout=cast(Any, timeouts),
            max_pool_connections=2 * PARALLEL_WRITES,
            socket_options=cast(Any, [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]),
        )
        self._route: _Route | None = None

    def send(
        self,
        method: str,
        key: str = "",
        query: Mapping[str, object] = {},
        headers: Mapping[str, str] = {},
        body: bytes = b"",
    ) -> AWSResponse:
        """Returns an answer of success, or raises what the client would."""
        path = f"/{quote(self._prefix + key)}" if key else ""
        asked = method, path, urlencode(query, quote_via=quote), headers, body
        route = self._route = self._route or self._find_route()
        try:
            return self._send(route, *asked)
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status not in _REDIRECTS and not s3_errors.is_wrong_region(error):
                raise
        # The client follows the redirect and remembers the region, even if it is refused there.
        with suppress(exceptions.ClientError, RecursionError):
            self.client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)
        route = self._route = self._find_route()
        return self._send(route, *asked)

    def xml_of(self, answer: AWSResponse) -> ElementTree.Element:
        """Parses an answer of success. Some servers send their failures as one."""
        with suppress(ElementTree.ParseError):
            if (root := ElementTree.fromstring(answer.content)).tag != "Error":
                return root
        said = failures.described(answer.status_code, "", answer.content.decode(errors="replace"))
        raise failures.not_serving(self._bucket, said)

    def _send(
        self,
        route: _Route,
        method: str,
        path: str,
        query: str,
        headers: Mapping[str, str],
        body: bytes,
    ) -> AWSResponse:
        url = (route.url.rstrip("/") + path if path else route.url) + (query and f"?{query}")
        request = AWSRequest(method, url, {**headers, "User-Agent": route.user_agent}, body)
        credentials = self._session.get_credentials()
        assert credentials, "the client has signed with them"
        signer = S3SigV4Auth(credentials.get_frozen_credentials(), route.service, route.region)
        signer.add_auth(request)
        answer = self._http.send(request.prepare())
        status, said = answer.status_code, answer.headers
        if status >= 300:
            raise _refusal(answer)
        # Some stores label an empty answer as HTML, and name no request.
        is_receipt = status == 204 or (said.get("Content-Length") == "0" and "ETag" in said)
        is_a_stores = is_receipt or "x-amz-request-id" in said
        if "text/html" in said.get("Content-Type", "") and not is_a_stores:
            raise failures.not_a_store(s3_errors.server_at(self.endpoint))
        return answer

    def _find_route(self) -> _Route:
        """Has the client make a request, and reads the route from it in place of sending it."""
        try:
            self.client.list_objects(Bucket=self._bucket)
        except _WithheldError as withheld:
            (request,) = withheld.args
        scope = request.headers["Authorization"].decode().partition("/aws4_request")[0]
        region, service = scope.split("/")[-2:]
        return _Route(
            request.url.partition("?")[0], region, service, request.headers["User-Agent"].decode()
        )


def _withhold(request: object, **_: object) -> None:
    raise _WithheldError(request)


def _refusal(answer: AWSResponse) -> exceptions.ClientError:
    status = answer.status_code
    raw = {"status_code": status, "headers": answer.headers, "body": answer.content}
    parsed: Any = parsers.RestXMLParser().parse(raw, cast(Any, None))
    if (error := parsed.get("Error", {})).get("Code") in (None, "", str(status)):
        # botocore drops what is not S3's XML, which is how proxies and TLS ports explain.
        parsed["Error"] = error | {"Message": answer.content.decode(errors="replace")}
    return exceptions.ClientError(parsed, "")

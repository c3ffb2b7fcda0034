"""An S3-compatible bucket as a blob store."""

import hashlib
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import islice
from urllib.parse import unquote_plus, urlsplit
from xml.etree.ElementTree import Element

from botocore import exceptions, utils

from storage import s3_errors
from storage.base import KEYS_IN_A_PAGE, BlobStore, Safeguards, Stored, StoreError
from storage.failures import Access, not_a_store
from storage.s3_requests import S3Requests

_DAY_SECONDS = 86_400


class S3Store(BlobStore):
    """Open one in each process: after a fork, children would read each other's responses."""

    def __init__(self, bucket: str, prefix: str, timeout_seconds: float) -> None:
        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        try:
            self._requests = S3Requests(bucket, self._prefix, timeout_seconds)
            self._client, self._endpoint = self._requests.client, self._requests.endpoint
            endpoint = urlsplit(self._endpoint)
            if endpoint.scheme not in ("http", "https") or endpoint.port == 0:
                raise s3_errors.bad_endpoint()
        except s3_errors.LIBRARY_ERRORS as error:
            raise s3_errors.settings_error(error) from None
        except ValueError:
            raise s3_errors.bad_endpoint() from None
        # A path may be a proxy's, and a host may be named like anything. Only a listing can tell.
        self._endpoint_may_name_a_bucket = bool(endpoint.path.strip("/")) or (
            endpoint.netloc.startswith(f"{bucket}.")
        )

    def get(self, key: str) -> bytes:
        with self._explaining_errors(Access("s3:GetObject", key), may_be_absent=True):
            return self._requests.send("GET", key).content

    def put(self, key: str, data: bytes) -> None:
        # Object Lock insists on a checksum, and this is the one that every store takes.
        md5 = b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        with self._explaining_errors(Access("s3:PutObject", key, writes=True)):
            self._change("PUT", key, {"Content-MD5": md5}, data)

    def delete(self, key: str) -> None:
        access = Access("s3:DeleteObject", key, writes=True)
        # For an absent key, GCS answers 404 where the others answer 204.
        with suppress(FileNotFoundError), self._explaining_errors(access, may_be_absent=True):
            self._change("DELETE", key, {})

    def objects(self, folder: str, limit: int | None = None, after: str = "") -> list[Stored]:
        query: dict[str, object] = {"list-type": 2, "prefix": self._prefix + folder}
        query |= {"start-after": self._prefix + after} if after else {}
        query |= {"max-keys": min(limit, KEYS_IN_A_PAGE)} if limit else {}
        with self._explaining_errors(Access("s3:ListBucket")):
            found = self._listed(query | {"encoding-type": "url"})
            return sorted(islice((each for each in found if not _is_a_folder(each.key)), limit))

    def safeguards(self) -> Safeguards:
        if lock_seconds := self._lock_seconds():
            return Safeguards(lock_seconds, keeps_versions=True)
        with self._explaining_errors(Access("s3:GetBucketVersioning")):
            status = self._client.get_bucket_versioning(Bucket=self._bucket).get("Status")
        return Safeguards(keeps_versions=status == "Enabled", lock_is_known=lock_seconds == 0)

    def _lock_seconds(self) -> int | None:
        """Object Lock's default retention, or None if the bucket will not tell."""
        with (
            suppress(StoreError),
            self._explaining_errors(Access("s3:GetBucketObjectLockConfiguration")),
        ):
            try:
                answer = self._client.get_object_lock_configuration(Bucket=self._bucket)
            except exceptions.ClientError as error:
                if error.response["ResponseMetadata"]["HTTPStatusCode"] in (404, 501):
                    return 0
                raise
            rule = answer.get("ObjectLockConfiguration", {}).get("Rule", {})
            kept = rule.get("DefaultRetention", {})
            return (kept.get("Days", 0) + 365 * kept.get("Years", 0)) * _DAY_SECONDS
        return None

    def _change(self, method: str, key: str, headers: dict[str, str], body: bytes = b"") -> None:
        if (answer := self._requests.send(method, key, {}, headers, body)).content:
            self._requests.xml_of(answer)  # which raises if it is a failure after all

    def _listed(self, query: dict[str, object]) -> Iterator[Stored]:
        while True:
            page = self._requests.xml_of(self._requests.send("GET", query=query))
            facts = _fields_of(page)
            token = facts.get("IsTruncated") == "true" and facts.get("NextContinuationToken", "")
            # Taking any of these for the end of the listing would hide objects.
            is_a_listing = page.tag.endswith(("ListBucketResult", "ListObjectsV2Response"))
            if not is_a_listing or token in ("", query.get("continuation-token")):
                raise not_a_store(s3_errors.server_at(self._endpoint))
            decoded = unquote_plus if facts.get("EncodingType") == "url" else str
            for item in map(_fields_of, page.findall("{*}Contents")):
                key = decoded(item["Key"])[len(self._prefix) :]
                modified = _parse_timestamp(item["LastModified"]).timestamp()
                yield Stored(key, int(item["Size"]), modified, item.get("ETag", "").strip('"'))
            if not token:
                return
            query["continuation-token"] = token

    @contextmanager
    def _explaining_errors(self, access: Access, may_be_absent: bool = False) -> Iterator[None]:
        try:
            yield
        except s3_errors.LIBRARY_ERRORS as error:
            if may_be_absent and s3_errors.is_absent(error):
                if self._endpoint_may_name_a_bucket:
                    self.objects("", limit=1)
                    self._endpoint_may_name_a_bucket = False
                raise FileNotFoundError(access.key) from None
            raise s3_errors.explain(error, self._endpoint, self._bucket, access) from None


def _is_a_folder(key: str) -> bool:
    """Consoles make empty objects of such names. The prefix's own has no name at all."""
    return not key or key.endswith("/")


def _parse_timestamp(text: str) -> datetime:
    """botocore's parser takes any form, but also much of the time of a listing."""
    return datetime.fromisoformat(text) if text.endswith("Z") else utils.parse_timestamp(text)


def _fields_of(element: Element) -> dict[str, str]:
    return {child.tag.rpartition("}")[2]: child.text or "" for child in element}

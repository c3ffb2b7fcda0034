"""AWS credentials, for the bucket and for the fleet's identity alike."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import botocore.session
import msgspec
from botocore import loaders
from botocore.config import Config

from storage.base import SettingError

_SENT_IN_HEADERS = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN")


class AwsSession(botocore.session.Session):
    """Reads the AWS variables as people set them, and takes AWS_ENDPOINT_URL for S3 alone."""

    def __init__(self) -> None:
        _tidy_variables()
        super().__init__()
        self.register_component("data_loader", _api_models())

    def create_client(self, service_name: str, *args: Any, **options: Any) -> Any:
        if service_name != "s3" and "AWS_ENDPOINT_URL" in os.environ:
            # Otherwise a role's identity token would be sent to whoever runs the store.
            own_variable = f"AWS_ENDPOINT_URL_{service_name.upper().replace('-', '_')}"
            options["endpoint_url"] = os.environ.get(own_variable)
            ignoring = Config(ignore_configured_endpoint_urls=True)  # type: ignore[call-arg]
            options["config"] = (options.get("config") or Config()).merge(ignoring)
        return super().create_client(service_name, *args, **options)


class _Models(loaders.Loader):
    def list_available_services(self, type_name: str) -> list[str]:
        """Names the folders. botocore would look into hundreds of them at each command's start."""
        roots = filter(Path.is_dir, map(Path, self.search_paths))
        return sorted({name for root in roots for name in os.listdir(root)})  # noqa: PTH208


class _ModelFiles(loaders.JSONFileLoader):
    def _load_file(self, path: str, opener: Any) -> Any:
        """Parses several times as fast as botocore, which makes each object an `OrderedDict`."""
        if not Path(path).is_file():
            return None
        with opener(path, "rb") as file:
            return msgspec.json.decode(file.read())


@cache
def _api_models() -> loaders.Loader:
    """Loads botocore's API models once. They are plain data, so forked children may share them."""
    return _Models(file_loader=_ModelFiles())


def _tidy_variables() -> None:
    """Strips white space and quotes from the AWS variables, and unsets the empty ones.

    Kubernetes Secrets and `docker run --env-file` leave those in. The environment itself is
    changed, since botocore reads it in many places.
    """
    for name, given in list(os.environ.items()):
        if not name.startswith("AWS_"):
            continue
        value = given.strip()
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1].strip()
        if not value:
            os.environ.pop(name, None)
        elif name in _SENT_IN_HEADERS and not (value.isascii() and value.isprintable()):
            cause = f"{name} has a line break or another stray character inside it."
            raise SettingError("bad_setting", cause, "Copy it again, as one line.")
        elif value != given:
            os.environ[name] = value

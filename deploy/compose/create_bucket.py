"""Creates the bucket in compose.yaml's own S3 server, and waits until it takes writes."""

import sys

import boto3
import tenacity
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError


@tenacity.retry(
    retry=tenacity.retry_if_exception_type((BotoCoreError, ClientError)),
    wait=tenacity.wait_fixed(0.5),
    stop=tenacity.stop_after_delay(120),
    reraise=True,
)
def create_bucket(name: str) -> None:
    if name not in (bucket["Name"] for bucket in s3.list_buckets().get("Buckets", ())):
        s3.create_bucket(Bucket=name)
    # Large enough to need a volume, which a new server takes a while to offer.
    s3.put_object(Bucket=name, Key="ready", Body=bytes(20_000))
    s3.delete_object(Bucket=name, Key="ready")


s3 = boto3.client("s3", config=Config(retries={"total_max_attempts": 1}))
try:
    create_bucket(sys.argv[1])
except (BotoCoreError, ClientError) as error:
    sys.exit(f"The bucket could not be created ({error}). See `docker compose logs s3`.")

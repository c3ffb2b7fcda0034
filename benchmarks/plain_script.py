"""The peer of a backfill: what one would write first. It lists and puts, and decodes nothing."""

import base64
import os
import sys

import boto3
import google.auth
import google_auth_httplib2
import httplib2
from google.auth import impersonated_credentials
from googleapiclient import discovery

project, reader, bucket, prefix = sys.argv[1:]
iam_url = os.environ["PROFSYNC_IAM_URL"]
credentials = impersonated_credentials.Credentials(
    source_credentials=google.auth.default()[0],
    target_principal=reader,
    target_scopes=["https://www.googleapis.com/auth/cloud-platform"],
    iam_endpoint_override=f"{iam_url}/v1/projects/-/serviceAccounts/{reader}:generateAccessToken",
)
http = httplib2.Http(ca_certs=os.environ["REQUESTS_CA_BUNDLE"], proxy_info=None)
service = discovery.build(
    "cloudprofiler",
    "v2",
    http=google_auth_httplib2.AuthorizedHttp(credentials, http),
    client_options={"api_endpoint": os.environ["PROFSYNC_PROFILER_URL"]},
)
profiles, s3 = service.projects().profiles(), boto3.client("s3")

request = profiles.list(parent=f"projects/{project}", pageSize=1000)
while request:
    page = request.execute()
    for profile in page.get("profiles", []):
        data = base64.b64decode(profile["profileBytes"])
        s3.put_object(Bucket=bucket, Key=f"{prefix}/{profile['name']}.pb.gz", Body=data)
    request = profiles.list_next(request, page)

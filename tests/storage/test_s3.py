"""What S3 servers really do, and the mistakes that people make in setting one up."""

import base64
import hashlib
import re
import time
import uuid
from email.utils import formatdate

import pytest

from profsync.errors import ProfsyncError
from profsync.stores import open_store
from storage.location import S3Location
from tests.support.processes import free_port
from tests.support.scripted_server import ScriptedServer
from tests.support.servers import S3Server
from tests.support.site import Site, run_program
from tests.support.uploads import uploads

KEYS = {"AWS_ACCESS_KEY_ID": "key-hunter2", "AWS_SECRET_ACCESS_KEY": "secret/hunter2"}
ROLE_KEYS = """<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>of-the-role</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""


def error(status, code, message="", **headers):
    return status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>", headers


def at(server):
    return {"PROFSYNC_STORAGE_URL": "s3://archive", "AWS_ENDPOINT_URL": server.url, **KEYS}


@pytest.fixture
def good(s3):
    return s3.environment() | {"PROFSYNC_STORAGE_URL": f"s3://{s3.bucket}/{uuid.uuid4().hex}"}


@pytest.fixture
def open_with(monkeypatch):
    def opened(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return open_store(S3Location("archive", ""), 5)

    return opened


@pytest.mark.parametrize("spelling", ["{}\n", " {}\r\n", '"{}"'])
def test_settings_work_as_secrets_and_templates_leave_them(embedded, good, spelling):
    blanks = dict.fromkeys(("AWS_PROFILE", "AWS_DEFAULT_REGION", "AWS_SESSION_TOKEN"), "")
    variables = {name: spelling.format(value) for name, value in (good | blanks).items()}

    embedded.run("connection", "setup", "a", "--project", "a-1", **variables | blanks)

    assert embedded.run("connection", "list", "--json", **good).json["connection"] == "a"


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("AWS_ENDPOINT_URL", "{url}/profiles", "AWS_ENDPOINT_URL has a bucket's name in it"),
        ("AWS_ENDPOINT_URL_S3", "{url}/profiles/", "AWS_ENDPOINT_URL_S3 has a bucket's name"),
        ("AWS_ENDPOINT_URL", "{url}/browser", "path in AWS_ENDPOINT_URL"),
        ("AWS_ENDPOINT_URL", "https://127.0.0.1:{port}", "does not speak TLS"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:{port}", r"AWS_ENDPOINT_URL is not an http\(s\) URL"),
        ("AWS_ENDPOINT_URL", "s3://127.0.0.1:{port}", "AWS_ENDPOINT_URL is not an http"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:port", "AWS_ENDPOINT_URL is not an http"),
        ("AWS_ACCESS_KEY_ID", "hunter2\nhunter2", "AWS_ACCESS_KEY_ID has a line break"),
        ("AWS_ACCESS_KEY_ID", "ASIAIOSFODNN7EXAMPLE", "temporary.*AWS_SESSION_TOKEN"),
        ("AWS_SECRET_ACCESS_KEY", "", "lack AWS_SECRET_ACCESS_KEY"),
        ("AWS_SESSION_TOKEN", "hunter2", "AWS_SESSION_TOKEN"),
        ("AWS_DEFAULT_REGION", "US East (Ohio)", "Set AWS_DEFAULT_REGION"),
        ("AWS_PROFILE", "nobody", r"\(nobody\).*AWS_PROFILE"),
    ],
)
def test_a_wrong_setting_is_named(complaint, s3, good, name, value, said):
    line = complaint(good | {name: value.format(url=good["AWS_ENDPOINT_URL"], port=s3.port)})

    assert re.search(said, line)
    assert "hunter2" not in line


@pytest.mark.slow
def test_a_starting_worker_names_it_too(embedded, redis_server, good):
    endpoint = {"AWS_ENDPOINT_URL": f"{good['AWS_ENDPOINT_URL']}/profiles"}
    variables = good | endpoint | {"PROFSYNC_BROKER_URL": redis_server.url}

    ran = run_program(["celery", "-A", "worker", "worker"], variables, embedded.folder)

    (line,) = ran.err.splitlines()
    assert (ran.code, "has a bucket's name in it" in line) == (2, True)


def test_a_path_that_belongs_to_a_proxy_is_no_mistake(open_with):
    with ScriptedServer(error(404, "NoSuchKey"), (200, "<ListBucketResult/>")) as server:
        store = open_with(at(server) | {"AWS_ENDPOINT_URL": f"{server.url}/archive"})
        with pytest.raises(FileNotFoundError):
            store.get("absent")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (error(403, "RequestTimeTooSkewed"), r"clock_skewed.*NTP\.$"),
        (error(401, "Unauthorized", "Unauthorized"), "refused the credentials.*AWS_ACCESS_KEY_ID"),
        (error(400, "ExpiredToken"), "Renew the session"),
        (error(400, "InvalidRegionName", "Must be one of: auto"), "one of: auto.*DEFAULT_REGION"),
        ((200, "<html>Sign in", {"Content-Type": "text/html"}), "not of a web page"),
        ((200, "", {"Content-Type": "text/html"}), "not of a web page"),
        ((404, "<html>Not Found</html>"), "not of a web page"),
        # What follows is not recognized, so the line ends with the server's words.
        (error(403, "AccountProblem", "Pay the bill."), r"403 AccountProblem: Pay the bill\)\.$"),
        (error(403, "AccessDenied", "No kms:Decrypt for you"), r"kms:Decrypt for you\)\.$"),
        ((400, "Client sent an HTTP request to an HTTPS server.\n"), r"an HTTPS server\)\.$"),
        (
            error(400, "Odd", "key-hunter2\nand secret/hunter2, Signature=hunter2 Bearer hunter2"),
            r"400 Odd: \[hidden\] and \[hidden\], \[hidden\] \[hidden\]\)\.$",
        ),
    ],
)
def test_a_refusal_gets_its_real_cause(complaint, answer, said):
    with ScriptedServer(answer) as server:
        assert re.search(said, complaint(at(server)))


def test_a_store_that_calls_its_empty_answers_html_is_no_web_page(shared_google, tmp_path):
    with S3Server(tmp_path, use_moto=True) as moto, Site(shared_google, tmp_path, moto) as site:
        shop = site.connect(uploads(12))
        site.run("sync", shop.name)
        site.run("index", shop.name)

        shop.assert_archived()
        site.run("verify", shop.name, "--deep")


def test_a_skewed_clock_is_measured(open_with):
    earlier = formatdate(time.time() - 3 * 3600, usegmt=True)
    with ScriptedServer(error(403, "RequestTimeTooSkewed", Date=earlier)) as server:
        store = open_with(at(server))
        with pytest.raises(ProfsyncError, match=r"clock is 18\d min ahead of"):
            store.get("k")


def test_a_self_signed_certificate_works_once_it_is_named(complaint, embedded, tmp_path):
    certificate, junk = tmp_path / "store.pem", tmp_path / "junk.pem"
    junk.write_text("no certificate")
    with ScriptedServer(error(404, "NoSuchKey"), certificate=certificate) as server:
        assert re.search("not trusted.*self.signed.*AWS_CA_BUNDLE", complaint(at(server)))
        for path in (junk, tmp_path / "absent.pem"):
            line = complaint(at(server) | {"AWS_CA_BUNDLE": str(path)})
            assert "AWS_CA_BUNDLE names no file" in line

        server.answers.append((200, "<ListBucketResult/>"))
        embedded.run("status", **at(server), AWS_CA_BUNDLE=str(certificate))


@pytest.fixture
def role(tmp_path):
    (tmp_path / "token").write_text("hunter2")
    return {
        "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/fleet",
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_MAX_ATTEMPTS": "1",
    }


def test_a_roles_token_never_goes_to_the_store(open_with, role):
    # The proxy shows where the token was bound, and lets nothing through.
    with ScriptedServer((200, "")) as server, ScriptedServer((403, "")) as proxy:
        store = open_with(role | {"AWS_ENDPOINT_URL": server.url, "HTTPS_PROXY": proxy.url})
        with pytest.raises(ProfsyncError, match="The proxy did not pass on"):
            store.get("k")

    assert server.requests == []
    assert {line for line, _ in proxy.requests} == {"CONNECT sts.eu-west-1.amazonaws.com:443"}


def test_a_role_uses_the_token_service_that_is_named_for_it(open_with, complaint, role):
    refused = "<ErrorResponse>{}</ErrorResponse>".format(error(403, "AccessDenied", "No trust")[1])
    with ScriptedServer((200, "data")) as server, ScriptedServer((403, refused)) as sts:
        variables = role | {"AWS_ENDPOINT_URL": server.url, "AWS_ENDPOINT_URL_STS": sts.url}
        variables["PROFSYNC_STORAGE_URL"] = "s3://archive"
        assert re.search("token service refused AssumeRole.*No trust", complaint(variables))
        no_file = variables | {"AWS_WEB_IDENTITY_TOKEN_FILE": "/absent"}
        assert "AWS_WEB_IDENTITY_TOKEN_FILE cannot be read" in complaint(no_file)

        nowhere = variables | {"AWS_ENDPOINT_URL_STS": f"http://127.0.0.1:{free_port()}"}
        with pytest.raises(ProfsyncError, match=r"token service at .*AWS_ENDPOINT_URL_STS"):
            open_with(nowhere).get("k")

        sts.answers = [(200, ROLE_KEYS)]
        assert open_with(variables).get("k") == b"data"

    ((_, headers),) = server.requests
    assert "of-the-role" in headers["Authorization"]


def test_writes_carry_the_checksum_that_object_lock_demands(open_with):
    with ScriptedServer((200, "")) as server:
        open_with(at(server)).put("k", b"data")

    ((_, headers),) = server.requests
    assert base64.b64decode(headers["Content-MD5"]) == hashlib.md5(b"data").digest()


def test_doctor_says_what_versions_and_object_lock_keep(embedded, checks, s3, good):
    name = uuid.uuid4().hex
    variables = good | {"PROFSYNC_STORAGE_URL": f"s3://{name}"}
    assert "bucket_versions" not in checks(good)

    s3.client.create_bucket(Bucket=name, ObjectLockEnabledForBucket=True)
    found = checks(variables)
    assert found["bucket_delete"]["state"] == found["bucket_versions"]["state"] == "ok"

    rule = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 30}}
    lock = {"ObjectLockEnabled": "Enabled", "Rule": rule}
    s3.client.put_object_lock_configuration(Bucket=name, ObjectLockConfiguration=lock)
    embedded.run("connection", "setup", "a", "--project", "a-1", **variables)
    versions = s3.client.list_object_versions(Bucket=name)["Versions"]
    problem = checks(variables)["bucket_delete"]["error"]
    assert re.search("Object Lock.*30 days.*deleting cannot work", problem["cause"])
    assert s3.client.list_object_versions(Bucket=name)["Versions"] == versions


@pytest.mark.parametrize("listing", [(200, "<ListBucketResult/>"), error(403, "AccessDenied")])
def test_a_bucket_in_another_region_is_followed_there_once(open_with, listing):
    moved = error(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-north-1"})
    with ScriptedServer(moved, moved, listing, (200, "data")) as server:
        store = open_with(at(server) | {"AWS_DEFAULT_REGION": "us-west-2"})
        assert [store.get("k"), store.get("k")] == [b"data", b"data"]

    regions = [headers["Authorization"].split("/")[2] for _, headers in server.requests]
    assert regions == ["us-west-2"] * 2 + ["eu-north-1"] * 3
    assert all("Botocore" in headers["User-Agent"] for _, headers in server.requests)


def test_a_redirect_that_leads_nowhere_is_named(open_with):
    with ScriptedServer(error(301, "PermanentRedirect")) as server:
        store = open_with(at(server))
        with pytest.raises(ProfsyncError, match="is in another region"):
            store.objects("data/")


@pytest.mark.parametrize(
    "moment", ["2026-01-01T00:00:00.000Z", "Thu, 01 Jan 2026 00:00:00 GMT", "1767225600"]
)
def test_a_listing_may_have_its_times_in_any_form(open_with, moment):
    item = f"<Key>data/k</Key><Size>1</Size><LastModified>{moment}</LastModified>"
    page = f"<ListBucketResult><Contents>{item}</Contents></ListBucketResult>"
    with ScriptedServer((200, page)) as server:
        assert open_with(at(server)).objects("data/") == [("data/k", 1, 1_767_225_600, "")]


@pytest.mark.parametrize(
    ("settings", "host"),
    [
        ({}, "archive.s3.eu-west-1.amazonaws.com"),
        ({"AWS_USE_DUALSTACK_ENDPOINT": "true"}, "archive.s3.dualstack.eu-west-1.amazonaws.com"),
        ({"AWS_DEFAULT_REGION": "cn-north-1"}, "archive.s3.cn-north-1.amazonaws.com.cn"),
    ],
)
def test_the_aws_settings_decide_where_a_request_is_bound(open_with, settings, host):
    # The proxy lets nothing through.
    with ScriptedServer((403, "")) as proxy:
        variables = KEYS | {"AWS_DEFAULT_REGION": "eu-west-1", "HTTPS_PROXY": proxy.url}
        with pytest.raises(ProfsyncError, match="The proxy did not pass on"):
            open_with(variables | settings).get("k")

    assert {line for line, _ in proxy.requests} == {f"CONNECT {host}:443"}


@pytest.mark.parametrize(
    "page",
    [
        "",
        "<Other/>",
        "<ListBucketResult><Contents>",
        "<Error><Code>InternalError</Code></Error>",
        "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
        "<ListBucketResult><IsTruncated>true</IsTruncated>"
        "<NextContinuationToken>same</NextContinuationToken></ListBucketResult>",
    ],
)
def test_a_broken_listing_is_never_taken_for_an_empty_one(open_with, page):
    with ScriptedServer((200, page)) as server, pytest.raises(ProfsyncError):
        open_with(at(server)).objects("data/")


@pytest.mark.parametrize("body", ["<Error><Code>InternalError</Code></Error>", "try later"])
def test_a_write_that_fails_under_a_status_of_success_has_failed(open_with, body):
    with ScriptedServer((200, body)) as server, pytest.raises(ProfsyncError, match=r"serving.*200"):
        open_with(at(server)).put("k", b"data")

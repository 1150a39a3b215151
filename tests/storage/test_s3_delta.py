"""deltalake's S3 client gets the endpoint and the certificate authorities that boto3 has."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fuzzydist import FuzzydistError
from fuzzydist.storage import s3_client, s3_delta
from fuzzydist.storage.location import storage
from fuzzydist.tables.table import Table
from tests.support.collections import put
from tests.support.proxy import proxy_to

PEM = serialization.Encoding.PEM


def certificate(name, issuer=None):
    """Return a key and its certificate: of an authority, or of a server on loopback if `issuer` is such a pair."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer, signer_name = (issuer[0], issuer[1].subject) if issuer else (key, subject)
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(signer_name, subject, key.public_key(), 1, now - day, now + day)
    usage = x509.KeyUsage(True, False, False, False, False, not issuer, not issuer, False, False)
    for extension, critical in [
        (x509.BasicConstraints(ca=not issuer, path_length=None), True),
        (usage, True),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
        (x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False),
    ]:
        builder = builder.add_extension(extension, critical)
    return key, builder.sign(signer, hashes.SHA256())


@pytest.fixture
def bundle(s3, s3_port, tmp_path, monkeypatch):
    """Serve S3 over TLS, and yield a file of two authorities. The second has signed the server's certificate."""
    authority = certificate("ours")
    key, server = certificate("server", authority)
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(put(tmp_path / "server.pem", private + server.public_bytes(PEM)))
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    with proxy_to(s3_port, tls) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield put(tmp_path / "ca.pem", certificate("another")[1].public_bytes(PEM) + authority[1].public_bytes(PEM))


def configure(monkeypatch, folder, setting, value):
    """Set a variable, or a key in the AWS configuration file if the name is in lower case."""
    if setting.islower():
        setting, value = "AWS_CONFIG_FILE", put(folder / "config", f"[default]\n{setting} = {value}\n")
    monkeypatch.setenv(setting, str(value))


@pytest.mark.parametrize("setting", ["AWS_CA_BUNDLE", "ca_bundle", "REQUESTS_CA_BUNDLE"])
def test_a_table_is_reached_through_a_private_authority(bucket, bundle, tmp_path, monkeypatch, setting):
    configure(monkeypatch, tmp_path, setting, bundle)
    assert Table.create(f"{bucket}/table", "results", None).shards() == []


def test_an_unknown_authority_is_refused_with_the_remedy(bucket, bundle, monkeypatch):
    monkeypatch.setattr(s3_client, "ATTEMPTS", 1)
    with pytest.raises(FuzzydistError, match=r"no secure connection .* AWS_CA_BUNDLE"):
        storage(bucket).read(f"{bucket}/a.png")


@pytest.fixture
def aws(monkeypatch):
    """Settings that mean AWS itself, where every bucket lies in us-west-2. No request is made."""
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr(s3_delta, "bucket_region", lambda client, bucket: "us-west-2")


def endpoint(bucket):
    options = s3_delta.delta_options(f"s3://{bucket}/table")
    return options["aws_region"], options.get("aws_endpoint_url"), "aws_virtual_hosted_style_request" in options


@pytest.mark.parametrize(
    ("settings", "host"),
    [
        ({"AWS_USE_FIPS_ENDPOINT": "true"}, "s3-fips"),
        ({"use_fips_endpoint": "true"}, "s3-fips"),
        ({"AWS_USE_DUALSTACK_ENDPOINT": "true"}, "s3.dualstack"),
        ({"use_dualstack_endpoint": "true"}, "s3.dualstack"),
        ({"s3": "\n  use_dualstack_endpoint = true"}, "s3.dualstack"),
        ({"AWS_USE_FIPS_ENDPOINT": "true", "AWS_USE_DUALSTACK_ENDPOINT": "true"}, "s3-fips.dualstack"),
        ({"AWS_ENDPOINT_URL": "https://s3-fips.us-west-2.amazonaws.com"}, "s3-fips"),
    ],
)
def test_fips_and_dual_stack_endpoints_are_those_of_the_buckets_region(aws, tmp_path, monkeypatch, settings, host):
    for setting, value in settings.items():
        configure(monkeypatch, tmp_path, setting, value)
    assert endpoint("photos") == ("us-west-2", f"https://photos.{host}.us-west-2.amazonaws.com", True)


def test_the_usual_endpoint_is_left_to_deltalake(aws):
    assert endpoint("photos") == ("us-west-2", None, False)


def test_a_bucket_with_a_dot_stays_out_of_the_hosts_name(aws, monkeypatch):
    monkeypatch.setenv("AWS_USE_DUALSTACK_ENDPOINT", "true")
    assert endpoint("my.photos") == ("us-west-2", "https://s3.dualstack.us-west-2.amazonaws.com", False)


@pytest.mark.parametrize(("style", "host"), [("auto", "s3.test:9000"), ("virtual", "photos.s3.test:9000")])
def test_another_provider_is_addressed_in_the_configured_style(tmp_path, monkeypatch, style, host):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://s3.test:9000")
    configure(monkeypatch, tmp_path, "s3", f"\n  addressing_style = {style}")
    assert endpoint("photos") == ("us-east-1", f"http://{host}", style == "virtual")


def test_a_refusal_names_the_buckets_region():
    client = boto3.Session().client("s3")
    reply = AWSResponse("", 403, {"x-amz-bucket-region": "eu-west-3"}, SimpleNamespace(stream=list))
    client.meta.events.register("before-send", lambda **_: reply)
    assert s3_delta.bucket_region(client, "a-bucket-in-paris") == "eu-west-3"

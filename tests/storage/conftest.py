import pytest

from tests.support.proxy import proxy_to


@pytest.fixture
def proxy(s3, s3_port, monkeypatch):
    """A proxy that this process uses. The workers of the shared Ray do not, so a test asks for `ray` first."""
    with proxy_to(s3_port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy

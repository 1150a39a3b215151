"""A nightly job that has had its first night."""

import pytest

from tests.support.nights import FirstNight


@pytest.fixture(scope="session")
def first_night(in_process, tmp_path_factory):
    return FirstNight(tmp_path_factory.mktemp("first-night").resolve())

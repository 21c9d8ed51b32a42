"""An S3 server on loopback. Import the `s3` fixture into the module that needs it."""

import os
import sys
from dataclasses import dataclass

import pytest
import s3fs

from tests.processes import running

# Set on import, so that every process that a test starts inherits it.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

SECRET = "dummy-secret-that-must-not-be-shown"


@dataclass(frozen=True)
class S3:
    """A server with one bucket, `s3://lab`."""

    endpoint: str

    @property
    def options(self):
        """For `storage_options=`."""
        return {"endpoint_url": self.endpoint, "key": "dummy", "secret": SECRET}

    @property
    def environment(self):
        """For a process that is given a bare URL."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    @property
    def files(self):
        """The bucket as a file system, to look at it or damage it."""
        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]
    with running(command, tmp_path_factory.mktemp("s3") / "log") as server:
        service = S3(server.said(r"Running on (http://127\.0\.0\.1:\d+)\s")[1])
        service.files.mkdir("lab")
        yield service

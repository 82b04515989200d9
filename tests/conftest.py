"""Every test runs on fake credentials, reaches only loopback, and leaves no patch behind."""

import os
import pkgutil
import socket
import time
from importlib import import_module

import boto3
import pytest

import dynatide

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    CDK_DISABLE_CLI_TELEMETRY="true",
    CDK_DISABLE_VERSION_CHECK="true",
    CDK_NOTICES="false",
    OPENBLAS_NUM_THREADS="1",
)


@pytest.fixture(autouse=True, scope="session")
def loopback_only():
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in ("127.0.0.1", "::1", "localhost"):
            raise RuntimeError(f"a test tried to reach {host}")
        return resolve(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", guarded)
        yield


@pytest.fixture(autouse=True, scope="session")
def everything_imported():
    """A module first imported while a name is patched would keep the patch for good."""
    for module in pkgutil.walk_packages(dynatide.__path__, "dynatide."):
        if not module.name.endswith("__main__"):
            import_module(module.name)


@pytest.fixture(autouse=True)
def no_patch_left(everything_imported):
    """The emulated account patches these, so a patch that is undone after it puts its own back."""

    def patched():
        aws = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        return time.time, time.sleep, boto3.Session.client, dynatide.aws.clients.WORKERS, aws

    before = patched()
    yield
    assert patched() == before

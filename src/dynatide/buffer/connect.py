"""An SQS client that goes where the caller's DynamoDB client goes."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import botocore.session
from botocore.config import Config
from botocore.credentials import Credentials

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

_AWS_DOMAINS = (".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws")
# The outbox does the retrying.
_PROMPT = Config(
    connect_timeout=2, read_timeout=3, retries={"mode": "standard", "total_max_attempts": 1}
)


class _SignersCredentials(Credentials):
    """Asks a client's signer each time, so that an assumed role goes on refreshing."""

    def __init__(self, signer: Any) -> None:
        super().__init__("", "")
        self._signer = signer

    def get_frozen_credentials(self) -> Any:
        return self._signer.get_auth_instance("sqs", self._signer.region_name, "v4").credentials


def sqs_beside(dynamodb: Any, signer: Any) -> SQSClient:
    """`signer` is the one that botocore passes to the DynamoDB client's hooks."""
    session: Any = botocore.session.get_session()
    provider = SimpleNamespace(load_credentials=lambda: _SignersCredentials(signer))
    session.register_component("credential_provider", provider)
    options = {
        "region_name": dynamodb.meta.region_name,
        "config": dynamodb.meta.config.merge(_PROMPT),
    }
    sqs: SQSClient = session.create_client("sqs", **options)
    if _is_aws(sqs) and not _is_aws(dynamodb):
        # Writes meant for a local emulator must never reach a real queue.
        sqs = session.create_client("sqs", endpoint_url=dynamodb.meta.endpoint_url, **options)
    return sqs


def _is_aws(client: Any) -> bool:
    return str(urlsplit(client.meta.endpoint_url).hostname).endswith(_AWS_DOMAINS)

"""How many writes wait in a table's buffer."""

from typing import TYPE_CHECKING

from dynatide.buffer.names import queue_name

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

NO_QUEUE = ("QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue")


def backlog_depth(sqs: SQSClient, table: str) -> int | None:
    """Writes waiting, in flight or delayed; None if the table has no buffer.

    Calls sqs:GetQueueUrl and sqs:GetQueueAttributes.
    """
    url = find_queue(sqs, queue_name(table))
    return None if url is None else queue_depth(sqs, url)


def find_queue(sqs: SQSClient, name: str) -> str | None:
    try:
        return sqs.get_queue_url(QueueName=name)["QueueUrl"]
    except sqs.exceptions.ClientError as error:
        if error.response["Error"]["Code"] in NO_QUEUE:
            return None
        raise


def queue_depth(sqs: SQSClient, url: str) -> int:
    counts = sqs.get_queue_attributes(
        QueueUrl=url,
        AttributeNames=[
            "ApproximateNumberOfMessages",
            "ApproximateNumberOfMessagesNotVisible",
            "ApproximateNumberOfMessagesDelayed",
        ],
    )["Attributes"]
    return sum(map(int, counts.values()))

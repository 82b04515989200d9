"""The real CDK CLI deploys to moto, and what it uploaded runs under Lambda's own client."""

import io
import json
import os
import re
import subprocess
import sys
import time
import urllib.request
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from threading import Thread
from unittest.mock import patch

import boto3
import pytest
from moto.awslambda.models import LambdaFunction
from moto.cloudformation.custom_model import CustomModel
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

ROOT = Path(__file__).parents[2]
CDK_CLI = "aws-cdk@2.1152.0"
MANAGE = 'mode = "manage", read = { min = 20, max = 900 }, write = { min = 20, max = 900 }'
# The denial that "orders*" needs would also hit "orders", so "*" goes to a second role.
CONFIG = f"""
tables = [
  {{ match = "orders", {MANAGE}, buffer = true }},
  {{ match = "orders*" }},
  {{ match = "*", {MANAGE} }},
]
"""
pytestmark = pytest.mark.filterwarnings("ignore:Tried to parse AWS")  # types that moto skips
SCHEDULE = {"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}}


@contextmanager
def serving(server):
    Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()


class Account:
    """A moto server that notes who signed each UpdateTable."""

    def __init__(self):
        self.moto = DomainDispatcherApplication(create_backend_app)
        self.signers = []
        self.requests = []  # that CloudFormation made of custom resources
        self.responses = Queue()
        self.url = None

    def __call__(self, environ, respond):
        if environ["PATH_INFO"] == "/response":
            body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
            self.responses.put((environ["REQUEST_METHOD"], environ.get("CONTENT_TYPE"), body))
            respond("200 OK", [])
            return []
        if environ.get("HTTP_X_AMZ_TARGET", "").endswith(".UpdateTable"):
            self.signers.append(environ["HTTP_AUTHORIZATION"].split("=")[1].split("/")[0])
        return self.moto(environ, respond)

    def client(self, service):
        return boto3.client(service, endpoint_url=self.url)

    def create_table(self, name):
        self.client("dynamodb").create_table(
            TableName=name,
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
            ProvisionedThroughput={"ReadCapacityUnits": 5, "WriteCapacityUnits": 5},
        )

    def writes(self, name):
        table = self.client("dynamodb").describe_table(TableName=name)["Table"]
        return table["ProvisionedThroughput"]["WriteCapacityUnits"]


@pytest.fixture(scope="module")
def account():
    account = Account()
    with serving(make_server("127.0.0.1", 0, account, threaded=True)) as port:
        account.url = f"http://127.0.0.1:{port}"
        settings = json.dumps({"lambda": {"use_docker": False}}).encode()
        headers = {"content-type": "application/json"}
        urllib.request.urlopen(
            urllib.request.Request(f"{account.url}/moto-api/config", settings, headers)
        ).close()
        yield account


@pytest.fixture(scope="module")
def deploy(account, run, tmp_path_factory):
    """Bootstraps, deploys with these options, and returns each stack's outputs."""
    folder = tmp_path_factory.mktemp("deploy")
    run("npm", "install", "--prefix", folder, "--no-audit", "--no-fund", CDK_CLI)
    variables = {
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": account.url,
        "AWS_ENDPOINT_URL_S3": account.url,
        # moto reads a template's bucket from the path only under this host name.
        "AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION": account.url.replace("127.0.0.1", "localhost"),
        "CDK_S3_FORCE_PATH_STYLE": "1",
        "CDK_HOME": str(folder),
    }

    def deploy(*options):
        cdk = [folder / "node_modules/.bin/cdk", "--output", folder / "out", *options]
        cdk += ["-c", "dynatide:bundle=local"]
        run(*cdk, "bootstrap", cwd=ROOT, **variables)
        command = ["deploy", "--all", "--method=direct", "--require-approval=never"]
        # moto runs no function without Docker, so its requests are kept for the tests to deliver.
        with (
            patch.object(
                LambdaFunction, "invoke", lambda _, body, *__: account.requests.append(body)
            ),
            patch.object(CustomModel, "is_created", lambda _: True),
        ):
            run(*cdk, *command, "--outputs-file", folder / "outputs.json", cwd=ROOT, **variables)
        return json.loads((folder / "outputs.json").read_text())

    return deploy


@pytest.fixture(scope="module")
def outputs(account, deploy, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "dynatide.toml"
    config.write_text(CONFIG)
    outputs = deploy("-c", f"dynatide:config={config}")
    # moto's event source mappings would swallow the messages.
    for mapping in account.client("lambda").list_event_source_mappings()["EventSourceMappings"]:
        account.client("lambda").delete_event_source_mapping(UUID=mapping["UUID"])
    return outputs["Dynatide"]


class RuntimeApi(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, json.dumps(self.server.events.get()).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.results.put((self.path.rpartition("/")[2], json.loads(body)))
        self.reply(202, b"")

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.send_header("Lambda-Runtime-Aws-Request-Id", time.time_ns())
        self.send_header("Lambda-Runtime-Deadline-Ms", int(time.time() + 120) * 1000)
        self.send_header("Lambda-Runtime-Invoked-Function-Arn", "arn:aws:lambda:::function:test")
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def invoke(account, outputs, run, tmp_path_factory):
    """Starts a deployed function cold, gives it one event, and returns its result and its log."""
    client = tmp_path_factory.mktemp("client")
    pins = (ROOT / "requirements.txt").as_uri()
    run("uv", "pip", "install", "-p", sys.executable, "-t", client, "-c", pins, "awslambdaric")

    def invoke(name, event, config=None, **variables):
        functions = account.client("lambda").list_functions()["Functions"]
        (function,) = (f for f in functions if name in f["FunctionName"])
        root = tmp_path_factory.mktemp("task")
        zipfile.ZipFile(io.BytesIO(uploaded(account, name))).extractall(root)
        if config:
            (root / "dynatide.toml").write_text(config)
        server = ThreadingHTTPServer(("127.0.0.1", 0), RuntimeApi)
        server.events, server.results = Queue(), Queue()
        server.events.put(event)
        with serving(server) as port, open(root.with_suffix(".log"), "w+") as log:
            environment = {
                **{key: value for key, value in os.environ.items() if key.startswith("AWS_")},
                **function["Environment"]["Variables"],
                **variables,
                "AWS_ENDPOINT_URL": account.url,
                "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{port}",
                "AWS_LAMBDA_FUNCTION_NAME": name,
                "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "512",
                "LAMBDA_TASK_ROOT": str(root),
                "PYTHONPATH": str(client),
                "PYTHONTZPATH": "",
            }
            command = [sys.executable, "-S", "-u", "-m", "awslambdaric", function["Handler"]]
            process = subprocess.Popen(command, cwd=root, env=environment, stdout=log, stderr=log)
            try:
                outcome, result = server.results.get(timeout=90)
            finally:
                process.kill()
                process.wait()
            log.seek(0)
            assert outcome == "response", (result, log.read())
            return result, log.read()

    return invoke


def uploaded(account, name):
    template = account.client("cloudformation").get_template(StackName="Dynatide")["TemplateBody"]
    (key,) = (
        resource["Properties"]["Code"]["S3Key"]
        for logical, resource in template["Resources"].items()
        if resource["Type"] == "AWS::Lambda::Function" and name in logical
    )
    (bucket,) = account.client("s3").list_buckets()["Buckets"]
    return account.client("s3").get_object(Bucket=bucket["Name"], Key=key)["Body"].read()


def test_the_deploy_creates_the_stack(account, outputs):
    # The CLI reports success even if moto stops midway, so look at what exists.
    assert outputs["StateTable"] in account.client("dynamodb").list_tables()["TableNames"]
    functions = account.client("lambda").list_functions()["Functions"]
    assert len(functions) == 7  # each of which a test below runs
    assert len(account.client("events").list_rules()["Rules"]) == 5
    assert len(account.client("sqs").list_queues()["QueueUrls"]) == 3
    assert len(account.client("cloudwatch").list_dashboards()["DashboardEntries"]) == 1


def test_the_schedule_raises_each_managed_table_under_the_role_made_for_it(account, invoke):
    names = ["orders", "orders-archive", "users"]
    for name in names:
        account.create_table(name)
    _, log = invoke("Controller", SCHEDULE)
    assert [account.writes(name) for name in names] == [20, 5, 20], log
    assert sorted(signer == "testing" for signer in account.signers) == [False, True]
    assert '"Heartbeat"' in log


def test_an_alarm_raises_the_throttled_table(account, invoke):
    account.create_table("payments")
    now = datetime.now(UTC)
    account.client("cloudwatch").put_metric_data(
        Namespace="AWS/DynamoDB",
        MetricData=[
            {
                "MetricName": metric,
                "Dimensions": [{"Name": "TableName", "Value": "payments"}],
                "Timestamp": now - timedelta(minutes=ago),
                "Value": 60 * rate,
            }
            for metric, rate in (("ConsumedWriteCapacityUnits", 5), ("WriteThrottleEvents", 95))
            for ago in (1, 2, 3)
        ],
    )
    alarm = {
        "source": "aws.cloudwatch",
        "detail-type": "CloudWatch Alarm Contributor State Change",
        "detail": {
            "alarmContributor": {"id": "1", "attributes": {"TableName": "payments"}},
            "state": {"value": "ALARM"},
        },
    }
    _, log = invoke("Controller", alarm)
    assert account.writes("payments") > 20, log


def test_the_other_functions_run_from_their_own_bundles(invoke):
    invoke("Watchdog", SCHEDULE)
    assert "Recording savings" not in invoke("Recorder", SCHEDULE)[1]
    assert invoke("Drainer", {"Records": []})[0] == {"batchItemFailures": []}
    assert invoke("Boost", {"table": "users", "cancel": True})[0]["boosts"] == []


def requests(account, kind):
    return [r for r in map(json.loads, account.requests) if kind in r["ResourceType"]]


def test_the_buffers_removal_answers_from_the_drainers_bundle(account, invoke):
    for event in requests(account, "BufferRemoval"):
        _, log = invoke("BufferRemoval", event | {"ResponseURL": f"{account.url}/response"})
        assert json.loads(account.responses.get(timeout=1)[2])["Status"] == "SUCCESS", log
    assert len(requests(account, "BufferRemoval")) == 3


def test_cloudformations_requests_hand_back_a_removed_rules_table_and_then_the_rest(
    account, invoke
):
    """moto sends only a custom resource's Create, so the later requests are made from that."""
    creates = {r["ResourceProperties"]["Step"]: r for r in requests(account, "HandBack")}

    def request(step, config=None, **changes):
        event = creates[step] | {"ResponseURL": f"{account.url}/response"} | changes
        rules = event["ResourceProperties"]["Rules"]
        _, log = invoke("HandBack", event, config, DYNATIDE_RULES=rules)
        method, content_type, body = account.responses.get(timeout=1)
        assert (method, content_type or "") == ("PUT", "")
        assert json.loads(body)["Status"] == "SUCCESS", (body, log)
        assert json.loads(body)["RequestId"] == event["RequestId"]

    for name in "kept", "dropped":
        account.create_table(name)
        account.client("cloudwatch").put_metric_data(
            Namespace="AWS/DynamoDB",
            MetricData=[
                {
                    "MetricName": "ConsumedWriteCapacityUnits",
                    "Dimensions": [{"Name": "TableName", "Value": name}],
                    "Timestamp": datetime.now(UTC) - timedelta(hours=9),
                    "Value": 60 * 400,
                }
            ],
        )
    request("before")
    request("after")
    assert [account.writes(name) for name in ("kept", "dropped")] == [5, 5]

    fewer = CONFIG.replace('"*"', '"kept"')
    for step, create in creates.items():
        old = create["ResourceProperties"]
        update = {"OldResourceProperties": old, "ResourceProperties": old | {"Rules": "fewer"}}
        request(step, fewer, RequestType="Update", PhysicalResourceId="hand-back", **update)
    assert [account.writes(name) for name in ("kept", "dropped")] == [5, 500]

    request("after", fewer, RequestType="Delete", PhysicalResourceId="hand-back")
    assert account.writes("kept") == 500


def test_the_example_deploys_to_two_regions(account, deploy):
    """Last, since the others take this account to hold one stack."""
    deploy("--app", f"{sys.executable} examples/two_regions.py")
    for region in "us-east-1", "eu-west-1":
        session = boto3.Session(region_name=region)
        tables = session.client("dynamodb", endpoint_url=account.url).list_tables()["TableNames"]
        functions = session.client("lambda", endpoint_url=account.url).list_functions()["Functions"]
        (controller,) = (f for f in functions if re.match("Shop.*Controller", f["FunctionName"]))
        (rule,) = json.loads(controller["Environment"]["Variables"]["DYNATIDE_TABLES"])
        assert rule["names"] == [name for name in tables if "Orders" in name] != []

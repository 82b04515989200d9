import json
import subprocess
import sys
from pathlib import Path

import pytest
from tests.buffer.stacks import in_order

from dynatide.buffer.names import queue_name
from dynatide.errors import InputError

ROOT = Path(__file__).parents[2]
MANAGE = 'mode = "manage", read = { max = 100 }, write = { max = 100 }'
PEAK = 'cron = "0 6 * * *", duration = "1h", write = 500'
EVERYTHING = f"""
notify = ["ops@example.com", "arn:aws:sns:us-east-1:123456789012:alerts"]
tables = [
  {{ match = "orders", {MANAGE}, buffer = true }},
  {{ match = "logs-eu", {MANAGE}, peaks = [{{ {PEAK} }}] }},
  {{ match = "logs*" }},
  {{ tags.hold = "yes" }},
  {{ tags.env = "prod", {MANAGE} }},
  {{ match = "*-[a-c]*", {MANAGE} }},
  {{ match = "*" }},
]
"""


def with_nag(app):
    from aws_cdk import Validations
    from cdk_nag import AwsSolutionsChecks

    Validations.of(app).add_plugins(AwsSolutionsChecks(app))


@pytest.fixture(scope="module")
def shipped(synthesize):
    return synthesize((ROOT / "dynatide.toml").read_text(), with_nag)


@pytest.fixture(scope="module")
def full(synthesize):
    def prepare(app):
        from aws_cdk import CfnParameter
        from aws_cdk.aws_dynamodb import Table

        stack = app.node.find_child("Dynatide")
        table = Table.from_table_name(stack, "Own", CfnParameter(stack, "Name").value_as_string)
        stack.node.find_child("Autoscaler").manage(table, read={"max": 9}, write={"max": 9})
        with_nag(app)

    return synthesize(EVERYTHING, prepare)


def test_the_template_passes_cdk_nag(shipped, full):
    for stack in shipped, full:
        report = json.loads(Path(stack.path).with_name("validation-report.json").read_text())
        assert [
            v
            for plugin in report["pluginReports"]
            for v in plugin["violations"]
            if not v["ruleName"].endswith("dynatide:schedule")
        ] == []


def test_the_template_passes_cfn_lint(full):
    from cfnlint.api import ManualArgs, lint

    # W3005: CDK restates dependencies that a reference already implies.
    options = ManualArgs(regions=["us-east-1"], ignore_checks=["W3005"])
    assert lint(Path(full.path).read_text(), config=options) == []


def test_the_shipped_configuration_can_change_no_table(shipped):
    assert "UpdateTable" not in json.dumps(shipped.template)


def test_the_cli_can_find_the_state_table_which_outlives_the_stack(shipped):
    name = shipped.template["Outputs"]["StateTable"]["Value"]["Ref"]
    table = shipped.of_type("DynamoDB::Table")[name]
    assert [key["AttributeName"] for key in table["KeySchema"]] == ["pk", "sk"]
    assert table["BillingMode"] == "PAY_PER_REQUEST"
    assert table["TimeToLiveSpecification"] == {"AttributeName": "expires", "Enabled": True}
    assert shipped.resources[name]["DeletionPolicy"] == "Retain"
    assert table["DeletionProtectionEnabled"]
    assert table["PointInTimeRecoverySpecification"] == {"PointInTimeRecoveryEnabled": True}


def test_functions_run_on_arm_with_logs_that_expire(full):
    groups = full.of_type("Logs::LogGroup")
    for function in full.of_type("Lambda::Function").values():
        assert (function["Architectures"], function["Runtime"]) == (["arm64"], "python3.15")
        assert groups[function["LoggingConfig"]["LogGroup"]]["RetentionInDays"] == 30
        assert "ReservedConcurrentExecutions" not in function  # new accounts have none to spare


def test_the_schedule_and_any_tables_throttling_reach_the_controller(shipped):
    rules = shipped.of_type("Events::Rule").values()
    schedule, throttled = (rule for rule in rules if "Controller" in rule["Targets"][0]["Arn"])
    assert schedule["ScheduleExpression"] == "rate(1 minute)"
    pattern = throttled["EventPattern"]
    assert pattern["detail-type"] == ["CloudWatch Alarm Contributor State Change"]
    by_name = {alarm["AlarmName"]: alarm for alarm in shipped.of_type("CloudWatch::Alarm").values()}
    alarms = [by_name[name] for name in pattern["detail"]["alarmName"]]
    assert {alarm["Metrics"][0]["Expression"] for alarm in alarms} == {
        f'SELECT SUM({side}ThrottleEvents) FROM SCHEMA("AWS/DynamoDB", {keys}) '
        f"GROUP BY {keys} ORDER BY MAX() DESC"
        for side in ("Read", "Write")
        for keys in ("TableName", "TableName, GlobalSecondaryIndexName")
    }
    assert {alarm["TreatMissingData"] for alarm in alarms} == {"notBreaching"}


def test_a_silent_controller_raises_an_alarm_that_the_topic_accepts(full):
    alarms = full.of_type("CloudWatch::Alarm").values()
    (alarm,) = (alarm for alarm in alarms if alarm.get("MetricName") == "Heartbeat")
    service = full.function("Controller")["Environment"]["Variables"]["POWERTOOLS_SERVICE_NAME"]
    assert alarm["Dimensions"] == [{"Name": "service", "Value": service}]
    assert alarm["TreatMissingData"] == "breaching"
    (policy,) = full.of_type("SNS::TopicPolicy").values()
    assert policy["Topics"] == alarm["AlarmActions"][:1]
    allowed = [s for s in policy["PolicyDocument"]["Statement"] if s["Effect"] == "Allow"]
    assert [s["Principal"] for s in allowed] == [{"Service": "cloudwatch.amazonaws.com"}]
    (subscription,) = full.of_type("SNS::Subscription").values()
    assert subscription["Endpoint"] == "ops@example.com"


def test_the_dashboard_draws_only_valid_graphs(shipped):
    (dashboard,) = shipped.of_type("CloudWatch::Dashboard").values()
    widgets = json.loads(dashboard["DashboardBody"])["widgets"]
    assert all(widget["x"] + widget["width"] <= 24 for widget in widgets)
    assert max(json.dumps(widget).count("SELECT ") for widget in widgets) == 1
    assert all(name in dashboard["DashboardBody"] for name in ("Raises", "Decreases", "Errors"))


def test_a_buffered_table_gets_a_drainer_that_wakes_the_controller(full):
    drainer, controller = full.function("Drainer"), full.function("Controller")
    queues = [
        f["Environment"]["Variables"]["DYNATIDE_WORK_QUEUE_URL"] for f in (drainer, controller)
    ]
    assert queues[0] == queues[1]
    for table in "orders", "a.name.that.is.hashed":
        arn = f"arn:aws:sqs:us-east-1:123456789012:{queue_name(table)}"
        assert full.role(controller["Role"]).allows("sqs:GetQueueAttributes", arn)
        assert not full.role(controller["Role"]).allows("sqs:ReceiveMessage", arn)


def test_the_most_buffers_fit_beside_rules_that_need_many_roles(synthesize):
    """The first release made 492 resources of these."""
    rules = [f'{{ match = "t{n}", buffer = true, {MANAGE} }}' for n in range(25)]
    for length in range(76, 0, -2):
        rules.append(f'{{ match = "{"a" * length}*" }}')
        rules.append(f'{{ match = "{"a" * (length - 1)}*", {MANAGE} }}')
    topic = "arn:aws:sns:us-east-1:123456789012:alerts"
    stack = synthesize(f'notify = ["{topic}"]\ntables = [{", ".join(rules)}]')
    roles, alarms = sorted(stack.nested(), key=lambda part: not part.of_type("IAM::Role"))
    for part in stack, roles, alarms:
        assert len(part.resources) <= 500 and len(part.template["Parameters"]) <= 200
        assert in_order(part.resources)
    assert not any("Template size" in text for text in stack.warnings)
    actions = [alarm["AlarmActions"] for alarm in alarms.of_type("CloudWatch::Alarm").values()]
    assert [(len(topics), topics[1]) for topics in actions] == [(2, topic)] * 100
    (before,) = (r for id, r in stack.resources.items() if "HandBackBefore" in id)
    assert len(before["Properties"]["Roles"]) == len(roles.of_type("IAM::Role")) == 38


def test_more_buffers_than_a_stack_holds_are_refused(synthesize):
    with pytest.raises(InputError, match=r'tables\["t25"\].buffer: .*WriteBuffer'):
        synthesize("".join(f'[[tables]]\nmatch = "t{n}"\nbuffer = true\n' for n in range(26)))


def test_a_peak_that_cannot_be_honoured_is_reported_at_synth(full):
    assert any("500 write units is above write.max (100)" in text for text in full.warnings)


def test_a_mistake_stops_synth_with_one_line(tmp_path):
    (tmp_path / "dynatide.toml").write_text('[[tables]]\nmatch = "orders"\nmod = "manage"')
    command = [sys.executable, ROOT / "app.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert line.startswith('dynatide: dynatide.toml: tables["orders"].mod: unknown key; did you')


def test_a_template_that_cloudformation_would_refuse_is_refused_at_synth(synthesize):
    rules = ", ".join(f'{{ match = "t{n}", {MANAGE} }}' for n in range(8500))
    with pytest.raises(InputError, match=r"template of about 1\.\d+ MB.*glob"):
        synthesize(f"tables = [{rules}]")

"""Read from an account all that is needed to assess a table or GSI. Every call is read-only."""

from collections.abc import Iterator
from dataclasses import replace

from dynatide.advisor.assessment import Subject
from dynatide.advisor.comparison import Scenario
from dynatide.aws.autoscaling import scaled_by_aws
from dynatide.aws.clients import Clients
from dynatide.aws.cloudwatch import (
    read_history,
    read_older_history,
    read_provisioned,
    read_request_units,
)
from dynatide.aws.errors import AWS_ERRORS
from dynatide.cli.failures import aws_failure
from dynatide.cli.output import notice
from dynatide.cli.places import Inventory
from dynatide.config.settings import Config, Rule
from dynatide.controller.discovery import with_tags
from dynatide.dynamodb.tables import Key, Resource, Table
from dynatide.policy.forecast.model import RareSteps

_GIVE_UP_AFTER = 10  # then the trouble is the account's, and each try may wait out its retries


def read_subjects(
    found: Inventory, config: Config, base: Scenario, end_minute: int
) -> Iterator[list[Subject]]:
    """Every table of one place, with its GSIs. One that cannot be read joins its failures."""
    clients, failures = found.clients, found.failures
    keys = [r.key for table in found.tables if not table.on_demand for r in table.resources]
    scaled: set[Key] = set()
    try:
        scaled = scaled_by_aws(clients, keys)
    except AWS_ERRORS as problem:
        notice(
            f"{aws_failure(problem)} Today's cost comes from CloudWatch's record of capacity alone."
        )
    try:
        config = with_tags(clients, config)
    except AWS_ERRORS as problem:
        notice(f"{aws_failure(problem)} A table whose rule depends on its tags gets the defaults.")
        config = config.with_tags({})
    in_a_row = 0
    for table in found.tables:
        if in_a_row == _GIVE_UP_AFTER:
            failures[table.name] = f"It was not tried, because {in_a_row} in a row had failed."
            continue
        rule = config.rule_for(table.name) or Rule(table.name)
        subjects = []
        try:
            for resource in table.resources:
                scenario = replace(
                    base,
                    policy=rule.policy_for(resource.key.index),
                    table_class=table.table_class.lower(),
                    buffered=rule.buffer and resource.key.index is None,
                )
                aws_scaling = resource.key in scaled
                subject = read_subject(
                    clients, table, resource, scenario, end_minute, aws_scaling=aws_scaling
                )
                subjects.append(subject)
            in_a_row = 0
            yield subjects
        except AWS_ERRORS as problem:
            failures[table.name] = aws_failure(problem)
            in_a_row += 1


def read_subject(
    clients: Clients,
    table: Table,
    resource: Resource,
    scenario: Scenario,
    end_minute: int,
    *,
    aws_scaling: bool,
) -> Subject:
    """`advisor.assessment.assess` then says what Dynatide would have saved on it."""
    key = resource.key
    history = read_history(clients, key, end_minute)
    sizes = read_request_units(clients, key, history.first_minute, end_minute)
    rare_steps = RareSteps.of(read_older_history(clients, key, end_minute))
    provisioned = None
    if not table.on_demand:
        provisioned = read_provisioned(clients, key, history.first_minute, end_minute)
    return Subject(
        key.table,
        key.index,
        history,
        replace(scenario, conditions=replace(scenario.conditions, units_per_request=sizes)),
        None if table.on_demand else resource.capacity,
        provisioned,
        aws_scaling,
        resource.warm,
        replicated=bool(table.replicas),
        rare_steps=rare_steps,
    )

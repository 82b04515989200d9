"""What drains a stack's write buffers when they are removed: one function, and custom resources."""

from aws_cdk import CfnResource, Duration, Fn, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from constructs import Construct, IConstruct

from dynatide.buffer import names
from dynatide_cdk import grants
from dynatide_cdk.app_tables import name_of, tables_named
from dynatide_cdk.functions import at_synth, python_function

_ID = "DynatideBufferRemoval"
_QUEUE_CALLS = ["sqs:DeleteQueue", "sqs:GetQueueAttributes", "sqs:GetQueueUrl"]


class BufferRemoval(Construct):
    """`dynatide_lambdas.buffer_removal` says what each resource does.

    They stand outside the constructs that they serve, so as to come before or after all of one.
    """

    @classmethod
    def of(cls, scope: IConstruct) -> BufferRemoval:
        stack = Stack.of(scope)
        found = stack.node.try_find_child(_ID)
        return found if isinstance(found, cls) else cls(stack, _ID)

    def __init__(self, stack: Stack, id: str) -> None:
        super().__init__(stack, id)
        self._function = python_function(
            self,
            "Handler",
            handler="drainer",  # whose bundle it shares
            entry="dynatide_lambdas.buffer_removal",
            description="Dynatide: drains the write buffers that are being removed",
            timeout=Duration.minutes(15),
        )
        # Apart from the role's default policy, on which the function itself depends.
        self._policies = Construct(self, "Policies")
        own = iam.Policy(self._policies, "Own", roles=self._roles)
        reading = ["cloudformation:DescribeStacks", "cloudformation:ListStackResources"]
        own.add_statements(
            iam.PolicyStatement(actions=reading, resources=[stack.stack_id]),
            iam.PolicyStatement(
                actions=["lambda:InvokeFunction"], resources=[self._function.function_arn]
            ),
        )
        self._buffers: list[dict[str, str]] = []
        self._list = self._resource(self, "List", {"Step": "list"})
        self._afters = Construct(self, "After")

    def add(
        self, buffer: Construct, table: dynamodb.ITable, markers: dynamodb.Table, delete: bool
    ) -> Construct:
        """Returns a scope for resources that are to stay until the buffer has drained."""
        if not self._buffers:
            self._allow_removing()
        name = name_of(table)
        id, given = buffer.node.addr[:12], {"Table": name, "Delete": str(delete).lower()}
        self._buffers.append(given)
        self._list.add_property_override("Buffers", self._buffers)
        before = self._resource(self, f"Before{id}", given | {"Step": "before"})
        self._list.node.add_dependency(before)
        buffer.node.add_dependency(before, self._list)
        after = self._resource(self._afters, id, given | {"Step": "after", "Before": before.ref})
        # A construct that is renamed but keeps its logical ids must not seem to be removed.
        kept = markers.node.default_child
        assert isinstance(kept, CfnResource)
        before.override_logical_id(f"{_ID}Before{kept.logical_id}")
        after.override_logical_id(f"{_ID}After{kept.logical_id}")
        lasting = Construct(self, f"Clients{id}")
        after.node.add_dependency(buffer, table, lasting)
        if table.node.default_child is None:  # the stack may define it too, here or further on
            at_synth(after, lambda: after.node.add_dependency(*tables_named(Stack.of(self), name)))
        return lasting

    def drain_ahead_of(self, construct: IConstruct) -> None:
        """Buffers drain before a deploy changes it, and before a destroy deletes it."""
        construct.node.add_dependency(self._list)
        self._afters.node.add_dependency(construct)

    @property
    def _roles(self) -> list[iam.IRole]:
        return [self._function.role] if self._function.role else []

    def _resource(self, scope: Construct, id: str, properties: dict[str, str]) -> CfnResource:
        properties = properties | {"ServiceToken": self._function.function_arn}
        made = CfnResource(scope, id, type="Custom::DynatideBufferRemoval", properties=properties)
        made.node.add_dependency(self._policies)
        return made

    def _allow_removing(self) -> None:
        """A policy of its own outlasts the last buffer, and a stack with none does without it."""
        policy = iam.Policy(self._policies, "Buffers", roles=self._roles)
        marker_calls = [f"dynamodb:{c}" for c in ("DeleteTable", "Query", "Scan", "UpdateItem")]
        for actions, arn in (
            (["dynamodb:DescribeTable"], f"{grants.TABLES}*"),
            (marker_calls, f"{grants.TABLES}{names.MARKERS}*"),
            ([*_QUEUE_CALLS, "sqs:SendMessage"], grants.BUFFERS),
            (_QUEUE_CALLS, grants.BUFFERS.replace(names.QUEUE, names.DEAD_LETTERS)),
        ):
            policy.add_statements(iam.PolicyStatement(actions=actions, resources=[Fn.sub(arn)]))
            why = "the buffers that a deploy drops are not in its template"
            grants.acknowledge_wildcards(policy, [arn], why)

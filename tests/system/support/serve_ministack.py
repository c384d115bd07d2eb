"""Runs ministack, taught four things that AWS does.

- The condition key `dynamodb:LeadingKeys`. ministack leaves it out of a request's context, and a missing key satisfies
  `ForAllValues`. A function could then write to a partition that AWS would refuse it, and no test would notice.
- `dynamodb:Attributes` for an update, which has those of its key and its expression. ministack knows only projections.
- Policy variables in conditions.
- Text in the place of a queue's `MaximumConcurrency`. A `Ref` gives text, which CloudFormation takes for a number.
"""

import json
import os
import re
import threading
import time
from collections.abc import Iterator

from ministack.app import main
from ministack.core import iam_actions, iam_evaluator
from ministack.services import lambda_svc

context_of = iam_actions.dynamodb_service_context
conditions_met = iam_evaluator._conditions_met
concurrency_of = lambda_svc._sqs_esm_concurrency


def partitions(node: object) -> Iterator[str]:
    """The value of `pk` in each key, item and key condition of a request."""
    if isinstance(node, list):
        for child in node:
            yield from partitions(child)
    elif isinstance(node, dict):
        for name, value in re.findall(r"(#?\w+)\s*=\s*(:\w+)", str(node.get("KeyConditionExpression"))):
            if node.get("ExpressionAttributeNames", {}).get(name, name) == "pk":
                yield node["ExpressionAttributeValues"][value]["S"]
        if isinstance(node.get("pk"), dict) and "S" in node["pk"]:
            yield node["pk"]["S"]
        else:
            yield from partitions(list(node.values()))


def updated_attributes(request: dict) -> list[str]:
    words = re.findall(r"(?<![:.\w#])#?\w+\b(?!\()", request["UpdateExpression"])
    names = (word for word in words if word not in ("SET", "REMOVE", "ADD", "DELETE"))
    return [*request["Key"], *(request.get("ExpressionAttributeNames", {}).get(name, name) for name in names)]


def with_condition_keys(body: bytes) -> dict:
    request = json.loads(body or b"{}")
    context = context_of(body) | {"dynamodb:leadingkeys": list(partitions(request))}
    if "UpdateExpression" in request:
        context["dynamodb:Attributes"] = updated_attributes(request)
    return context


def with_variables(conditions: dict, context: iam_evaluator.EvalContext) -> bool:
    """A variable that has no value stays as it is, and so matches nothing."""

    def value(variable: re.Match) -> str:
        return iam_evaluator._resolve_condition_key(variable[1].lower(), context) or variable[0]

    return conditions_met(json.loads(re.sub(r"\$\{(aws:[^}]+)\}", value, json.dumps(conditions))), context)


def with_a_number(mapping: dict, *function_and_queue: dict | None) -> int:
    scaling = {name: int(value) for name, value in mapping.get("ScalingConfig", {}).items()}
    return concurrency_of(mapping | {"ScalingConfig": scaling}, *function_and_queue)


if __name__ == "__main__":
    iam_evaluator._conditions_met = with_variables
    iam_actions.dynamodb_service_context = with_condition_keys
    lambda_svc._sqs_esm_concurrency = with_a_number
    if "FAKETIME_TIMESTAMP_FILE" in os.environ:
        # Under libfaketime 0.9.10, Python's own sleep fails with EINVAL.
        time.sleep = lambda seconds: threading.Event().wait(seconds)
    main()

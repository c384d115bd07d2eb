"""Writes the files that are made from the command's help and from template.yaml. `make reference` runs it."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from .project import NAME, SOURCE
from .stack import Loader

# A parameter or an output, as the template has it.
Entry = dict[str, Any]

COMMANDS_PAGE = """\
<!-- `make reference` writes this page from the command's help. Do not edit it. -->
# Commands

This is what `scratch-reaper --help` and `scratch-reaper COMMAND --help` print. Every command takes the flags under
`AWS`. [JSON and exit statuses](json.md) describes what the commands give to a script.

{contents}

{sections}"""

PARAMETERS_PAGE = """\
<!-- `make reference` writes this page from template.yaml. Do not edit it. -->
# The stack's parameters and outputs

To set a parameter, see [change a setting](../deploy.md#change-a-setting). In [Terraform](../deploy.md#terraform), each
parameter is a variable and each output is an output, in snake case.

## Parameters

A duration is a whole number with a unit, or a sum of those: `90s`, `5m`, `1h30m`, `2d`. An empty timeout takes the
release's own value, so a later release can change it.

CloudFormation refuses most bad values before it changes anything. The others, such as a `Layout` that does not compile,
stop each function at its start with a message that names the parameter. Nothing is deleted, and `doctor` shows it.

| parameter | default | meaning | value |
|---|---|---|---|
{parameters}

## Outputs

| output | meaning |
|---|---|
{outputs}
"""

VARIABLE = """\
variable "{name}" {{
  description = "{description}"
  type        = {type}
  default     = null
}}
"""

PARAMETERS_TF = """\
# `make reference` writes this file from template.yaml. Do not edit it.
#
# One variable for each of the template's parameters; docs/reference/parameters.md explains them. One that is null takes
# the template's default, and the template checks the rest. Where the type is any, give a list or comma-separated text.

{variables}
locals {{
  parameters = {{
{assignments}
  }}
}}
"""


def generated(program: Path) -> dict[str, str]:
    """The text of each file, by its path in the source."""
    template = (SOURCE / "template.yaml").read_text()
    parameters, outputs = entries(template, "Parameters"), entries(template, "Outputs")
    return {
        "docs/reference/commands.md": commands_page(program),
        "docs/reference/parameters.md": parameters_page(parameters, outputs),
        "infra/terraform/parameters.tf": parameters_tf(parameters),
    }


def commands_page(program: Path) -> str:
    helps = dict(help_of(program, [NAME]))
    [aws_flags] = re.findall(r"\nAWS:\n(?: .*\n)+", helps[NAME])
    links, sections = [], []
    for command, text in helps.items():
        heading = command.removeprefix(f"{NAME} ")
        if command != NAME:
            links.append(f"[`{heading}`](#{heading.replace(' ', '-')})")
            text = text.replace(aws_flags, "")
        sections.append(f"## {heading}\n\n```text\n{text}```\n")
    return COMMANDS_PAGE.format(contents=",\n".join(links), sections="\n".join(sections))


def help_of(program: Path, command: list[str]) -> Iterator[tuple[str, str]]:
    """The command and each one below it, with its help."""
    # clap takes its width from any terminal that it finds, and shows the values of variables.
    text = subprocess.check_output(
        [*command, "--help"],
        executable=program,
        env={"COLUMNS": "120"},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        text=True,
    )
    yield " ".join(command), text
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", listed, re.MULTILINE):
        if name != "help":
            yield from help_of(program, [*command, name])


def entries(template: str, section: str) -> dict[str, Entry]:
    """Each has the text of its `##` lines as `Notes`."""
    found: dict[str, Entry] = yaml.load(template, Loader)[section]
    text = template.partition(f"\n{section}:")[2]
    for name, entry in found.items():
        lines = re.findall(rf"\n  {name}:\n((?:    .*\n)+)", text)[0]
        entry["Notes"] = re.findall(r"^    ## (.*)", lines, re.MULTILINE)
    return found


def parameters_page(parameters: dict[str, Entry], outputs: dict[str, Entry]) -> str:
    return PARAMETERS_PAGE.format(
        parameters="\n".join(
            f"| `{name}` | {shown(each['Default'])} | {meaning(each)} | {allowed(each)} |"
            for name, each in parameters.items()
        ),
        outputs="\n".join(f"| `{name}` | {meaning(each)} |" for name, each in outputs.items()),
    )


def shown(value: object) -> str:
    return "empty" if value == "" else f"`{value}`"


def escaped(text: str) -> str:
    return re.sub(r"[*|]", r"\\\g<0>", text)


def meaning(entry: Entry) -> str:
    return " ".join([escaped(entry["Description"]).removesuffix(".") + ".", *entry["Notes"]])


def allowed(parameter: Entry) -> str:
    if "AllowedValues" in parameter:
        return ", ".join(map(shown, parameter["AllowedValues"]))
    if "MinValue" in parameter:
        return f"{parameter['MinValue']} to {parameter['MaxValue']}"
    return escaped(parameter.get("ConstraintDescription", ""))


def parameters_tf(parameters: dict[str, Entry]) -> str:
    names = re.compile(rf"\b({'|'.join(parameters)})\b")
    variables = []
    for name, parameter in parameters.items():
        description = names.sub(lambda other: snake_case(other[0]), parameter["Description"])
        description = description.replace(", comma-separated", "")
        variables.append(VARIABLE.format(name=snake_case(name), description=description, type=tf_type(parameter)))
    width = max(map(len, parameters))
    assignments = [f"    {name:{width}} = var.{snake_case(name)}" for name in parameters]
    return PARAMETERS_TF.format(variables="\n".join(variables), assignments="\n".join(assignments))


def tf_type(parameter: Entry) -> str:
    """The template passes booleans, lists and some numbers as text, so their wording tells them apart."""
    constraint = parameter.get("ConstraintDescription", "")
    if "true" in parameter.get("AllowedValues", []):
        return "bool"
    if parameter["Type"] == "Number" or "a whole number" in constraint:
        return "number"
    if "comma-separated" in parameter["Description"] or "with commas" in constraint:
        return "any"
    return "string"


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


if __name__ == "__main__":
    for path, text in generated(SOURCE / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / NAME).items():
        (SOURCE / path).write_text(text)

"""Runs a chat template as transformers does, and builds a run's settings into it for the saved model."""

import datetime
import functools
import json
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from zerocc_tools.errors import InputError
from zerocc_tools.files import Json

# With today's date in a prompt, a run could not resume tomorrow on the same tokens.
DATE = datetime.datetime(2024, 7, 26)


class RejectedError(Exception):
    """Why a template cannot take a conversation."""


class GenerationTag(jinja2.ext.Extension):
    """`{% generation %}` marks the answers for transformers, and writes nothing of its own."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), True), lineno=line)


def raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def to_json(value: object, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


@functools.cache
def environment() -> jinja2.Environment:
    made = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, GenerationTag]
    )
    made.filters["tojson"] = to_json
    made.globals.update(raise_exception=raise_exception, strftime_now=DATE.strftime)
    return made


def literal(value: object) -> str:
    """Jinja reads JSON's strings, and whatever they hold stays text."""
    return json.dumps(value, ensure_ascii=False)


class Template:
    def __init__(self, source: str, origin: str) -> None:
        self.source = source
        try:
            self.tree = environment().parse(source)
            self.program = environment().from_string(source)
        except (jinja2.TemplateSyntaxError, RecursionError) as error:
            line = getattr(error, "lineno", 1)
            raise InputError(f"{origin}:{line}: not valid Jinja ({error}); correct it") from None

    def render(self, messages: list[Json], add_generation_prompt: bool, variables: Json) -> str:
        try:
            return self.program.render(
                variables, messages=messages, add_generation_prompt=add_generation_prompt
            )
        except Exception as error:  # a template is a program, and may fail in any way
            raise RejectedError(str(error)) from None

    @functools.cached_property
    def largest_number(self) -> int:
        constants = (node.value for node in self.tree.find_all(jinja2.nodes.Const))
        return max((value for value in constants if isinstance(value, int)), default=0)

    def with_defaults(self, system: str | None, thinking: bool | None, end_token: str | None) -> str:
        """The source of a template that, given only messages, writes what it wrote in training."""
        lines = []
        if system:
            opening = literal([{"role": "system", "content": system}])
            lines += ['if messages[0]["role"] != "system"', f"set messages = {opening} + messages", "endif"]

        if thinking is not None:
            lines += [
                "if enable_thinking is not defined",
                f"set enable_thinking = {literal(thinking)}",
                "endif",
            ]

        if end_token and "eos_token" in self.source:
            lines += [f"set eos_token = {literal(end_token)}"]

        preamble = "".join(f"{{%- {line} %}}\n" for line in lines)
        if dates := {form: DATE.strftime(form) for form in self.date_formats()}:
            preamble += (
                f"{{%- macro strftime_now(form) %}}{{{{ {literal(dates)}[form] }}}}{{%- endmacro %}}\n"
            )
        return self.source if self.source.startswith(preamble) else preamble + self.source

    def date_formats(self) -> list[str]:
        return [
            argument.value
            for call in self.tree.find_all(jinja2.nodes.Call)
            if isinstance(call.node, jinja2.nodes.Name) and call.node.name == "strftime_now"
            for argument in call.args
            if isinstance(argument, jinja2.nodes.Const) and isinstance(argument.value, str)
        ]

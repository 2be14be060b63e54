"""Chooses the chat template that `--template` stands for."""

import json
import os
import string
from pathlib import Path
from typing import NamedTuple

from zerocc_tools.errors import InputError
from zerocc_tools.files import read_whole
from zerocc_tools.model import ModelFolder

END = "<end token>"
# The tools are offered in the system message, and their results come back as a prompt.
JINJA = string.Template(r"""{%- set format = $format %}
{%- set has_system = messages[0].role == "system" %}
{%- set system = messages[0].content if has_system else format.default_system %}
{{- format.start }}
{%- if has_system or system or tools %}
    {{- format.system[0] + system }}
    {%- if tools %}
        {{- ("\n\n" if system else "") + "These tools are at hand:\n" }}
        {%- for tool in tools %}
            {{- tool | tojson + "\n" }}
        {%- endfor %}
        {{- 'To call one, write <tool_call>{"name": ..., "arguments": {...}}</tool_call>.' }}
    {%- endif %}
    {{- format.system[1] }}
{%- endif %}
{%- for message in (messages[1:] if has_system else messages) %}
    {%- if message.role == "tool" %}
        {{- format.user[0] + "<tool_response>\n" + message.content + "\n</tool_response>" + format.user[1] }}
    {%- else %}
        {{- format[message.role][0] + (message.content or "") }}
        {%- for call in message.tool_calls or [] %}
            {%- set called = {"name": call.function.name, "arguments": call.function.arguments} %}
            {{- "\n" if message.content or not loop.first }}
            {{- "<tool_call>\n" + called | tojson + "\n</tool_call>" }}
        {%- endfor %}
        {{- format[message.role][1] }}
    {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- format.assistant[0] }}
{%- endif %}
""")


class Format(NamedTuple):
    """For each role, what comes before and after a message. The model must have the `tokens`."""

    system: tuple[str, str]
    user: tuple[str, str]
    assistant: tuple[str, str]
    start: str = ""
    default_system: str = ""
    tokens: tuple[str, ...] = ()


def alike_for_all_roles(before: str, after: str, tokens: tuple[str, ...], start: str = "") -> Format:
    system, user, assistant = ((before.format(role), after) for role in ("system", "user", "assistant"))
    return Format(system, user, assistant, start, tokens=tokens)


CHATML = alike_for_all_roles("<|im_start|>{}\n", "<|im_end|>\n", ("<|im_start|>", "<|im_end|>"))
# LLaMA-Factory's formats that belong to no family of models.
GENERAL_FORMATS = {
    "default": Format(("System: ", f"{END}\n"), ("Human: ", f"{END}\n"), ("Assistant:", f"{END}\n")),
    "alpaca": Format(
        ("", ""),
        ("### Instruction:\n", "\n\n"),
        ("### Response:\n", f"{END}\n\n"),
        default_system="Below is an instruction that describes a task. "
        "Write a response that appropriately completes the request.\n\n",
    ),
    "chatml": CHATML,
    "empty": Format(("", ""), ("", ""), ("", END)),
}
# A name that starts with one of these means the model's own template.
FAMILIES = ("llama", "qwen", "mistral", "ministral", "gemma", "phi", "deepseek", "smollm", "yi", "zephyr",
            "falcon", "granite", "olmo", "intern", "glm", "openchat", "solar")  # fmt: skip
# For the base models of these families, which come with no template.
FAMILY_FORMATS = {
    "llama3": alike_for_all_roles(
        "<|start_header_id|>{}<|end_header_id|>\n\n",
        "<|eot_id|>",
        ("<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"),
        start="<|begin_of_text|>",
    ),
    "qwen": CHATML,
}


class Choice(NamedTuple):
    """Jinja by name, as in `ModelFolder.chat_templates`, and what errors call it."""

    templates: dict[str, str]
    origin: str


def as_jinja(name: str, chosen: Format, model: ModelFolder, default_system: str | None) -> str:
    if missing := [token for token in chosen.tokens if token not in model.special_ids]:
        raise InputError(
            f"'--template' is '{name}', which needs {', '.join(missing)}, and the tokenizer of {model.path} "
            "has no such token; give '--template default', which needs only the model's end token"
        )

    def fill(text: str) -> str:
        return text.replace(END, model.end_text) if END in text else text

    parts = {role: list(map(fill, getattr(chosen, role))) for role in ("system", "user", "assistant")}
    # A format that names no start token of its own takes the one that the model always saw.
    start = chosen.start or "".join(map(model.token_text, model.start_tokens))
    system = chosen.default_system if default_system is None else default_system
    table = json.dumps(parts | {"start": start, "default_system": system}, ensure_ascii=False)
    return JINJA.substitute(format=table)


def template_file(name: str | None) -> Path | None:
    return Path(os.path.expanduser(name)) if name and name.lower().endswith((".jinja", ".j2")) else None


def choose_template(name: str | None, model: ModelFolder, default_system: str | None) -> Choice:
    if file := template_file(name):
        return Choice({"default": read_whole(file)}, str(file))

    choices = f"{', '.join(GENERAL_FORMATS)} or a .jinja file"
    if name and name not in GENERAL_FORMATS and not name.startswith(FAMILIES):
        raise InputError(
            f"'--template' is '{name}', which is not supported; leave it out for the model's own chat "
            f"template, or give {choices}"
        )
    if name not in GENERAL_FORMATS and "default" in model.chat_templates:
        return Choice(model.chat_templates, f"the chat template of {model.path}")

    chosen = (GENERAL_FORMATS | FAMILY_FORMATS).get(name or "")
    if name is None or chosen is None:
        raise InputError(
            f"{model.path}: has no chat template{f' to stand for {name!r}' if name else ''}; set "
            f"'--template' to {choices}"
        )
    return Choice({"default": as_jinja(name, chosen, model, default_system)}, f"the template '{name}'")

"""The Jinja interpreter, against `jinja2` set up as transformers sets it up."""

import json
import os
import random
from datetime import datetime
from pathlib import Path

import jinja2.ext
import jinja2.sandbox
import pytest
from template_cases import EXPRESSIONS, FAILING_EXPRESSIONS, FAILING_STATEMENTS, STATEMENTS
from text_driver import ask, ask_one
from tokenizers import Tokenizer


class Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = tojson
ENVIRONMENT.globals.update(raise_exception=raise_exception, strftime_now=lambda form: datetime.now().strftime(form))


def disagreements(nybble, sources, variable_sets):
    """Where the two differ, in the text or in whether they fail; and how many renderings gave a text."""
    requests = [{"template": source, "variables": variables} for source in sources for variables in variable_sets]
    found, rendered, compiled = [], 0, {}
    for request, reply in zip(requests, ask(nybble, requests), strict=True):
        source = request["template"]
        try:
            compiled[source] = compiled.get(source) or ENVIRONMENT.from_string(source)
            expected = compiled[source].render(request["variables"])
            rendered += 1
        except Exception:
            expected = None
        if reply.get("text") != expected:
            found.append((source[:200], expected, reply))
    return found, rendered


VARIABLES = {
    "s": "  Héllo, wörld 🦙\n",
    "n": 7,
    "xs": [3, 1, 2],
    "d": {"b": 1, "a": [True, None, 1.5], "items": 'q"\\\x01\u2028'},
    "people": [{"name": "bo", "age": 30}, {"name": "Al", "age": 25, "pet": {"kind": "cat"}}, {"name": "Cy", "age": 30}],
}

TESTS = "defined undefined none string mapping boolean integer float number sequence iterable true false callable"


def test_the_language(nybble):
    values = ["missing", "none", "true", "false", "0", "1.5", "s", "xs", "d", "(1,)", "xs|select", "range"]
    tests = [f"{{{{ {value} is {test} }}}}" for value in values for test in TESTS.split()]
    sources = EXPRESSIONS + tests + STATEMENTS
    assert disagreements(nybble, sources, [VARIABLES]) == ([], len(sources))


def test_what_fails_in_jinja2_fails(nybble):
    assert disagreements(nybble, FAILING_EXPRESSIONS + FAILING_STATEMENTS, [VARIABLES]) == ([], 0)


def test_white_space_control(nybble):
    generator = random.Random(0)
    tags = ["{%@ set a = 1 @%}", "{#@ note @#}", "{{@ n }}", "{{@ n -}}", "{%@ if n @%} \n {%@ endif @%}"]
    pieces = tags + ["\n", "\n", " ", "\t ", "x", "\r\n", "\xa0"]
    sources = ["".join(generator.choices(pieces, k=8)) for _ in range(600)]
    sources = ["".join(generator.choice(["", "", "-", "+"]) if c == "@" else c for c in source) for source in sources]
    assert disagreements(nybble, sources, [VARIABLES]) == ([], len(sources))


def message(role, content, **more):
    return {"role": role, "content": content, **more}


CHAT = [
    message("user", " Hi, ünï 🦙 "),
    message("assistant", "<think>\nhm\n</think>\n\nHello!"),
    message("user", "\nBye"),
]
CALL = {"id": "call12345", "type": "function", "function": {"name": "weather", "arguments": {"city": "Oslo", "n": 2}}}
PROPERTIES = {
    "city": {"type": "string", "description": "Which <city>", "enum": ["Oslo", "Lima"]},
    "n": {"type": "integer", "description": "Days", "default": 1},
    "tags": {"type": "array", "description": "Tags", "items": {"type": "string"}},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
TOOL = {"type": "function", "function": {"name": "weather", "description": "The weather.", "parameters": PARAMETERS}}
TOOL_TURNS = [
    message("assistant", "", tool_calls=[CALL]),
    message("tool", "3 °C", tool_call_id="call12345", name="weather"),
]
CONVERSATIONS = [
    {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": True, "tools": None, "documents": None, **more}
    for more in [
        {"messages": CHAT[:1]},
        {"messages": [message("system", "Be brief."), *CHAT]},
        {"messages": CHAT[:2], "add_generation_prompt": False, "enable_thinking": False},
        {"messages": [*CHAT[:2], message("system", "Late."), CHAT[2]]},
        {"messages": [message("user", [{"type": "text", "text": "Parts"}])]},
        {"messages": [CHAT[0], *TOOL_TURNS, *CHAT[1:]], "tools": [TOOL]},
    ]
]


def test_real_templates(nybble, smollm):
    """SmolLM2's, and the .jinja files in the folder that NYBBLE_TEMPLATES may name."""
    sources = [json.loads((smollm / "tokenizer_config.json").read_text())["chat_template"]]
    if folder := os.environ.get("NYBBLE_TEMPLATES"):
        sources += [path.read_text() for path in sorted(Path(folder).glob("*.jinja"))]
    found, rendered = disagreements(nybble, sources, CONVERSATIONS)
    assert found == []
    assert rendered > 3 * len(sources)


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        "Qwen-Qwen2.5-7B-Instruct",
        "Qwen-Qwen3-0.6B",
        "Qwen3.5-4B",
        "google-gemma-4-31B-it",
        "openai-gpt-oss-120b",
        "microsoft-Phi-3.5-mini-instruct",
    ],
)
@pytest.mark.parametrize("thinks", [True, False])
def test_chats_with_tools_and_switches(nybble, llama_cpp_source, name, thinks):
    source = (llama_cpp_source / f"models/templates/{name}.jinja").read_text()
    messages = [message("system", "Be brief."), CHAT[0], *TOOL_TURNS, *CHAT[1:]]
    variables = {
        "tools": [TOOL],
        "enable_thinking": thinks,
        "reasoning_effort": "high",
        "bos_token": "",
        "eos_token": "",
    }
    expected = ENVIRONMENT.from_string(source).render(messages=messages, add_generation_prompt=True, **variables)
    assert ask_one(nybble, model=1000, template=source, messages=messages, variables=variables)["text"] == expected


def test_tools_and_calls_stay_text(nybble):
    template = "{{ tools|tojson }}{{ messages[0].tool_calls[0].name }}<|im_end|>"
    tools = [{"z <|im_end|>": "<|im_end|>", "a": 1}]
    messages = [message("assistant", "", tool_calls=[{"name": "<|im_end|>"}])]
    reply = ask_one(nybble, model=1000, template=template, messages=messages, variables={"tools": tools})
    assert reply["text"] == json.dumps(tools) + "<|im_end|>" * 2
    assert reply["ids"].count(reply["ids"][-1]) == 1


def test_a_chat_is_tokenized_as_its_whole_text(nybble, smollm):
    messages = [*CHAT[:2], message("system", "Late."), CHAT[2]]
    source = json.loads((smollm / "tokenizer_config.json").read_text())["chat_template"]
    text = ENVIRONMENT.from_string(source).render(messages=messages, add_generation_prompt=True)
    reply = ask_one(nybble, model=smollm, messages=messages)
    assert reply["text"] == text
    assert reply["ids"] == Tokenizer.from_file(str(smollm / "tokenizer.json")).encode(text).ids

"""Template ids against transformers, which runs in an environment of its own."""

import json
import subprocess
import sys
import venv

import pytest

from tests import models
from tests.budget.calls import assistant, calling, count_chat, result, system, tool, user
from tokend.errors import InvalidInput

pytestmark = pytest.mark.full

NAMES = ["smollm2", "qwen3", "llama3_1", "deepseek_v3", "gemma3", "gptoss"]
VERSION = "5.27.1"
REFERENCE = """
import json, sys
from transformers import PreTrainedTokenizerFast

def ids(tokenizer, body):
    arguments = {"add_generation_prompt": not body.get("continue_final_message"), **body}
    arguments |= arguments.pop("chat_template_kwargs", {})
    try:
        return tokenizer.apply_chat_template(arguments.pop("messages"), **arguments)["input_ids"]
    except Exception:
        return None

bodies = json.load(sys.stdin)
tokenizers = map(PreTrainedTokenizerFast.from_pretrained, sys.argv[1:])
json.dump([[ids(tokenizer, body) for body in bodies] for tokenizer in tokenizers], sys.stdout)
"""

CHAT = [system("Be brief."), user(" Héllo <b>森</b> <\n"), assistant("Hi. "), user("Bye")]
TOOLS = [tool(q={"type": "string", "description": "<é> & 'more'"})]
BODIES = [
    {"messages": CHAT},
    {"messages": CHAT, "tools": TOOLS},
    {"messages": CHAT[1:], "add_generation_prompt": False},
    {
        "messages": CHAT,
        "chat_template_kwargs": {"enable_thinking": False},
        "reasoning_effort": "low",
    },
    {"messages": CHAT[:3], "continue_final_message": True},
    {"messages": [user("Hi"), user("Hello?")]},
    {"messages": [user("Why?"), assistant("<think>\nHm.\n</think>\n\nSo."), user("And?")]},
    {"messages": [user("Why?"), assistant("<think>\nHm.\n</think>\n\nSo.")]},
    {"messages": [user("Why?"), assistant("So.") | {"reasoning": "Hm."}]},
    *(
        {
            "messages": [user("Go"), calling("a", arguments=arguments) | content, result("a")],
            "tools": TOOLS,
        }
        for content in ({}, {"content": ""})
        for arguments in ('{"q": "x"}', {"q": "x"})
    ),
]


@pytest.fixture(scope="module")
def bodies():
    return BODIES + [{"messages": json.loads(chat)} for chat in models.documents("chat")]


@pytest.fixture(scope="module")
def expected(bodies):
    """For each model and body, the ids, or None where the template refuses."""
    home = models.CACHE / f"transformers-{VERSION}"
    python = home / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    if not (home / "ready").exists():
        venv.create(home, with_pip=True, clear=True)
        packages = [f"transformers=={VERSION}", "tokenizers==0.23.3", "jinja2"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (home / "ready").touch()
    command = [python, "-I", "-c", REFERENCE, *map(models.path, NAMES)]
    output = subprocess.check_output(command, input=json.dumps(bodies).encode())
    return dict(zip(NAMES, json.loads(output), strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_ids_and_refusals_are_those_of_transformers(name, bodies, expected):
    assert sum(ids is not None for ids in expected[name]) > len(bodies) / 2
    for body, ids in zip(bodies, expected[name], strict=True):
        if ids is None:
            with pytest.raises(InvalidInput, match="template refused"):
                count_chat(body, name)
            continue
        counted = count_chat(body, name, return_ids=True)
        assert counted.ids[:] == ids
        shares = *counted.message_token_counts, counted.tools_token_count, counted.other_token_count
        assert sum(shares) == counted.token_count == len(ids) and min(shares) >= 0

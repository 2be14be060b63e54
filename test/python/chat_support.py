"""A small chat tokenizer, templates with the habits of real ones, and what a token file teaches."""

import itertools
import json

import tokenizers
import transformers
from tokenizing_support import TokenFile, refusal, save_rows, tokenize

SPECIAL = ["<s>", "</s>", "<|open|>", "<|close|>", "<|user|>", "<|assistant|>", "<|result|>", "<|call|>"]

ASK = "{{ '<|open|>assistant\\n' if add_generation_prompt }}"
TURNS = """{{ bos_token }}{{ tools | tojson if tools }}{% for m in messages %}<|open|>{{ m.role }}
{% generation %}{{ m.content | trim }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}\
{% endgeneration %}<|close|>
{% endfor %}"""
PLAIN = TURNS + ASK

# As Mistral's: the system message shows only while a prompt comes last, and a call needs an id.
LATE_SYSTEM = """{% for m in messages %}{% if m.role == 'user' %}\
[I] {{ messages[0].content if loop.last and messages[0].role == 'system' }}{{ m.content }}[/I]\
{% elif m.role == 'tool' %}[R {{ m.tool_call_id }}]{{ m.content }}[/R]{% elif m.role == 'assistant' %}\
{% for c in m.tool_calls %}{{ raise_exception('Nine') if c.id | length != 9 }}\
[C {{ c.id }}]{{ c.function | tojson }}{% endfor %} {{ m.content }}</s>{% endif %}{% endfor %}"""

# As DeepSeek-R1's: the prompt opens a thought, and no answer keeps its own.
OPENS_THOUGHT = """{% for m in messages %}<|{{ m.role }}|>{{ m.content.split('</think>')[-1] }}\
{{ '</s>' if m.role == 'assistant' }}{% endfor %}{{ '<|assistant|><think>\\n' if add_generation_prompt }}"""

# As Qwen3's: only the last answer keeps its thought, and a switch closes it in the prompt.
LAST_THOUGHT = """{% for m in messages %}{% set thought, _, reply = m.content.rpartition('</think>') %}\
<|open|>{{ m.role }}:{% if loop.last and m.role == 'assistant' %}\
<think>{{ m.reasoning_content or thought.replace('<think>', '') }}</think>{% endif %}{{ reply }}<|close|>\
{% endfor %}{% if add_generation_prompt %}<|open|>assistant:\
{{ '<think></think>' if enable_thinking is false }}{% endif %}"""


def message(role, content, **keys):
    return {"role": role, "content": content, **keys}


def user(content):
    return message("user", content)


def assistant(content, **keys):
    return message("assistant", content, **keys)


CHAT = [
    message("system", "Be brief."),
    user(" Who? Yes. "),
    assistant("Zoë 東京"),
    user("Sure?\nSay."),
    assistant("Yes."),
]
ROW = {"messages": CHAT}


class Model:
    def __init__(self, folder, backend=None):
        if backend is None:
            trained = tokenizers.ByteLevelBPETokenizer()
            trained.train_from_iterator(
                ["user assistant system Yes"] * 2, 290, special_tokens=SPECIAL, show_progress=False
            )
            backend = trained._tokenizer
        self.folder = folder
        self.tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=backend, bos_token="<s>", eos_token="</s>"
        )
        self.use(PLAIN)

    def use(self, template):
        (self.folder / "chat_template.jinja").unlink(missing_ok=True)
        self.tokenizer.chat_template = template
        self.tokenizer.save_pretrained(self.folder)
        return self

    def stop_at(self, *tokens):
        numbers = self.tokenizer.convert_tokens_to_ids(list(tokens))
        (self.folder / "generation_config.json").write_text(json.dumps({"eos_token_id": numbers}))

    def encode(self, rows, *flags):
        return tokenize(self.folder, save_rows(self.folder / "rows.jsonl", rows), *flags)

    def refusal(self, rows, *flags):
        return refusal(self.folder, save_rows(self.folder / "rows.jsonl", rows), *flags)

    @property
    def written(self):
        return TokenFile(self.folder / "out")

    def lessons(self, rows, *flags):
        """Each stretch of learnt tokens as text, with the tokens before it."""
        found = []
        for ids, labels in self.encode(rows, *flags):
            assert all(label in (-100, token) for token, label in zip(ids, labels, strict=True))
            for learnt, run in itertools.groupby(enumerate(labels), lambda item: item[1] >= 0):
                places, tokens = zip(*run, strict=True)
                if learnt:
                    found.append((ids[: places[0]], self.tokenizer.decode(tokens)))
        return found

    def learnt(self, rows, *flags):
        return [answer for _, answer in self.lessons(rows, *flags)]

    def asked(self, messages, answers, **variables):
        """The lessons that make transformers give these answers in the last turns of the messages."""
        turns = [index for index, said in enumerate(messages) if said["role"] == "assistant"][-len(answers) :]
        options = {"add_generation_prompt": True, "return_dict": False} | variables
        return [
            (self.tokenizer.apply_chat_template(messages[:index], **options), answer)
            for index, answer in zip(turns, answers, strict=True)
        ]

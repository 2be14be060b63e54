"""The flags of zerocc-tokenize."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """All that decides the tokens, apart from the files."""

    stage: str | None = None
    template: str | None = None
    default_system: str | None = None
    enable_thinking: bool | None = None
    train_on_prompt: bool = False
    mask_history: bool = False
    cutoff_len: int | None = None
    max_samples: int | None = None
    preprocessing_batch_size: int = 1000
    vocab_size: int = 2**31 - 1
    add_tokens: str = ""
    add_special_tokens: str = ""

    @property
    def added_tokens(self) -> dict[str, bool]:
        """Whether each is special, in the order in which they are numbered."""
        lists = ((self.add_tokens, False), (self.add_special_tokens, True))
        tokens = {text.strip(): special for texts, special in lists for text in texts.split(",")}
        return {text: special for text, special in tokens.items() if text}

    @property
    def thinking(self) -> bool | None:
        if self.enable_thinking is None and (self.template or "").endswith("_nothink"):
            return False
        return self.enable_thinking

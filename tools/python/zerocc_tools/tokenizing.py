"""zerocc-tokenize: from the named data to a token file."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from zerocc_tools import cache
from zerocc_tools.chat.formats import template_file
from zerocc_tools.encoding import Encoder
from zerocc_tools.errors import InputError, warn
from zerocc_tools.files import READERS
from zerocc_tools.mixing import Mix, interleave
from zerocc_tools.model import ModelFolder
from zerocc_tools.options import Options
from zerocc_tools.sources import Source
from zerocc_tools.stages import DOCUMENTS_OF_EXAMPLE, examples_of
from zerocc_tools.token_file import Document, may_replace, write_token_file

KEPT_SUFFIXES = (*READERS, ".safetensors", ".bin", ".pt2")


class Tokenizing:
    def __init__(self, sources: list[Source], model: Path | None, options: Options, mix: Mix | None) -> None:
        self.mix = mix
        self.sources, self.is_chat = sources, any(source.is_chat for source in sources)
        self.examples = examples_of(options.stage)
        # One token file then serves every row length.
        self.options = options if self.is_chat or self.examples else replace(options, cutoff_len=None)
        self.encoder = Encoder(ModelFolder(model, options.added_tokens) if model else None, self.options)
        self.inputs = [file for source in sources for file in source.files]
        if model:
            self.inputs += ModelFolder(model).files()
        if file := template_file(options.template):
            self.inputs.append(file)

    def write(self, output: Path, mode: int = 0o666) -> list[str]:
        """Returns the warnings."""
        if output.exists() and any(map(output.samefile, self.inputs)):
            raise InputError(f"'--output' is {output}, which is also an input; name another file")
        if output.suffix.lower() in KEPT_SUFFIXES and output.is_file() and not may_replace(output):
            raise InputError(f"'--output' is {output}, which holds data or a model; name another file")

        sets = [(source.name, self.encoder.encode(source)) for source in self.sources]
        documents: Iterable[Document] = itertools.chain.from_iterable(encoded for _, encoded in sets)
        if self.mix:
            documents = interleave(
                sets, self.mix, output.parent, DOCUMENTS_OF_EXAMPLE.get(self.examples or "")
            )
        write_token_file(output, documents, self.sources[0].is_text, self.encoder.description, mode)
        return self.encoder.warnings

    def cached(self, folder: Path | None) -> Path:
        code = sorted(Path(__file__).parent.rglob("*.py"))
        sources = [
            (len(s.files), s.layout, s.random_samples, s.named_columns, s.hub_data and s.hub_data.split)
            for s in self.sources
        ]
        name = cache.entry_name([self.options, self.mix, sources], self.inputs + code)
        write = functools.partial(self.write, mode=cache.PRIVATE_FILE)
        tokens, warnings = cache.get(folder or cache.default_folder(), name, write)
        for warning in warnings:
            warn(warning)
        if folder is None:
            cache.tidy(tokens.parent)
        return tokens

"""The kind of examples that each stage trains on."""

from zerocc_tools.errors import InputError

# As a token file's description names them.
PAIRS, FEEDBACK = "pairs", "feedback"
EXAMPLES_OF_STAGE = {"pt": None, "sft": None, "dpo": PAIRS, "rm": PAIRS, "kto": FEEDBACK}
DOCUMENTS_OF_EXAMPLE = {PAIRS: 2, FEEDBACK: 3}

NAMES = {PAIRS: "pairs of a chosen and a rejected answer", FEEDBACK: "answers tagged as desirable or not"}
STAGES_FOR = {PAIRS: "dpo or rm", FEEDBACK: "kto"}


def examples_of(stage: str | None) -> str | None:
    return EXAMPLES_OF_STAGE[stage] if stage else None


def wrong_stage(place: str, examples: str, stage: str | None, sign: str) -> InputError:
    """`sign` is what shows the data to be such examples."""
    return InputError(
        f"{place}: {sign} shows {NAMES[examples]}, but '--stage' is {stage or 'not given'}; give --stage "
        f"{STAGES_FOR[examples]}"
    )

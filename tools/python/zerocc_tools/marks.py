"""The keys with which a row or a message says that it is not for training."""

from zerocc_tools.columns import as_switch
from zerocc_tools.errors import InputError
from zerocc_tools.files import Json

# What other trainers call "learn this", and their keys for what zerocc cannot do.
TRAIN_KEYS = ("train", "training", "trainable", "loss", "loss_mask", "step_loss_mask")
WEIGHT_KEYS = ("weight", "loss_scale", "loss_weight", "kto_tag")
UNSUPPORTED_KEYS = ("mask", "train_detail", "training_detail")
MARK_KEYS = frozenset((*TRAIN_KEYS, *WEIGHT_KEYS, *UNSUPPORTED_KEYS, "masked", "label"))


def is_rejected(label: object, place: str, is_text: bool) -> bool:
    """`label` is a verdict on an answer in TRL's rows, and a class in many others."""
    word = str(label).strip().lower()
    if word in (("false",) if is_text else ("0", "0.0")):
        raise InputError(
            f"{place}: 'label' is {label!r}, which may be a class or a verdict; remove the key, or mark "
            'what is not to be learnt with "train": false'
        )
    return word == "false"


def is_marked_to_learn(item: Json, place: str, is_text: bool = False) -> bool:
    if MARK_KEYS.isdisjoint(item):
        return True
    for key in filter(item.get, UNSUPPORTED_KEYS):
        raise InputError(f"{place}: '{key}' is not supported; mark whole answers with \"train\": false")

    if is_rejected(item.get("label"), place, is_text) or as_switch(item.get("masked"), place, "masked"):
        return False
    return False not in [as_switch(item.get(key), place, key) for key in TRAIN_KEYS + WEIGHT_KEYS]

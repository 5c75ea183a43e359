"""A byte-level BPE vocabulary of Llama 3's form, with 512 entries."""

from typing import Any

from . import layout

VOCAB_SIZE = 512
SPECIAL_TOKENS = ("<|begin_of_text|>", "<|end_of_text|>", *(f"<|reserved_special_token_{n}|>" for n in range(14)))
BOS_ID = VOCAB_SIZE - len(SPECIAL_TOKENS)
EOS_ID = BOS_ID + 1
SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# The split pattern cuts "<tag>slow,organ</tag>" into "<tag", ">slow", ",organ", "</", "tag", ">".
TAG_PIECES = {tag: (f">{tag}", f",{tag}") for group in layout.TAG_GROUPS for tag in group}
FRAME_PIECES = ("<tag", "</", "tag")
# No longer entry holds a "[", so every section marker, whatever its name, begins with this token.
MARKER_PIECE = "["
SECTION_NAMES = "intro verse chorus bridge outro"
COMMON_WORDS = (
    "the and you to a i in of my me we it is on that your all for with be so no up down love night light day time "
    "heart home way now when will can are was this like never know go see feel come one out over still through "
    "sky rain sun sing song hold long morning every world dream away back here there what where from they our "
    "fire water road old new let take make find run fall rise again little under into only more"
)


def byte_characters() -> list[str]:
    """GPT-2's printable stand-in for each byte."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    others = [byte for byte in range(256) if byte not in printable]
    return [chr(byte if byte in printable else 256 + others.index(byte)) for byte in range(256)]


def build_vocabulary() -> tuple[dict[str, int], list[str]]:
    """Entries and merges. Tags have no merges: only `ignore_merges` reaches them, so only whole tags count."""
    characters = byte_characters()
    entries = sorted(characters) + [piece for pieces in TAG_PIECES.values() for piece in pieces] + list(FRAME_PIECES)
    merges = []
    for word in SECTION_NAMES.split() + [characters[ord(" ")] + word for word in COMMON_WORDS.split()]:
        for length in range(2, len(word) + 1):
            if word[:length] not in entries and len(entries) < BOS_ID:
                entries.append(word[:length])
                merges.append(f"{word[: length - 1]} {word[length - 1]}")
    if len(entries) != BOS_ID:
        raise ValueError(f"the words fill {len(entries)} of {BOS_ID} entries")
    return {entry: token for token, entry in enumerate(entries)}, merges


VOCABULARY, MERGES = build_vocabulary()


def tokenizer_json() -> dict[str, Any]:
    """The contents of tokenizer.json."""
    bos = SPECIAL_TOKENS[0]
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}

    def byte_level(*, add_prefix_space: bool, trim_offsets: bool, use_regex: bool) -> dict[str, Any]:
        options = {"add_prefix_space": add_prefix_space, "trim_offsets": trim_offsets, "use_regex": use_regex}
        return {"type": "ByteLevel", **options}

    def template(sequence: str, type_id: int) -> list[dict[str, Any]]:
        return [{"SpecialToken": {"id": bos, "type_id": type_id}}, {"Sequence": {"id": sequence, "type_id": type_id}}]

    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": BOS_ID + n, "content": name, **plain} for n, name in enumerate(SPECIAL_TOKENS)],
        "normalizer": None,
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [
                {"type": "Split", "pattern": {"Regex": SPLIT_PATTERN}, "behavior": "Isolated", "invert": False},
                byte_level(add_prefix_space=False, trim_offsets=True, use_regex=False),
            ],
        },
        "post_processor": {
            "type": "Sequence",
            "processors": [
                byte_level(add_prefix_space=True, trim_offsets=False, use_regex=True),
                {
                    "type": "TemplateProcessing",
                    "single": template("A", 0),
                    "pair": template("A", 0) + template("B", 1),
                    "special_tokens": {bos: {"id": bos, "ids": [BOS_ID], "tokens": [bos]}},
                },
            ],
        },
        "decoder": byte_level(add_prefix_space=True, trim_offsets=True, use_regex=True),
        "model": {
            "type": "BPE",
            "dropout": None,
            "unk_token": None,
            "continuing_subword_prefix": None,
            "end_of_word_suffix": None,
            "fuse_unk": False,
            "byte_fallback": False,
            "ignore_merges": True,
            "vocab": VOCABULARY,
            "merges": MERGES,
        },
    }

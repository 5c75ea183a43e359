"""`motet tokenize` against the tokenizers package and llama.cpp's test vectors."""

import json
import random
import subprocess
import sys
import unicodedata

import gguf
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

SMOLLM2, SMOLLM2_REVISION = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
QWEN2 = LLAMA3.replace("{1,3}", "")
LFM = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s"
BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())
BYTES_ALONE = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
EVERY_CHARACTER = [chr(c) for c in range(sys.maxunicode + 1) if not 0xD800 <= c < 0xE000]

WORDS = "the singing python Mathias THE naïve Straße ΟΔΟΣ любовь 歌曲 こんにちは 노래 سلام गाना 👩‍🎤 0 42 2026 ٣ ½ Ⅷ"
FRAGMENTS = [
    *WORDS.split(),
    *["'s", "'S", "'ſ", "'ll", "'Re", "'", "’d", ".", "!?", "...", "-", "<", "|", ">", "[Verse]", "aaa", "aaaa"],
    *[" ", " ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\v", "\x1c", "\x85", "\xa0", "\u180e", "\u2028", "\u3000"],
    *["\0", "\x04", "\x7f", "\ufeff", "\u0301", "\u0323", "e\u0301", "\u212b", "\u1100\u1161", "\u11a7", "\u11a8"],
    *["<|im_start|>", "<|endoftext|>", "<|begin_of_text|>", "<|eot_id|>", "<think>", "<think>>", "<|a<think>b|>"],
]


def random_text(seed, n_fragments=20_000):
    rng = random.Random(seed)
    pools = [FRAGMENTS, EVERY_CHARACTER[:0x3000], EVERY_CHARACTER[:0x20000]]
    return "".join(rng.choice(pool) for pool in rng.choices(pools, [12, 2, 1], k=n_fragments))


def check(motet, model, reference, text):
    reference.encode_special_tokens = True
    want = reference.encode(text, add_special_tokens=False)
    got = motet("tokenize", "-m", model, input=text).json
    if got != want.ids:  # pytest's own comparison of such long lists takes minutes.
        at = next(i for i, (a, b) in enumerate(zip([*got, None], [*want.ids, None], strict=False)) if a != b)
        start = want.offsets[min(at, len(want.ids) - 1)][0]
        pytest.fail(f"{got[at : at + 5]} is not {want.ids[at : at + 5]} in {text[max(start - 5, 0) : start + 10]!a}")


def check_saved(motet, reference, text):
    reference.save("tokenizer.json", pretty=False)
    check(motet, "tokenizer.json", reference, text)


def split_by(pattern):
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), BYTES_ALONE])


def after_digits(individual):
    digits = pre_tokenizers.Digits(individual_digits=individual)
    return pre_tokenizers.Sequence([digits, pre_tokenizers.ByteLevel(add_prefix_space=False)])


def write_gguf(path, model, pre):
    """A tokenizer.json's contents, as llama.cpp's converter stores them."""
    added = {token["id"]: token for token in model["added_tokens"]}
    names = {id: name for name, id in model["model"]["vocab"].items()} | {id: added[id]["content"] for id in added}
    kinds = {id: gguf.TokenType.CONTROL if added[id]["special"] else gguf.TokenType.USER_DEFINED for id in added}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list([names[id] for id in range(len(names))])
    writer.add_token_types([int(kinds.get(id, gguf.TokenType.NORMAL)) for id in range(len(names))])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["model"]["merges"]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


# ---- Real vocabularies ----


@pytest.fixture(scope="session")
def vocabularies(root):
    subprocess.run([root / "scripts/fetch-ggml", root / "build/deps"], check=True)
    return root / "build/deps/vocabularies"


def array_start(data, key):
    """After the key come its type, its items' type and their count."""
    return data.index(key.encode()) + len(key) + 16


def gguf_array(data, key):
    """Strings or 32-bit integers. The gguf package takes many seconds over arrays this long."""

    def number(at, n_bytes):
        return int.from_bytes(data[at : at + n_bytes], "little")

    at = array_start(data, key)
    kind, count = number(at - 12, 4), number(at - 8, 8)
    if kind == gguf.GGUFValueType.INT32:
        return [number(at + 4 * i, 4) for i in range(count)]
    strings = []
    for _ in range(count):
        start, at = at + 8, at + 8 + number(at, 8)
        strings.append(data[start:at].decode())
    return strings


@pytest.fixture(scope="session", params=["llama-bpe", "qwen2"])
def real(request, vocabularies):
    """A GGUF's path, and its vocabulary set up as in the model's own tokenizer.json."""
    path = vocabularies / f"ggml-vocab-{request.param}.gguf"
    data, is_llama = path.read_bytes(), request.param == "llama-bpe"
    tokens, kinds, merges = (gguf_array(data, f"tokenizer.ggml.{key}") for key in ("tokens", "token_type", "merges"))
    normal = {token: id for id, token in enumerate(tokens) if kinds[id] == gguf.TokenType.NORMAL}
    reference = Tokenizer(models.BPE(normal, [tuple(merge.split(" ")) for merge in merges], ignore_merges=is_llama))
    reference.pre_tokenizer = split_by(LLAMA3 if is_llama else QWEN2)
    if not is_llama:
        reference.normalizer = normalizers.NFC()
    added = zip(tokens[len(normal) :], kinds[len(normal) :], strict=True)
    reference.add_tokens([AddedToken(t, special=kind == gguf.TokenType.CONTROL, normalized=False) for t, kind in added])
    return path, reference


def test_llama_cpp_vectors(motet, real, tmp_path):
    """All in one run: in a copy of the file the last token is no longer special, so its name parts the texts."""
    path, _ = real
    data = bytearray(path.read_bytes())
    tokens = gguf_array(data, "tokenizer.ggml.tokens")
    last = len(tokens) - 1
    data[array_start(data, "tokenizer.ggml.token_type") + 4 * last] = gguf.TokenType.USER_DEFINED
    (tmp_path / "copy.gguf").write_bytes(data)

    text = path.with_suffix(".gguf.inp").read_bytes().replace(b"\n__ggml_vocab_test__\n", tokens[last].encode())
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    assert len(lines) > 40
    want = [int(id) for line in lines for id in [*line.split(), last]]
    assert motet("tokenize", "-m", "copy.gguf", input=text).json == want


def test_real_vocabulary_as_gguf_and_as_json(motet, real):
    path, reference = real
    check(motet, path, reference, random_text(1))
    check_saved(motet, reference, random_text(2))


def test_long_runs(motet, real):
    """Any step that was quadratic would run into the time limit of the command."""
    runs = ["a" * 1_000_000, " " * 1_000_000, "x", "<|" * 20_000, "\u0301\u0323" * 200_000]
    check(motet, *real, "".join(runs))


def test_smollm2_by_name_and_as_gguf(motet):
    path = hf_hub_download(SMOLLM2, "tokenizer.json", revision=SMOLLM2_REVISION)
    reference = Tokenizer.from_file(path)
    check(motet, SMOLLM2, reference, random_text(3))
    write_gguf("smollm2.gguf", json.loads(reference.to_str()), "smollm")
    check(motet, "smollm2.gguf", reference, random_text(4))


# ---- Small vocabularies ----


def test_parity_tokenizers(motet, parity):
    paths = sorted(parity.rglob("tokenizer.json"))
    assert paths
    for path in paths:
        check(motet, path, Tokenizer.from_file(str(path)), random_text(5))
        check(motet, path.parent, Tokenizer.from_file(str(path)), random_text(6))


@pytest.mark.parametrize(
    ("pre_tokenizer", "nfc", "ignore_merges", "gguf_name"),
    [
        (pre_tokenizers.ByteLevel(add_prefix_space=False), False, False, "gpt-2"),
        (split_by(LFM), False, True, "lfm2"),
        (split_by(QWEN2), True, False, "qwen2"),
        (split_by(r"\p{L}+"), True, False, None),
        (after_digits(individual=False), False, True, None),
    ],
)
def test_each_scheme_with_added_tokens(motet, pre_tokenizer, nfc, ignore_merges, gguf_name):
    reference = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    reference.pre_tokenizer = pre_tokenizer
    reference.normalizer = normalizers.Sequence([normalizers.NFC()] if nfc else [])
    trainer = trainers.BpeTrainer(vocab_size=1500, initial_alphabet=BYTES, show_progress=False)
    reference.train_from_iterator([random_text(7, 5000)], trainer)
    reference.add_special_tokens(["<|im_start|>", "<|a<think>b|>"])
    reference.add_tokens([AddedToken(name, normalized=False) for name in ("<think>", "<think>>", "python", "\n\n")])
    if gguf_name:
        write_gguf("model.gguf", json.loads(reference.to_str()), gguf_name)
        check(motet, "model.gguf", reference, random_text(8))
    reference.add_tokens([AddedToken(name, normalized=True) for name in ("Mathias", "e\u0301", "thon ")])
    check_saved(motet, reference, random_text(9))


@pytest.mark.parametrize("seed", range(8))
def test_merges_in_any_order(motet, seed):
    """Several merges give one token, a pair may come twice, and a merge may rank before those of its parts."""
    rng = random.Random(seed)
    tokens, merges = ["a", "b"], []
    while len(merges) < 60:
        left, right = rng.choices(tokens, k=2)
        if len(left + right) <= 5:
            merges.append((left, right))
            tokens += [left + right] if left + right not in tokens else []
    rng.shuffle(merges)
    reference = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, merges))
    reference.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    check_saved(motet, reference, "".join(rng.choices("ab c", [10, 10, 1, 1], k=5000)))


# ---- All of Unicode ----


def bytes_only(merges=()):
    tokens = BYTES + ["".join(merge) for merge in merges]
    return Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, list(merges)))


def in_class(pattern):
    """The characters that the tokenizers package matches with a pattern."""
    return set(normalizers.Replace(Regex(f"[^{pattern}]+"), "").normalize_str("".join(EVERY_CHARACTER)))


@pytest.mark.parametrize("pattern", [r"\p{L}", r"\p{N}", r"\p{M}", r"\s", "Digits"])
def test_the_class_of_every_character(motet, pattern):
    """Neighbours merge only within a piece, so one id for each character shows whether it was cut off."""
    reference = bytes_only([("!", byte) for byte in BYTES])
    if pattern == "Digits":
        digits = pre_tokenizers.Digits(individual_digits=True)
        members = {piece for piece, _ in digits.pre_tokenize_str("!!".join(EVERY_CHARACTER)) if len(piece) == 1}
        reference.pre_tokenizer = pre_tokenizers.Sequence([digits, BYTES_ALONE])
    else:
        members, reference.pre_tokenizer = in_class(pattern), split_by(pattern)
    reference.save("tokenizer.json")
    characters = [c for c in EVERY_CHARACTER if c != "!"]
    ids = motet("tokenize", "-m", "tokenizer.json", input="!" + "!".join(characters)).json
    mark = reference.token_to_id("!")
    cut_off = [id == mark for id in ids if id == mark or id >= len(BYTES)]
    assert {c for c, cut in zip(characters, cut_off, strict=True) if cut} ^ members == set()


def test_nfc_of_every_assigned_character(motet):
    """Alone, decomposed, after a syllable, and between marks that would be reordered around it."""
    characters = sorted(in_class(r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Z}") - in_class(r"\p{Han}"))
    characters += [c for c in EVERY_CHARACTER if unicodedata.name(c, "").startswith("CJK COMPATIBILITY")]
    text = "".join(f"{c} {unicodedata.normalize('NFD', c)} 가{c} a\u0345{c}\u0334\u0301 " for c in characters)
    reference = bytes_only()
    reference.pre_tokenizer = BYTES_ALONE
    reference.normalizer = normalizers.NFC()
    check_saved(motet, reference, text)


# ---- Refusals ----


@pytest.mark.parametrize("text", [b"ab\xff", b"ab\xc3", b"ab\xed\xa0\x80", b"ab\xc0\x80", b"ab\xf4\x90\x80\x80"])
def test_text_must_be_utf8(motet, parity, text):
    assert "UTF-8" in motet("tokenize", "-m", parity / "heartmula/model/tokenizer.json", input=text, status=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"type": "BPE"', '"type": "Unigram"', "Unigram"),
        ('"byte_fallback": false', '"byte_fallback": true', "byte_fallback"),
        ('"dropout": null', '"dropout": 0.1', "dropout"),
        ('"end_of_word_suffix": null', '"end_of_word_suffix": "</w>"', "end_of_word_suffix"),
        ('"normalizer": null', '"normalizer": {"type": "NFKC"}', "NFKC"),
        ('"type": "Split"', '"type": "Metaspace"', "Metaspace"),
        ('"type": "TemplateProcessing"', '"type": "BertProcessing"', "BertProcessing"),
        ('"Isolated"', '"Removed"', "Removed"),
        ('"add_prefix_space": false', '"add_prefix_space": true', "add_prefix_space"),
        ('"lstrip": false', '"lstrip": true', "lstrip"),
        ('"pre_tokenizer"', '"other"', "ByteLevel"),
        ("{1,3}", "{1,3}+", '"}+"'),
        ("{1,3}", r"\\h", r'"\h"'),
        ("{1,3}", "[a&&b]", '"&&"'),
        ("{1,3}", "*", "can match nothing"),
        ("{1,3}", "(", "split pattern is wrong"),
        ('"h e"', '"he"', "not a pair"),
        ('"h e"', '"h nothing"', "not in the vocabulary"),
        ('"!": 0', '"!": 1', "two tokens have the id 1"),
        ('"!": 0', '"!": 99999999999', "99999999999"),
        ('"ids": [560]', '"ids": [9999]', "not in the vocabulary"),
        ('"merges"', '"other"', "model.merges"),
        ('"merges"', "", "not valid JSON"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_by_name(motet, parity, tmp_path, old, new, words):
    text = json.dumps(json.loads((parity / "heartmula/model/tokenizer.json").read_bytes()))
    (tmp_path / "tokenizer.json").write_text(text.replace(old, new))
    result = motet("tokenize", "-m", "tokenizer.json", status=None)
    assert result.status in (1, 2) and words in result.stderr and "tokenizer.json" in result.stderr

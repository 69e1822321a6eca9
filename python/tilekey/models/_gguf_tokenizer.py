"""A GGUF file's vocabulary: the tokens that end a text, and a tokenizer of Transformers'."""

from __future__ import annotations

from typing import Any

from tilekey.models._settings import Settings

_KEY = "tokenizer.ggml."
_CONTROL, _USER_DEFINED = 3, 4  # types of token
_SPACE = "\u2581"

# Files name only one or two of the tokens that end a turn. llama.cpp knows the rest by their text.
_ENDINGS = {
    *("</s>", "<eos>", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|tool_response>"),
    *("<|end|>", "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|ifm|im_end|>"),
    *("<|eot|>", "<|eot_id|>", "<|eom_id|>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "[e~["),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>"),
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
}
# Where the file does not name one of these three, it is the token that has one of these texts.
_INFILL_ENDINGS = {
    "fim_pad": {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"},
    "fim_rep": {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"},
    "fim_sep": {"<|file_sep|>"},
}

# Values of tokenizer.ggml.pre. Transformers knows how most split a text, but not these things.
_LIKE_LLAMA3 = ("llama3", "llama-v3", "llama-bpe", "falcon3", "falcon-h1", "midm-2.0", "lfm2")
_WHOLE_WORDS_AND_BOS = (*_LIKE_LLAMA3, "jina-v5-nano", "pixtral", "tekken")
_SINGLE_DIGITS = ("codeshell", "command-r", "exaone", "minerva-7b", "refact", "smollm", "starcoder")
_LIKE_GPT2 = ("gigachat", "gpt-2", "granite-docling", "mellum", "mpt", "olmo", "phi-2", "trillion")


def _array(file: Settings, name: str, *types: type, length: int | None = None) -> list[Any]:
    values = file.get(_KEY + name, [])
    if not isinstance(values, list) or (values and type(values[0]) not in types):
        raise file.wrong(_KEY + name, f"an array of {types[0].__name__}")
    if values and length is not None and len(values) < length:
        raise file.wrong(_KEY + name, f"an array with an entry for each of {length} tokens")
    return values[:length]


def token_id(file: Settings, name: str, vocabulary: int) -> int | None:
    """As in llama.cpp, SentencePiece has defaults, and an id outside the vocabulary is ignored."""
    sentencepiece = file.get(_KEY + "model", None) == "llama"
    default = {"unknown": 0, "bos": 1, "eos": 2}.get(name) if sentencepiece else None
    given = file.count(f"{_KEY}{name}_token_id", None, least=-1, most=2**32)
    return next((t for t in (given, default) if t is not None and 0 <= t < vocabulary), None)


def end_tokens(file: Settings, vocabulary: int) -> list[int]:
    named = {
        name: token_id(file, name, vocabulary) for name in ("eos", "eot", "eom", *_INFILL_ENDINGS)
    }
    texts = _ENDINGS.union(*(v for name, v in _INFILL_ENDINGS.items() if named[name] is None))
    tokens = _array(file, "tokens", str)[:vocabulary]
    found = {text: token for token, text in enumerate(tokens) if text in texts}
    goes_on: set[int | None] = set()
    if found.keys() & {"<|call|>", "<|calls|>"} and found.keys() & {"<|return|>", "<|flush|>"}:
        goes_on |= {found.get("<|end|>")}  # gpt-oss ends each message of an answer with it
    if "<|tool_response>" in found:
        goes_on |= {found.get("</s>")}
    ends = dict.fromkeys([*named.values(), *found.values()])
    return [token for token in ends if token is not None and token not in goes_on]


def _space_as_sentencepiece(backend: Any, prefixed: bool) -> None:
    """The prefix goes before each run of text between special tokens, even if that has a space."""
    from tokenizers import decoders, normalizers

    backend.pre_tokenizer = None
    prefix = [normalizers.Prepend(" ")] if prefixed else []
    backend.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", _SPACE)])
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=int(prefixed))])


def _backend(file: Settings, tokens: list[str]) -> Any:
    from tokenizers import AddedToken, pre_tokenizers
    from transformers.integrations.gguf import gguf_tokenizer_mapping as mapping

    kind, pre = (
        file.choice(_KEY + "model", ("gpt2", "llama", "gemma4")),
        file.get(_KEY + "pre", None),
    )
    fields = {"tokenizer_type": kind, "pre_tokenizer_type": pre, "tokens": tokens}
    if kind == "gpt2":
        file.choice(
            _KEY + "pre", [*mapping.GGUF_PRE_TOKENIZER_SPLITS, *_SINGLE_DIGITS, *_LIKE_GPT2]
        )
        fields["merges"] = _array(file, "merges", str)
    elif kind == "gemma4":
        fields["merges"] = _array(file, "merges", str)
    else:
        fields["scores"] = _array(file, "scores", float, int, length=len(tokens)) or [0] * len(
            tokens
        )
    architecture = file.get("general.architecture")
    try:
        backend, _ = mapping.convert_gguf_tokenizer(architecture, fields)
    except Exception as error:  # tokenizers raises nothing narrower
        raise ValueError(f"{file.origin} has a damaged vocabulary: {error}") from error

    if kind == "gpt2" and pre in _SINGLE_DIGITS:
        digits = pre_tokenizers.Digits(individual_digits=True)
        backend.pre_tokenizer = pre_tokenizers.Sequence([digits, backend.pre_tokenizer])
    if kind == "gpt2":
        backend.model.ignore_merges = pre in _WHOLE_WORDS_AND_BOS
    else:
        _space_as_sentencepiece(backend, file.get(_KEY + "add_space_prefix", kind == "llama"))
    types = _array(file, "token_type", int, length=len(tokens))
    backend.add_tokens(
        [
            AddedToken(text, normalized=False, special=role == _CONTROL)
            for token, (text, role) in enumerate(zip(tokens, types, strict=False))
            if role in (_CONTROL, _USER_DEFINED) and backend.token_to_id(text) == token
        ]
    )
    return backend


def tokenizer_of(file: Settings, context: int) -> Any:
    from transformers import TokenizersBackend

    tokens = _array(file, "tokens", str)
    if not tokens:
        raise ValueError(f"{file.origin} has no tokenizer")
    backend = _backend(file, tokens)
    names = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
    ids = {ours: token_id(file, theirs, len(tokens)) for ours, theirs in names.items()}
    prefix = "tokenizer.chat_template."
    templates = {k[len(prefix) :]: v for k, v in file.values.items() if k.startswith(prefix)}
    template = file.get("tokenizer.chat_template", None)
    kind = file.get(_KEY + "model")
    starts = kind != "gpt2" or file.get(_KEY + "pre") in _WHOLE_WORDS_AND_BOS
    always = kind == "gemma4"  # llama.cpp overrules the file
    # As its subclasses do, we set the backend first. One that is passed would be copied as JSON.
    tokenizer = object.__new__(TokenizersBackend)
    tokenizer._tokenizer = backend
    tokenizer.__init__(
        chat_template={"default": template} | templates if templates and template else template,
        add_bos_token=always or bool(file.get(_KEY + "add_bos_token", starts)),
        add_eos_token=bool(file.get(_KEY + "add_eos_token", False)),
        clean_up_tokenization_spaces=False,
        model_max_length=context,
        **{name: backend.id_to_token(token) for name, token in ids.items() if token is not None},
    )
    return tokenizer

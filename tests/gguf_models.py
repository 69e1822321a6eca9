"""Small random GGUF files of each architecture, with any keys, written without PyTorch."""

import gguf
import numpy as np

VOCABULARY, WIDTH, HEADS, KV_HEADS, CHANNELS, MIDDLE, EXPERTS = 320, 128, 4, 2, 32, 96, 4
ARCHITECTURES = ("llama", "qwen2", "qwen3", "qwen3moe", "gemma3", "gpt-oss")
CONTROL = ("<unk>", "<s>", "<eos>", "<start_of_turn>", "<end_of_turn>")
TEMPLATE = "{% for m in messages %}<start_of_turn>{{ m.content }}<end_of_turn>{% endfor %}"


def vocabulary(*control):
    """SentencePiece's keys, for bytes, some control tokens and a few words."""
    control = [*CONTROL, *control]
    tokens = [*control, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁abc", "▁a", "ab", "▁ab"]
    types = [2, *[3] * (len(control) - 1), *[6] * 256]
    tokens += [f"word{number}" for number in range(VOCABULARY - len(tokens))]
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.scores": [-float(number) for number in range(VOCABULARY)],
        "tokenizer.ggml.token_type": types + [1] * (VOCABULARY - len(types)),
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.chat_template": TEMPLATE,
    }


def _keys(architecture, layers):
    keys = {
        "context_length": 1024,
        "embedding_length": WIDTH,
        "feed_forward_length": MIDDLE,
        "block_count": layers,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 500.0,
    }
    if architecture in ("gemma3", "gpt-oss"):
        keys["attention.sliding_window"] = 7
    if architecture in ("qwen3moe", "gpt-oss"):
        keys |= {
            "expert_count": EXPERTS,
            "expert_used_count": 2,
            "expert_feed_forward_length": MIDDLE,
        }
    return {f".{key}": value for key, value in keys.items()}


def _layer(architecture):
    sparse, gpt_oss = architecture in ("qwen3moe", "gpt-oss"), architecture == "gpt-oss"
    kv, each, end = KV_HEADS * CHANNELS, [EXPERTS] * sparse, "_exps" * sparse
    matrices = {
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (kv, WIDTH),
        "attn_v": (kv, WIDTH),
        "attn_output": (WIDTH, WIDTH),
        f"ffn_gate{end}": (*each, MIDDLE, WIDTH),
        f"ffn_up{end}": (*each, MIDDLE, WIDTH),
        f"ffn_down{end}": (*each, WIDTH, MIDDLE),
    } | ({"ffn_gate_inp": (EXPERTS, WIDTH)} if sparse else {})
    biased = list(matrices)[: {"qwen2": 3, "gpt-oss": None}.get(architecture, 0)]
    vectors = {"attn_norm": WIDTH, "post_attention_norm" if gpt_oss else "ffn_norm": WIDTH}
    if architecture in ("qwen3", "qwen3moe", "gemma3"):
        vectors |= {"attn_q_norm": CHANNELS, "attn_k_norm": CHANNELS}
    if architecture == "gemma3":
        vectors |= {"post_attention_norm": WIDTH, "post_ffw_norm": WIDTH}
    if gpt_oss:
        vectors["attn_sinks"] = HEADS
    shapes = {f"{name}.weight": shape for name, shape in (matrices | vectors).items()}
    return shapes | {f"{name}.bias": matrices[name][:-1] for name in biased}


def random_tensors(architecture="llama", layers=2):
    shapes = {"token_embd.weight": (VOCABULARY, WIDTH), "output_norm.weight": WIDTH}
    shapes["output.weight"] = (VOCABULARY, WIDTH)
    for number in range(layers):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in _layer(architecture).items()}
    rng = np.random.default_rng(0)
    return {
        n: rng.normal("norm" in n, 0.1, shape).astype(np.float32) for n, shape in shapes.items()
    }


def write(path, architecture="llama", keys=None, tensors=None, layers=2, **options):
    """A key that starts with a dot is the architecture's. None takes a key or a tensor out."""
    w = gguf.GGUFWriter(path, architecture, **options)
    add = {bool: w.add_bool, int: w.add_uint32, float: w.add_float32, list: w.add_array}
    for key, value in (_keys(architecture, layers) | vocabulary() | (keys or {})).items():
        name = architecture + key if key.startswith(".") else key
        if value is not None:
            (w.add_int32 if name.endswith("top_k") else add.get(type(value), w.add_string))(
                name, value
            )
    for name, values in (random_tensors(architecture, layers) | (tensors or {})).items():
        if isinstance(values, tuple):
            w.add_tensor(name, values[0], raw_dtype=gguf.GGMLQuantizationType[values[1]])
        elif values is not None:
            w.add_tensor(name, values)
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()
    return path


def fused_qkv(architecture):
    """The changes that put q, k and v in one tensor."""
    tensors, changes = random_tensors(architecture), {}
    for name in (name for name in tensors if ".attn_q." in name):
        parts = [name.replace("attn_q", part) for part in ("attn_q", "attn_k", "attn_v")]
        changes[name.replace("attn_q", "attn_qkv")] = np.concatenate([tensors[p] for p in parts])
        changes |= dict.fromkeys(parts)
    return changes


def some_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(VOCABULARY, size=count)


def all_logits(decoder, tokens):
    pages = np.arange(-(-len(tokens) // decoder.page_length))
    pool = decoder.new_pool(len(pages), slots=1)
    lengths = [len(tokens)]
    return decoder.step(pool, tokens, lengths, lengths, [pages], rows="all", state_slots=[0])


def error(got, expected):
    """The median token's, since a near tie between experts can send a few another way."""
    return np.median(np.linalg.norm(got - expected, axis=-1) / np.linalg.norm(expected, axis=-1))

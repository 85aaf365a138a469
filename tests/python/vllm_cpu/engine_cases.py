"""vLLM's engine on Lanewise, against Transformers. test_vllm.py sets its environment up."""

import contextlib
import functools

import pytest
import torch
import transformers as hf
import user_mods
from vllm import LLM, SamplingParams
from vllm.distributed import cleanup_dist_env_and_memory
from vllm.model_executor.layers.attention import mla_attention
from vllm.model_executor.models import deepseek_v2, llama, registry

import lanewise
from _lanewise import native
from lanewise.integrations.vllm import attention

TINY = {
    "vocab_size": 64,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.15,
}
GROUPED = {**TINY, "num_key_value_heads": 2, "head_dim": 16}
# The second shares two pages with the first. A step has 32 tokens, so both come in chunks.
IDS = torch.randint(3, 64, (90,), generator=torch.Generator().manual_seed(0)).tolist()
PROMPTS = [IDS[:70], IDS[:35] + IDS[70:], IDS[5:8]]
MODS = {"mask_mod": "user_mods:mask", "score_mod": "user_mods:score"}


@contextlib.contextmanager
def engine(model, **options):
    settings = {
        "attention_backend": "CUSTOM",
        "dtype": "float32",
        "enforce_eager": True,
        "compilation_config": {"custom_ops": ["none"]},
        "block_size": 16,
        "max_model_len": 128,
        "max_num_batched_tokens": 32,
        "max_num_seqs": 4,
        "enable_prefix_caching": True,
        "kv_cache_memory_bytes": 64 << 20,
    }
    try:
        yield LLM(str(model), **settings | options)
    finally:
        cleanup_dist_env_and_memory()


def generate(llm, prompts, count=6):
    sampling = SamplingParams(temperature=0, max_tokens=count, ignore_eos=True, logprobs=0)
    return llm.generate([{"prompt_token_ids": ids} for ids in prompts], sampling, use_tqdm=False)


def largest_error(results, logits_of):
    """Of the log-probabilities of the generated tokens."""
    errors = []
    for result in results:
        new = result.outputs[0]
        with torch.no_grad():
            logits = logits_of(torch.tensor([[*result.prompt_token_ids, *new.token_ids[:-1]]]))
        wanted = logits[0, -len(new.token_ids) :].log_softmax(-1)
        steps = zip(new.token_ids, new.logprobs, wanted, strict=True)
        errors += [abs(got[token].logprob - row[token]) for token, got, row in steps]
    return max(errors)


def saved(config, folder):
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    model.save_pretrained(folder)
    return model


def serve(folder, **options):
    with engine(folder, skip_tokenizer_init=True, **options) as llm:
        return generate(llm, PROMPTS)


@pytest.fixture(autouse=True)
def inspect_models_in_this_process(monkeypatch):
    monkeypatch.setattr(registry, "_run_in_subprocess", lambda function: function())


@pytest.fixture
def specs(monkeypatch):
    """Each spec that has been launched."""
    seen, launch = set(), native.launch
    monkeypatch.setattr(native, "launch", lambda spec, *rest: (seen.add(spec), launch(spec, *rest)))
    return seen


def test_smollm2_gives_transformers_tokens(specs):
    name = "HuggingFaceTB/SmolLM2-135M"
    try:
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
        model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    story = "The lighthouse keeper counted the ships that passed each night. " * 4
    prompts = [tokenizer(text).input_ids for text in (story + "One day", "Water", story + "He")]
    with engine(name) as llm:
        compiled = set(specs)
        results = generate(llm, prompts[:2], 8) + generate(llm, prompts[2:], 8)
    assert specs == compiled != set()
    assert results[2].num_cached_tokens >= 32
    for ids, result in zip(prompts, results, strict=True):
        wanted = model.generate(
            torch.tensor([ids]), max_new_tokens=8, min_new_tokens=8, do_sample=False
        )
        assert list(result.outputs[0].token_ids) == wanted[0, len(ids) :].tolist()


@pytest.mark.parametrize(
    "config",
    [
        hf.Gemma2Config(
            **GROUPED, sliding_window=20, attn_logit_softcapping=1.0, query_pre_attn_scalar=16
        ),
        hf.BloomConfig(vocab_size=64, hidden_size=64, n_layer=2, n_head=4, initializer_range=0.15),
    ],
    ids=["window_and_softcap", "alibi"],
)
def test_built_in_mods(config, tmp_path):
    model = saved(config, tmp_path)
    for layer in model.modules():
        if hasattr(layer, "gelu_impl"):  # vLLM's Bloom has the exact one.
            layer.gelu_impl = torch.nn.GELU()
    assert largest_error(serve(tmp_path), lambda ids: model(ids).logits) < 1e-4


def test_speculative_tokens(tmp_path):
    model = saved(hf.LlamaConfig(**GROUPED), tmp_path)
    drafts = {"method": "custom_class", "model": "user_mods.Echo", "num_speculative_tokens": 3}
    results = serve(tmp_path, speculative_config=drafts)
    assert user_mods.Echo.calls > 0
    assert largest_error(results, lambda ids: model(ids).logits) < 1e-4


def test_an_fp8_cache(tmp_path):
    model = saved(hf.LlamaConfig(**GROUPED), tmp_path)

    def rounding(module, q, k, v, *_, **__):
        k, v = (t.to(torch.float8_e4m3fn).float() for t in (k, v))
        out = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, enable_gqa=True
        )
        return out.transpose(1, 2), None

    results = serve(tmp_path, kv_cache_dtype="fp8")
    assert largest_error(results, lambda ids: model(ids).logits) > 1e-2
    hf.AttentionInterface.register("rounding", rounding)
    model.set_attn_implementation("rounding")
    assert largest_error(results, lambda ids: model(ids).logits) < 1e-3


def test_fp8_queries_on_hopper(tmp_path, monkeypatch):
    saved(hf.LlamaConfig(**GROUPED), tmp_path)
    monkeypatch.setattr(attention, "is_hopper", lambda: True)
    attend, calls = attention.flash_attn_varlen_func, []

    def watching(q, k, v, *args, out, q_descale, **options):
        attend(q, k, v, *args, out=out, q_descale=q_descale, **options)
        widened = attend((q.float() * q_descale).bfloat16(), k, v, *args, **options)
        calls.append((q.dtype, float(q_descale)))
        tokens = args[0][-1]
        torch.testing.assert_close(out[:tokens], widened[:tokens], atol=0.02, rtol=0.02)

    monkeypatch.setattr(attention, "flash_attn_varlen_func", watching)
    with engine(tmp_path, skip_tokenizer_init=True, dtype="bfloat16", kv_cache_dtype="fp8") as llm:
        for layer in llm.llm_engine.vllm_config.compilation_config.static_forward_context.values():
            layer._q_scale.fill_(0.25)
        generate(llm, PROMPTS)
    assert set(calls) == {(torch.float8_e4m3fn, 1.0), (torch.float8_e4m3fn, 0.25)}


def test_sinks(tmp_path, monkeypatch):
    model, sinks = saved(hf.LlamaConfig(**GROUPED), tmp_path), torch.arange(4.0)
    monkeypatch.setattr(llama, "Attention", functools.partial(llama.Attention, sinks=sinks))

    def sinking(module, q, k, v, *_, **__):
        scores = q @ k.repeat_interleave(2, 1).mT / 4
        scores = scores + torch.full(scores.shape[2:], -torch.inf).triu(1)
        total = scores.logsumexp(-1, keepdim=True).logaddexp(sinks[:, None, None])
        return ((scores - total).exp() @ v.repeat_interleave(2, 1)).transpose(1, 2), None

    hf.AttentionInterface.register("sinking", sinking)
    model.set_attn_implementation("sinking")
    assert largest_error(serve(tmp_path), lambda ids: model(ids).logits) < 1e-4


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_users_mods(tmp_path, ranks):
    model = saved(hf.LlamaConfig(**GROUPED), tmp_path)

    def modded(module, q, k, v, *_, **__):
        h, at, kv = torch.meshgrid(*map(torch.arange, (4, q.shape[2], k.shape[2])), indexing="ij")
        scores = q @ k.repeat_interleave(2, 1).mT / 4
        if module.layer_idx == 1:
            scores = user_mods.score(scores, 0, h, at, kv).masked_fill(
                ~user_mods.mask(0, h, at, kv), -torch.inf
            )
        weights = scores.masked_fill(kv > at, -torch.inf).softmax(-1)
        return (weights @ v.repeat_interleave(2, 1)).transpose(1, 2), None

    settings = {"lanewise": {**MODS, "layers": [1]}}
    results = serve(tmp_path, additional_config=settings, tensor_parallel_size=ranks)
    assert largest_error(results, lambda ids: model(ids).logits) > 1e-2
    hf.AttentionInterface.register("modded", modded)
    model.set_attn_implementation("modded")
    assert largest_error(results, lambda ids: model(ids).logits) < 1e-4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mask": "user_mods:mask"}, "takes the keys mask_mod, score_mod, layers"),
        ({"mask_mod": "user_mods:nothing"}, "cannot be imported"),
        ({**MODS, "layers": [2]}, "must list numbers from 0 to 1"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, message):
    saved(hf.LlamaConfig(**GROUPED), tmp_path)
    with pytest.raises(ValueError, match=message):
        serve(tmp_path, additional_config={"lanewise": settings})


class Unpinned(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kept = {key: value for key, value in (kwargs or {}).items() if key != "pin_memory"}
        return args[0] if function is torch.Tensor.pin_memory else function(*args, **kept)


def test_mla(tmp_path, specs, monkeypatch):
    def gather(src_cache, dst, block_table, cu_seq_lens, token_to_seq, num_tokens, seq_starts, **_):
        rows = token_to_seq[:num_tokens].long()
        at = torch.arange(num_tokens) - cu_seq_lens[rows] + seq_starts[rows]
        dst[:num_tokens] = src_cache[block_table[rows, at // 16], at % 16]

    def merge(prefill_tokens_with_context=None, **parts):
        lanewise.merge_attn_states(**parts)

    # vLLM has only GPU kernels for these steps around a chunk of a prompt.
    monkeypatch.setattr(mla_attention.ops, "gather_and_maybe_dequant_cache", gather)
    monkeypatch.setattr(mla_attention, "merge_attn_states", merge)
    monkeypatch.setattr(mla_attention, "mask_empty_context", lambda *_: None)
    config = hf.DeepseekV3Config(
        **TINY, num_key_value_heads=4, q_lora_rank=32, first_k_dense_replace=2
    )
    model = saved(config, tmp_path)
    with engine(tmp_path, skip_tokenizer_init=True) as llm, Unpinned():
        compiled = set(specs)
        results = generate(llm, PROMPTS)
    assert largest_error(results, lambda ids: model(ids).logits) < 1e-3
    assert any("sparse_mla" in spec for spec in compiled)
    assert all('"merge"' in spec for spec in specs - compiled)


class EveryThirdKey(torch.nn.Module):
    """Stands in for vLLM's indexer, which has only GPU kernels."""

    def __init__(self, _, config, hidden, rank, quantisation, cache, lists, *args, **kwargs):
        super().__init__()
        self.topk_indices_buffer, self.topk_tokens = lists, config.index_topk

    def forward(self, hidden, compressed, positions, rotary):
        keys = positions[:, None] - 3 * torch.arange(self.topk_tokens)
        self.topk_indices_buffer[: len(keys)] = keys.clamp(min=-1)


def test_sparse_mla(tmp_path, specs, monkeypatch):
    monkeypatch.setattr(deepseek_v2, "Indexer", EveryThirdKey)
    config = hf.DeepseekV3Config(
        **TINY, num_key_value_heads=4, q_lora_rank=32, first_k_dense_replace=2, index_topk=12
    )
    model = saved(config, tmp_path)

    def logits(ids):
        back = torch.arange(ids.shape[1])[:, None] - torch.arange(ids.shape[1])
        hidden = (back < 0) | (back % 3 > 0) | (back >= 3 * config.index_topk)
        return model(ids, attention_mask=torch.where(hidden, -torch.inf, 0)[None, None]).logits

    with engine(tmp_path, skip_tokenizer_init=True, block_size=64) as llm:
        compiled = set(specs)
        results = generate(llm, PROMPTS)
    assert largest_error(results, logits) < 1e-3
    assert specs == compiled

"""A platform plug-in that runs the Python of vLLM's CUDA wheel on a CPU.

PyTorch stands in for the few compiled helpers that the engine calls around attention.
"""

import itertools

import torch
from vllm.platforms.cpu import CpuPlatform
from vllm.platforms.interface import DeviceCapability

library = torch.library.Library("_C", "FRAGMENT")


def define(schema, function):
    library.define(schema)
    library.impl(schema.partition("(")[0], function, "CompositeExplicitAutograd")


def map_slots(starts, positions, table, slots, page_size):
    rows = torch.repeat_interleave(starts.diff().long())
    places = positions[: len(rows)]
    slots[: len(rows)] = table[rows, places // page_size] * page_size + places % page_size


def accept_greedily(out, ends, drafts, best, bonus, *_):
    for row, (first, end) in enumerate(itertools.pairwise([0, *ends.tolist()])):
        agreed = int((drafts[first:end] == best[first:end]).cumprod(0).sum())
        out[row, : agreed + 1] = torch.cat([best[first:end], bonus[row].view(1)])[: agreed + 1]


def expand(out, values, ends, old, new):
    out[:] = values.where(values != old, new).repeat_interleave(ends.diff(prepend=ends[:1] * 0))


for name in ("sample_recovered_tokens", "rejection_random_sample"):  # Only the warm-up is random.
    setattr(torch.ops._C, name + "_kernel_impl", lambda *_: None)
define("expand_kernel_impl(Tensor(a!) a, Tensor b, Tensor c, int d, int e) -> ()", expand)
for name in ("silu_and_mul", "gelu_tanh_and_mul"):  # Layers look these up, and then use PyTorch's.
    library.define(name + "() -> ()")
define(
    "rejection_greedy_sample_kernel_impl(Tensor(a!) a, Tensor b, Tensor c, Tensor d, Tensor e, "
    "Tensor? f, int g) -> ()",
    accept_greedily,
)
define("init_cpu_memory_env(int[] nodes) -> ()", lambda nodes: None)
define(
    "compute_slot_mapping_kernel_impl(Tensor a, Tensor b, Tensor c, Tensor(a!) d, int e) -> ()",
    map_slots,
)


class Platform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def get_device_capability(cls, device_id=0):
        return DeviceCapability(9, 0)

    @classmethod
    def get_attn_backend_cls(cls, selected_backend, attn_selector_config, num_heads=None):
        """As on a GPU, the back end must accept the layer."""
        reasons = selected_backend.get_class().validate_configuration(
            device_capability=cls.get_device_capability(), **attn_selector_config._asdict()
        )
        assert not reasons, reasons
        return selected_backend.get_path()

    @classmethod
    def check_and_update_config(cls, config):
        chunking = config.scheduler_config.max_num_batched_tokens
        super().check_and_update_config(config)
        config.scheduler_config.enable_chunked_prefill = True  # A CPU's own MLA has none.
        config.scheduler_config.max_num_batched_tokens = chunking

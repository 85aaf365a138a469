"""A platform plug-in that runs the Python of vLLM's CUDA wheel on a CPU.

PyTorch stands in for the few compiled helpers that the engine calls around attention.
"""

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

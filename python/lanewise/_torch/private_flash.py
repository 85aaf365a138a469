"""PyTorch's private API for choosing among its attention kernels, and for replacing them."""

import torch
from torch.nn.attention import SDPBackend

set_ranking = torch._C._set_sdp_priority_order


def ranking() -> list[int]:
    """The order in which SDPA tries its back ends on a GPU."""
    if torch.cuda.is_available():
        # A process's first choice overwrites the order, on some cards, with cuDNN in front.
        probe = torch.empty(1, 1, 8, 8, dtype=torch.float16, device="cuda")
        with torch.nn.attention.sdpa_kernel(SDPBackend.MATH):
            torch._fused_sdp_choice(probe, probe, probe)
    return [*torch._C._get_sdp_priority_order()]


def has_kernel(op: str, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op, key))


def unregister(library: torch.library.Library) -> None:
    library._destroy()

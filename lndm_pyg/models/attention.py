"""Scaled dot-product attention for the networks' short token sequences."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

HEAD_CHANNELS = 64


def compute_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attend over inputs ``[B, tokens, heads, HEAD_CHANNELS]``.

    The output has ``query``'s shape.
    """
    query, key, value = (part.to(value.dtype).transpose(1, 2) for part in (query, key, value))
    if query.is_cpu and query.dtype == torch.bfloat16:  # Faster than the fused kernel here.
        output = (query * HEAD_CHANNELS**-0.5 @ key.mT).softmax(-1) @ value
    else:
        output = scaled_dot_product_attention(query, key, value)
    return output.transpose(1, 2)

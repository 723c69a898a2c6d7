"""Masks as case data."""

import torch
from torch import Tensor


def causal(length: int) -> Tensor:
    # Element by element: students get this file, and making the mask with tensors is an exercise.
    return torch.tensor([[key <= query for key in range(length)] for query in range(length)])

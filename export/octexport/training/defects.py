"""Label masks with He's topology defects, which teach an R-Net to repair them."""

import torch
from torch import Tensor
from torch.nn import functional

from octexport.training.losses import share_above


def layer_masks(surfaces: Tensor, height: int) -> Tensor:
    """(B, surfaces, W) to (B, surfaces + 1, H, W): the share of each pixel in each layer."""
    above = functional.pad(share_above(surfaces, height), (0, 0, 0, 0, 1, 0))
    return functional.pad(above, (0, 0, 0, 0, 0, 1), value=1).diff(dim=1)


def with_defects(masks: Tensor, sharpness: float = 1.0, per_layer: int = 3, largest_px: float = 24) -> Tensor:
    """Adds ellipses of -1.5 to 1.5 to each mask, then a softmax, then Gaussian noise.

    He's softmax, with a `sharpness` of 1, leaves every label likely. A trained S-Net's mistakes are confident ones.
    """
    count, labels, height, width = masks.shape
    damaged = masks.clone()
    for mask in damaged.view(-1, height, width):
        for row, column, tall, wide, value in torch.rand(int(torch.randint(per_layer + 1, ())), 5).tolist():
            row, column, tall, wide = row * height, column * width, 2 + tall * largest_px, 2 + wide * largest_px
            rows = torch.arange(max(int(row - tall), 0), min(int(row + tall) + 1, height))[:, None]
            columns = torch.arange(max(int(column - wide), 0), min(int(column + wide) + 1, width))
            mask[rows, columns] += (3 * value - 1.5) * (
                ((rows - row) / tall) ** 2 + ((columns - column) / wide) ** 2 < 1
            )
    # Only defects are sharpened: a pixel that a surface cuts keeps its shares.
    intact = (damaged == masks).all(1, keepdim=True) & (sharpness > 1)
    probabilities = torch.where(intact, masks, (damaged * sharpness).softmax(1))
    return probabilities + torch.rand(count, 1, 1, 1) * 0.1 / sharpness * torch.randn(count, labels, height, width)

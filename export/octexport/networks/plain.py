"""The compact S-Net alone on a whole B-scan: a teacher for training, and the baseline that the pipeline must match."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from octexport.networks.compact import FLUID_CHANNEL, LAYER_CHANNELS, NO_RETINA_CHANNEL
from octexport.networks.readout import above_each_surface, read_surfaces
from octexport.simulator import Labelled


@torch.no_grad()
def read_plainly(snet: nn.Module, image: Tensor, both_ways: bool = False) -> tuple[Labelled, Tensor]:
    """Labels (B, H, W) images, and gives each surface's spread. `both_ways` averages with the mirror image."""
    height, width = image.shape[1:]
    padded = functional.pad(image[:, None], (0, -width % 64, 0, 0), mode="reflect")
    padded = functional.pad(padded, (0, 0, 0, -height % 32)).to(next(snet.parameters()).device)
    logits = (snet(padded) + snet(padded.flip(3)).flip(3)) / 2 if both_ways else snet(padded)
    logits = logits.float().cpu().contiguous()
    reading = read_surfaces(above_each_surface(logits[:, :LAYER_CHANNELS].softmax(1)))

    def widen(values: Tensor) -> Tensor:
        return functional.interpolate(values, scale_factor=2.0, mode="linear")[..., :width]

    fluid, no_retina = (widen(logits[:, channel, :height].sigmoid()) for channel in (FLUID_CHANNEL, NO_RETINA_CHANNEL))
    labelled = Labelled(image, widen(reading.rows.cummax(1).values), fluid, no_retina.mean(1, keepdim=True))
    return labelled, widen(reading.spread)

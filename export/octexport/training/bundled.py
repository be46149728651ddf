"""The bundled S-Net's recipe: simulated scans, joined by real ones that are model-labelled."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from octexport.networks.plain import read_plainly
from octexport.simulator import CASES, Labelled, Prevalence, simulate_bscans
from octexport.training.augment import degrade, random_view
from octexport.training.examples import Example, mean_distance
from octexport.training.loop import Recipe
from octexport.training.losses import favour_fluid, halve, share_above, snet_loss

SHAPES = ((192, 384), (288, 256), (192, 256), (384, 192))
HARD_CASES = Prevalence(0.15, 0.2, 0.5, 0.35, 0.3, 0.1, 0.25, least_swelling=0.5)
STEPS_PER_POOL = 4
VALIDATION_SEED = 2**40


class BundledSNet(Recipe):
    name = "snet"

    def __init__(
        self, net: nn.Module, real: Sequence[Example], steps: int, from_scratch: bool = False, batch: int = 4
    ) -> None:
        """Each step sees `batch` simulated B-scans and, if there are real ones, three quarters as many of those."""
        self.net, self.steps, self.batch = net, steps, batch
        self.learning_rate = 2e-3 if from_scratch else 1.8e-4
        self.keeps_statistics = not from_scratch
        self.real = real
        self.outlined = [example for example in real if example.fluid_trust > 2 and example.labels.fluid.any()] or real

    def loss(self, seed: int) -> Tensor:
        pool_seed, turn = divmod(seed, STEPS_PER_POOL)
        height, width = SHAPES[pool_seed % len(SHAPES)]
        pool = _pool(self.batch * STEPS_PER_POOL, height, width, pool_seed)
        simulated = Labelled(*(part[turn::STEPS_PER_POOL] for part in pool))
        parts = [(*simulated, torch.ones_like(simulated.surfaces), torch.ones(self.batch))]
        for index in range(3 * self.batch // 4 if self.real else 0):
            source = self.outlined if index % 3 == 0 else self.real
            example, view_seed = source[int(torch.randint(len(source), ()))], int(torch.randint(2**31, ()))
            view, trust = random_view(example, height, width, view_seed)
            parts.append((degrade(view.image, view_seed + 1), *view[1:], trust, torch.tensor([example.fluid_trust])))
        image, surfaces, fluid, blank, trust, fluid_trust = (torch.cat(part).to(self.device) for part in zip(*parts))
        above = share_above(halve(surfaces), height)
        fluid, weight = favour_fluid(halve(fluid))
        logits = self.infer(image[:, None])
        return snet_loss(logits, above, halve(trust), fluid, weight * fluid_trust.view(-1, 1, 1), halve(blank))

    def validate(self) -> float:
        truth = simulate_bscans((16, 256, 512), VALIDATION_SEED)
        found, _ = read_plainly(self.net, truth.image)
        return mean_distance(found.surfaces, truth.surfaces, (1 - truth.no_retina).expand_as(truth.surfaces))


@lru_cache(maxsize=1)
def _pool(count: int, height: int, width: int, seed: int) -> Labelled:
    """B-scans for several steps, since the simulator is slow on small batches."""
    mixed = simulate_bscans((count // 2, height, width), 2 * seed, CASES["mixed"])
    hard = simulate_bscans((count - count // 2, height, width), 2 * seed + 1, HARD_CASES)
    return Labelled(*(torch.cat(pair) for pair in zip(mixed, hard)))

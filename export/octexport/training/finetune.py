"""Adapts the compact S-Net to a user's labels. A frozen copy stands in for what is unlabelled, so none is forgotten."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from octexport.networks.compact import FLUID_CHANNEL, NO_RETINA_CHANNEL
from octexport.networks.plain import read_plainly
from octexport.simulator import simulate_bscans
from octexport.training.augment import degrade, random_view
from octexport.training.examples import Example, mean_distance, split_by_subject
from octexport.training.loop import Recipe
from octexport.training.losses import above_of, halve, share_above, snet_loss

HEIGHT, WIDTH, VIEWS, REPLAYED = 192, 256, 5, 2
MEMORY_WEIGHT = 3.0
"""Beside a label's 1. An unlabelled surface would otherwise be dragged along by its labelled neighbour."""
MOST_VALIDATED = 64


class FineTune(Recipe):
    name = "snet"
    learning_rate = 2e-4
    keeps_statistics = True

    def __init__(self, net: nn.Module, examples: Sequence[Example], steps: int) -> None:
        self.net, self.teacher, self.steps = net, copy.deepcopy(net).eval().requires_grad_(False), steps
        self.training, self.validation = split_by_subject([self._completed(example) for example in examples])
        self.taught = torch.stack([example.trust.amax((0, 2)) for example in examples]).amax(0).view(-1, 1)

    def loss(self, seed: int) -> Tensor:
        views, trusts, fluid_labelled = [], [], []
        for index in range(VIEWS):
            example, view_seed = (
                self.training[int(torch.randint(len(self.training), ()))],
                int(torch.randint(2**31, ())),
            )
            view, trust = random_view(example, HEIGHT, WIDTH, view_seed)
            views.append(view._replace(image=degrade(view.image, view_seed + 1)) if index % 2 else view)
            trusts.append(trust > 0.999)
            fluid_labelled.append(example.fluid_trust > 0)
        # Simulated disease keeps in mind what the user's scans do not show.
        views.append(simulate_bscans((REPLAYED, HEIGHT, WIDTH), seed))
        trusts.append(torch.zeros_like(views[-1].surfaces, dtype=torch.bool))
        image, surfaces, fluid, _ = (torch.cat(part).to(self.device) for part in zip(*views))
        labelled = halve(torch.cat(trusts).float()).to(self.device) == 1

        with torch.no_grad():
            remembered = self.infer(image[:, None], self.teacher.to(self.device))
        above = torch.where(labelled[:, :, None], share_above(halve(surfaces), HEIGHT), above_of(remembered))
        # The teacher's old idea of a surface that is being taught would only contradict the labels.
        trust = torch.where(labelled, 1.0, MEMORY_WEIGHT * (1 - self.taught.to(self.device)))
        outlined = torch.tensor(fluid_labelled + [False] * REPLAYED, device=self.device).view(-1, 1, 1)
        fluid = torch.where(outlined, halve(fluid), remembered[:, FLUID_CHANNEL].sigmoid())
        blank = remembered[:, NO_RETINA_CHANNEL].sigmoid().mean(1, keepdim=True) * ~labelled.any(1, keepdim=True)
        return snet_loss(self.infer(image[:, None]), above, trust, fluid, torch.ones_like(outlined), blank)

    def validate(self) -> float | None:
        examples = self.validation[:: 1 + len(self.validation) // MOST_VALIDATED]
        errors = [
            mean_distance(read_plainly(self.net, e.labels.image.float())[0].surfaces, e.labels.surfaces, e.trust)
            for e in examples
        ]
        return sum(errors) / len(errors) if errors else None

    def _completed(self, example: Example) -> Example:
        """With the teacher's lines where there is no label, since a view is cut around the ILM and BM."""
        found, _ = read_plainly(self.teacher, example.labels.image.float())
        surfaces = torch.where(example.trust > 0, example.labels.surfaces, found.surfaces)
        return replace(example, labels=example.labels._replace(surfaces=surfaces))

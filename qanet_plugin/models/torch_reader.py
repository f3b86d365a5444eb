"""A model in torch as the pipeline's `WindowReader`."""

from typing import Any

import numpy as np
import torch

from qanet_reader.protocols import WindowScores
from qanet_reader.text.windows import Window


class TorchReader:
    """For a `WindowModel`. `with_loss`, it sums the labelled windows' loss too."""

    def __init__(self, model: Any, *, with_loss: bool = False) -> None:
        self._model, self._with_loss = model, with_loss
        self.loss = torch.zeros((), device=model.device)

    def score(self, batch: Any) -> list[WindowScores]:
        model, passes = self._model, []
        model.check_fields(batch)
        for part in batch.parts(model.windows_per_pass):
            with (
                model.autocast(),
                torch.set_grad_enabled(self._with_loss and torch.is_grad_enabled()),
            ):
                reading = model.read(part, part.labels(model.device) if self._with_loss else None)
            if self._with_loss:
                self.loss = self.loss + reading.loss
            columns = [model.calibrated(reading).no_answer.unsqueeze(1), reading.start, reading.end]
            passes.append((part.windows, torch.cat(columns, dim=1).detach().float()))
        # A GPU is waited for only once it has been given every pass.
        return [
            WindowScores(
                window, row[1 : 1 + len(row) // 2], row[1 + len(row) // 2 :], float(row[0])
            )
            for windows, rows in passes
            for window, row in zip(windows, rows.cpu().numpy(), strict=True)
        ]

    @torch.no_grad()
    def attention(self, batch: Any, window: Window) -> np.ndarray:
        row = next(row for row, other in enumerate(batch.windows) if other is window)
        with self._model.autocast():
            return self._model.attention(batch.select([row]))[0].float().cpu().numpy()

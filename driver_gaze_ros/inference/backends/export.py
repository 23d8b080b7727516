"""A network's fast form as compilers want it: tensors in order, in and out."""

from pathlib import Path

import torch
from torch import Tensor, nn

from driver_gaze_ros.networks.checkpoint import load_checkpoint


class ExportWrapper(nn.Module):
    """Takes inputs in the order of `example`, and gives outputs in the order of their names."""

    def __init__(self, checkpoint: Path, form: str) -> None:
        super().__init__()
        network = load_checkpoint(checkpoint)
        self.example = network.example_inputs()
        self.network = network.optimised_for_inference(form)
        self.eval().requires_grad_(False)

    def by_name(self, *values: Tensor) -> dict[str, Tensor]:
        outputs = self.network.outputs(**dict(zip(self.example, values, strict=True)))
        return dict(sorted(outputs.items()))

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.by_name(*values).values())


class HalfExportWrapper(ExportWrapper):
    """Convolutions and matrix products in fp16; norms, sums and the outputs in fp32."""

    def __init__(self, checkpoint: Path, device: str) -> None:
        super().__init__(checkpoint, "cuda")
        self.to(device)
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
                layer.half()  # once, where autocast would do it for every frame
        # TensorRT can do nothing with bytes but convert them, and fp16 holds them exactly.
        self.example = {
            name: blank.to(device, torch.half if blank.dtype == torch.uint8 else blank.dtype)
            for name, blank in self.example.items()
        }
        self._device_type = torch.device(device).type

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast(self._device_type, torch.half, cache_enabled=False):
            return tuple(output.float() for output in super().forward(*values))

    def exported(self) -> torch.export.ExportedProgram:
        """One whole graph, in which autocast has become plain casts."""
        return torch.export.export(self, tuple(self.example.values())).run_decompositions({})

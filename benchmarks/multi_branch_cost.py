"""What Multi-branch and Reinforced Attention cost at full size: one training step of each.

python benchmarks/multi_branch_cost.py
"""

import time

import torch
from torch.utils.flop_counter import FlopCounterMode

from driver_gaze_ros.evaluation import metrics
from driver_gaze_ros.networks.base import Network
from driver_gaze_ros.networks.multi_branch import MultiBranch
from driver_gaze_ros.networks.reinforced import ReinforcedAttention


def measure(network: Network) -> str:
    inputs = {name: blank.random_(256) for name, blank in network.example_inputs().items()}
    truth = metrics.normalise(torch.rand(1, 112, 112) ** 8)
    with torch.no_grad(), FlopCounterMode(display=False) as inference:
        network(**inputs)
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)
    start_s = time.process_time()
    with FlopCounterMode(display=False) as training:
        log_density, losses = network.training_pass(truth, **inputs)
        kld = metrics.kld(metrics.to_density(log_density, truth.shape[1:]), truth)
        (kld + sum(losses.values())).backward()
    optimiser.step()
    step_s = time.process_time() - start_s
    weights = list(network.parameters())
    learning = sum(bool(each.grad.isfinite().all() and each.grad.any()) for each in weights)
    return (
        f"{sum(each.numel() for each in weights) / 1e6:.1f} M weights, "
        f"{inference.get_total_flops() / 1e9:.0f} GFLOP to predict, "
        f"{training.get_total_flops() / 1e9:.0f} GFLOP and {step_s:.0f} s to learn from one clip; "
        f"{learning} of {len(weights)} tensors had a gradient"
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    print("Multi-branch:", measure(MultiBranch()))
    agent = ReinforcedAttention()
    agent.load_pretrained()
    print("Reinforced Attention:", measure(agent))

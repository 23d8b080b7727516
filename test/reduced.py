"""The papers' networks at their smallest, and a segmentation model to match."""

import torch

CLIP = {"clip_length": 4, "clip_rate_hz": 10, "clip_px": 48}
MULTI_BRANCH = CLIP | {"classes_px": 16, "coarse_px": 24, "refine_px": 48, "output_stride": 2}
MULTI_BRANCH |= {"width": 4, "refine_width": 8, "segmenter": "labels"}
ATTENTION = CLIP | {"encoder": "test_resnet", "width": 32, "glimpse_px": 16}
SCOUT_PLUS = {"width": 12, "heads": [1, 1, 2, 2], "depths": [2, 1, 1, 1], "frame_size": [96, 64]}


def stirred(architecture, **settings):
    """With no weight left at a start, such as zero, that would hide its being misplaced."""
    torch.manual_seed(0)
    network = architecture(**settings).eval().requires_grad_(False)
    for name, weight in network.state_dict().items():
        if weight.is_floating_point() and "head.0.bias" not in name:  # which keeps a ReLU open
            weight += torch.randn_like(weight) * (0.1 if weight.ndim < 2 else 0.5 * weight.std())
    return network


def noise_for(network, batch=2):
    return {
        name: torch.randint(256, (batch, *shape), dtype=torch.uint8)
        if dtype == "uint8"
        else torch.rand(batch, *shape).where(torch.arange(shape[-1]) > 0, 1)  # all rows known
        for name, (shape, dtype) in network.inputs.shapes().items()
    }


def save_segformer(folder, classes=19):
    """A tiny one with random weights, laid out as on Hugging Face."""
    import transformers as hf

    torch.manual_seed(0)
    small = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4}
    config = hf.SegformerConfig(
        num_labels=classes, decoder_hidden_size=8, initializer_range=0.5, **small
    )
    hf.SegformerForSemanticSegmentation(config).save_pretrained(folder)
    hf.SegformerImageProcessor().save_pretrained(folder)
    return str(folder)

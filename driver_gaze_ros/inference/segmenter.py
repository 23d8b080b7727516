"""Scores for the 19 Cityscapes classes: from a segmentation model, or a drive's own labels."""

import pickle
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from driver_gaze_ros.context import Pixels
from driver_gaze_ros.errors import ModelError
from driver_gaze_ros.inference.resize import shrink
from driver_gaze_ros.networks.header import CLASSES

Segmenter = Callable[[Pixels], Pixels]

STRIDE = 4  # a model sees this many pixels each way for each score, as SegFormer has it


def label_scores(png: Pixels, size_px: int) -> Pixels:
    """A PNG of train ids → each class's share of each cell (size_px, size_px, CLASSES), of 255."""
    one_hot = 255 * np.eye(256, CLASSES, dtype=np.uint8)
    return shrink(one_hot.take(cv2.imdecode(png, cv2.IMREAD_GRAYSCALE), 0), (size_px, size_px))  # type: ignore[arg-type]


def load_segmenter(name: str, device: str = "auto", threads: int | None = None) -> Segmenter:
    """The model of a Hugging Face id or folder, as a function of an RGB frame (height, width, 3).

    It gives probabilities (height / STRIDE, width / STRIDE, CLASSES), of 255.
    """
    try:
        from transformers import AutoImageProcessor, AutoModelForSemanticSegmentation
    except ImportError as error:
        raise ModelError(
            "The segmentation branch needs transformers. In the repository: "
            "pip install -e '.[segmentation]'"
        ) from error
    import torch

    source = str(Path(name).expanduser())
    try:
        # A checkpoint may name any model, so none may bring code of its own.
        model = AutoModelForSemanticSegmentation.from_pretrained(
            source, trust_remote_code=False, weights_only=True
        )
        prepare = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError, pickle.UnpicklingError) as error:
        raise ModelError(
            f"The segmentation model '{name}' cannot be loaded. Connect to the internet once, or "
            f"name a folder that holds it as the segmenter. ({str(error).splitlines()[0]})"
        ) from error
    if model.config.num_labels != CLASSES:
        raise ModelError(
            f"'{name}' has {model.config.num_labels} classes. Name a segmenter with the "
            f"{CLASSES} of Cityscapes."
        )
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if threads:
        torch.set_num_threads(threads)
    model.to(device)

    @torch.inference_mode()
    def segment(rgb: Pixels) -> Pixels:
        pixels = prepare(rgb, do_resize=False, return_tensors="pt").pixel_values
        grid = [side // STRIDE for side in rgb.shape[:2]]
        logits = model(pixels.to(device)).logits
        scores = torch.nn.functional.interpolate(logits, grid, mode="bilinear")[0].softmax(0)
        return (255 * scores).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()

    return segment

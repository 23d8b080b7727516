"""Distillation: a teacher labels frames with maps, from which a student then learns.

The teacher's encoder, DINOv2, is frozen and slow. So each frame's features are computed once and
kept on disk, for labelling and for training any number of heads.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import torch

from driver_gaze_ros.core.context import Floats, Pixels
from driver_gaze_ros.core.errors import InputError, ModelError
from driver_gaze_ros.core.files import cache_dir
from driver_gaze_ros.core.frame import Frame, downsample
from driver_gaze_ros.drives.frame_folder import Still, find_images, find_maps, read_map
from driver_gaze_ros.inference.backends import load_backend
from driver_gaze_ros.inference.preprocessor import Preprocessor
from driver_gaze_ros.networks.base import Network
from driver_gaze_ros.networks.checkpoint import load_checkpoint
from driver_gaze_ros.networks.glance.scene import Dinov2, GlanceScene
from driver_gaze_ros.networks.header import is_onnx, read_header
from driver_gaze_ros.training.samples import Draw, Sample, Samples
from driver_gaze_ros.training.stills import StillSamples

LABEL_ENTRIES = ("frames", "maps", "boxes.csv")


class FeatureCache:
    """DINOv2's features by the contents of the frame, at 0.7 MB each.

    They are computed with int8 matrix products, in two thirds of the time of fp32.
    """

    def __init__(self, network: GlanceScene) -> None:
        self._network = network
        self._folder = cache_dir() / "dinov2_features"

    @classmethod
    def of(cls, network: Network) -> "FeatureCache | None":
        """None unless the network is a scene expert on DINOv2."""
        if isinstance(network, GlanceScene) and isinstance(network.encoder, Dinov2):
            return cls(network)
        return None

    def __call__(self, frame: Pixels) -> Floats:
        """RGB (height, width, 3) → float16 (rows, columns, channels)."""
        path = self._folder / f"{hashlib.sha256(frame.tobytes()).hexdigest()[:32]}.npy"
        if not path.exists():
            [features] = self._session.run(None, {"frames": frame[None]})
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}.npy")
            np.save(draft, np.ascontiguousarray(features[0].transpose(1, 2, 0), np.float16))
            draft.replace(path)
        return np.load(path)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime
        from onnxruntime.quantization import quantize_dynamic

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        example = self._network.example_inputs()["clip"][:, 0]
        with torch.random.fork_rng([]), TemporaryDirectory() as folder:
            encoder = Dinov2(self._network.settings["frame_size"]).eval()
            encoder.load_pretrained()
            fp32, int8 = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
            torch.onnx.export(encoder, (example,), fp32, input_names=["frames"], verbose=False)
            quantize_dynamic(fp32, int8, ["MatMul"], per_channel=True, reduce_range=True)
            return onnxruntime.InferenceSession(int8, options)


class EncodedSamples(Samples):
    """Stills with their features. To keep the cache finite, the first copy of a frame is never
    augmented, and each further copy is augmented the same way in every epoch."""

    def __init__(self, samples: StillSamples, cache: FeatureCache) -> None:
        self._samples, self._cache = samples, cache
        copies: dict[Path, int] = {}
        self._seeds: list[int | None] = []
        for still in samples.stills:
            copy = copies[still.path] = copies.get(still.path, -1) + 1
            digest = hashlib.sha256(f"{still.name} {copy}".encode()).digest()
            self._seeds.append(int.from_bytes(digest[:7], "big") if copy else None)

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, draw: Draw) -> Sample:
        index, _ = draw
        sample = self._samples[index, self._seeds[index]]
        return sample | {"features": self._cache(sample["clip"][0])}


def label_frames(
    folder: Path,
    checkpoint: Path,
    output: Path,
    *,
    multiply_by: Path | None = None,
    power: float = 1.0,
    progress: Callable[[list[Still]], Iterable[Still]] = iter,
) -> int:
    """Write a frame folder that links to the images in `folder`, and return their number.

    Each map is the model's, times the one of the same name in `multiply_by`, to the `power`.
    """
    images = find_images(folder).values() if folder.is_dir() else ()
    stills = [Still(path.relative_to(folder).as_posix(), path) for path in images]
    if not stills:
        raise InputError(f"{folder} holds no images. Check the path.")
    names = [still.name for still in stills]
    others = dict(zip(names, find_maps(multiply_by, names), strict=True)) if multiply_by else {}
    for still, density in _predictions(checkpoint, progress(stills)):
        if others:
            other = read_map(others[still.name], density.shape[::-1])
            density = density * (other + 1e-6 / other.size)  # a blank map changes nothing
        levels = 65535 * (density / density.max()) ** power
        frame_path, map_path = (output / part / still.name for part in ("frames", "maps"))
        for path in (frame_path, map_path):
            path.parent.mkdir(parents=True, exist_ok=True)
        frame_path.symlink_to(still.path.resolve())
        _, png = cv2.imencode(".png", levels.round().astype(np.uint16))
        map_path.with_suffix(".png").write_bytes(png.tobytes())
    if (folder / "boxes.csv").is_file():
        shutil.copyfile(folder / "boxes.csv", output / "boxes.csv")
    return len(stills)


@torch.inference_mode()
def _predictions(checkpoint: Path, stills: Iterable[Still]) -> Iterator[tuple[Still, Floats]]:
    if is_onnx(checkpoint):
        backend, preprocessor = (
            load_backend(checkpoint),
            Preprocessor(read_header(checkpoint).inputs),
        )
        for still in stills:
            state = preprocessor.single_frame(Frame(0, still.read_bgr(), cv2.COLOR_BGR2RGB))
            yield still, backend(state.sample())["density"]
        return
    network = load_checkpoint(checkpoint)
    if not isinstance(network, GlanceScene):
        raise ModelError(f"{checkpoint} is not a scene expert. Train one as glance_scene.")
    cache = FeatureCache.of(network)
    for still in stills:
        rgb = np.ascontiguousarray(still.read_bgr()[..., ::-1])
        frame = downsample(rgb, tuple(network.settings["frame_size"]))
        inputs = {"features": cache(frame)} if cache else {"clip": frame[None]}
        outputs = network.outputs(**{k: torch.from_numpy(v)[None] for k, v in inputs.items()})
        yield still, outputs["log_density"][0].exp().numpy()

"""Writes `0.1.0.zip`. It uses that release's code, so run it with a checkout of commit 2e716cb:

PYTHONPATH=CHECKOUT:CHECKOUT/test python test/released/write_0_1_0.py

The drive is synthetic. The weights are random, except those of glance's scene expert, which
are the shipped ones.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_LZMA, ZipFile

from reduced import ATTENTION, MULTI_BRANCH, SCOUT_PLUS, stirred

from driver_gaze_ros.networks.catalog import find_model
from driver_gaze_ros.networks.checkpoint import load_checkpoint, save_checkpoint
from driver_gaze_ros.networks.glance import Glance
from driver_gaze_ros.networks.reinforced import Sharpened
from driver_gaze_ros.networks.scout_plus import ScoutPlus


def driver_gaze(arguments):
    main = "from driver_gaze_ros.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", main, *arguments.split()], check=True)


def small_glance():
    network = stirred(Glance, context={"members": 2, "width": 8, "gaussians": 4})
    network.scene = load_checkpoint(find_model("glance_scene")).requires_grad_(False)
    return network


def round_weights(network):
    """To a few levels in each large tensor, so that the archive is small."""
    for weight in network.parameters():
        if weight.numel() > 1000:
            step = weight.std() / 2
            weight.copy_((weight / step).round().int() * step)


def write(archive):
    driver_gaze("convert synthetic -o bags --runs 1 --seconds 3 --width 160 --fps 10 --classes")
    Path("bags/01").rename("drive")
    driver_gaze("map build bags/01.osm -o town.map")
    for path in (*sorted(Path("drive").iterdir()), "town.map"):
        archive.write(path)
    networks = {
        "glance": small_glance(),
        "scout_plus": stirred(ScoutPlus, **SCOUT_PLUS, route=True),
        "multi_branch_ra": stirred(Sharpened, base=MULTI_BRANCH, attention=ATTENTION),
    }
    for name, network in networks.items():
        checkpoint = Path(f"{name}.safetensors")
        round_weights(network)
        save_checkpoint(network, checkpoint, {"weights": "for testing the file format only"})
        options = f"--map town.map --model {checkpoint} --backend eager --save-maps"
        driver_gaze(f"predict drive -o {name} {options}")
        archive.write(checkpoint)
        archive.write(max(Path(name, "maps").iterdir()), f"{name}_last_map.png")


if __name__ == "__main__":
    target = Path(__file__).with_name("0.1.0.zip")
    with ZipFile(target, "w", ZIP_LZMA) as archive, TemporaryDirectory() as folder:
        os.chdir(folder)
        write(archive)

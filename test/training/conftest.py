import cv2
import numpy as np
import pytest
import yaml


@pytest.fixture(scope="session")
def spots(tmp_path_factory):
    """Stills in which drivers look at a white spot, and everybody else at a corner."""
    folder = tmp_path_factory.mktemp("spots")
    rng = np.random.default_rng(0)
    rows = ["image,viewer,x,y"]
    for index in range(15):
        x, y = int(rng.integers(20, 108)), int(rng.integers(20, 76))
        image = cv2.circle(np.full((96, 128, 3), 60, np.uint8), (x, y), 6, (255,) * 3, cv2.FILLED)
        cv2.imwrite(str(folder / f"{index:02}.png"), image)
        rows += [f"{index:02}.png,driver,{x},{y}", f"{index:02}.png,non-driver,0,0"]
    (folder / "fixations.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture
def recipe_file(spots, tmp_path):
    recipe = {
        "output": str(tmp_path / "run"),
        "model": {
            "architecture": "glance_scene",
            "settings": {"frame_size": [64, 64], "channels": 16},
            "pretrained": False,
        },
        "data": {"source": "stills", "folder": str(spots), "sigma_of_width": 0.06, "folds": 3},
        "fit": {"epochs": 2, "batch_size": 5, "learning_rate": 0.01, "device": "cpu"},
        "notes": {"data": "spots"},
    }
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return tmp_path / "recipe.yaml"

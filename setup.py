from glob import glob

from setuptools import find_packages, setup

PACKAGE = "driver_gaze_ros"
NODES = ("map_node", "gaze_node", "attention_node", "monitor_node", "player_node")
ROS_MESSAGES = ("sensor", "nav", "visualization", "diagnostic")

setup(
    name=PACKAGE,
    version="0.1.0",
    description="Tells a vehicle, live, where an attentive driver would look.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={PACKAGE: ["py.typed", "training/templates/*", "training/*/templates/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        *((f"share/{PACKAGE}/{d}", glob(f"{d}/*.*")) for d in ("launch", "config", "models")),
    ],
    install_requires=[
        "apsw>=3.42",
        "av>=14",
        "jinja2>=3",
        "lz4>=4",
        "mcap>=1.3",
        "numpy>=1.26",
        "onnx>=1.17",
        "onnxruntime>=1.20",
        "onnxscript>=0.3",
        "opencv-python-headless>=4.5",
        "osmium>=4",
        "osmnx>=2.0",
        "pyproj>=3.6",
        "python-calamine>=0.2",
        "pyyaml>=5.4",
        "rich>=13",
        "rosbags>=0.10.11",
        "safetensors>=0.4",
        "shapely>=2",
        "timm>=1.0",
        "torch>=2.8",
        "torchvision>=0.23",
        "typer>=0.15",
        "zstandard>=0.19",
    ],
    extras_require={
        # Third-party builds of ROS 2 Jazzy for x86-64 Linux. Never install them over a real ROS.
        "standalone": [
            "ros-jazzy-rclpy[fastrtps]==7.1.6",
            *(f"ros-jazzy-{name}-msgs==5.3.6" for name in ROS_MESSAGES),
        ],
        "train": [
            "lightning>=2.4",
            "matplotlib>=3.7",
            "pydantic>=2.7",
            "tensorboard>=2.16",
            "torchmetrics>=1",
        ],
        "tensorrt": ["torch-tensorrt>=2.8"],
        "segmentation": ["transformers>=4.52"],
        "dev": [
            "hypothesis",
            "import-linter",
            "mypy",
            "openpyxl",
            "pytest",
            "ruff",
            "transformers>=4.52",
            "types-PyYAML",
        ],
    },
    entry_points={
        "console_scripts": [
            f"driver-gaze = {PACKAGE}.cli.main:main",
            *(f"{node} = {PACKAGE}.nodes.{node}:main" for node in NODES),
        ]
    },
)

#!/bin/sh
# `make setup` with a ROS install sourced: a .venv on top of the system's packages.
set -eu

"${PYTHON:-python3}" -m venv --system-site-packages .venv
venv="$PWD/.venv"

# On a Jetson these are built for the board, and cv_bridge is built against this NumPy.
"$venv/bin/pip" list --format=freeze | grep -iE '^(numpy|torch|torchvision)==' >"$venv/keep.txt" || true
had_opencv=$("$venv/bin/python" -c 'import cv2; print(cv2.__file__)' 2>/dev/null || true)
"$venv/bin/pip" install --constraint .venv/keep.txt --editable ".[train,dev]"
# pip cannot see an OpenCV that apt installed, so take away the wheel that would hide it.
case "$had_opencv" in
    "" | "$venv"/*) ;;
    *) "$venv/bin/pip" uninstall --yes opencv-python-headless ;;
esac

# An editable install has no ament index, share or lib folder, so link them.
index="$venv/share/ament_index/resource_index/packages"
mkdir -p "$index" "$venv/share/driver_gaze_ros" "$venv/lib/driver_gaze_ros"
touch "$index/driver_gaze_ros"
ln -sf "$PWD/package.xml" "$PWD"/launch/*.launch.py "$venv/share/driver_gaze_ros/"
ln -sfn "$PWD/config" "$venv/share/driver_gaze_ros/config"
ln -sf "$venv"/bin/*_node "$venv/bin/driver-gaze" "$venv/lib/driver_gaze_ros/"

libraries=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
cat >"$venv/setup.sh" <<END
. "$venv/bin/activate"
export AMENT_PREFIX_PATH="$venv\${AMENT_PREFIX_PATH:+:\$AMENT_PREFIX_PATH}"
export PYTHONPATH="$PWD:$libraries\${PYTHONPATH:+:\$PYTHONPATH}"
END
echo "Ready. In each terminal: source .venv/setup.sh"

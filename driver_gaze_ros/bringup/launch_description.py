"""The graph as a launch description for `ros2 launch`."""

from collections.abc import Collection, Mapping
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    OpaqueFunction,
    Shutdown,
    UnsetLaunchConfiguration,
)
from launch_ros.actions import Node
from launch_ros.utilities import prefix_namespace

from driver_gaze_ros.bringup.graph import RESTART_DELAY_S, OnExit, Process, describe

# The launch configurations in which PushRosNamespace, and SetParameter and SetParametersFromFile,
# leave their values.
_PUSHED_NAMESPACE, _GLOBAL_PARAMETERS = "ros_namespace", "global_params"


def launch_description(
    arguments: Mapping[str, str], required: Collection[str] = ()
) -> LaunchDescription:
    """`arguments` are the names to declare, with their descriptions."""

    def start(context: LaunchContext) -> list[GroupAction]:
        configurations = context.launch_configurations
        values = {name: configurations[name] for name in arguments}
        pushed = configurations.get(_PUSHED_NAMESPACE)
        values["namespace"] = prefix_namespace(pushed, values["namespace"] or None) or ""
        processes = describe(values, _as_ros_arguments(configurations.get(_GLOBAL_PARAMETERS, [])))
        # The processes include both now. Added again, they would override our launch arguments.
        unset = map(UnsetLaunchConfiguration, (_PUSHED_NAMESPACE, _GLOBAL_PARAMETERS))
        return [GroupAction([*unset, *map(_node_action, processes)])]

    declarations = [
        DeclareLaunchArgument(
            name, default_value=None if name in required else "", description=text
        )
        for name, text in arguments.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=start)])


def _as_ros_arguments(global_parameters: list[tuple[str, Any] | str]) -> list[str]:
    """launch_ros keeps each as a name and a value, or as a file's path."""
    ros_arguments = []
    for item in global_parameters:
        if isinstance(item, tuple):
            name, value = item
            ros_arguments += ["-p", f"{name}:={value}"]
        else:
            ros_arguments += ["--params-file", str(item)]
    return ros_arguments


def _node_action(process: Process) -> Node:
    def on_exit(event: Any, context: LaunchContext) -> Shutdown | None:
        if not context.is_shutdown and process.after_exit(event.returncode) is OnExit.STOP_GRAPH:
            return Shutdown(reason=f"{process.name} exited")
        return None

    return Node(
        executable=process.command[0],
        arguments=process.command[1:],
        ros_arguments=process.ros_arguments,
        exec_name=process.name,
        additional_env=process.environment,
        output="screen",
        on_exit=on_exit,
        # A respawn repeats the resolved command. A new action would lose an including file's scope.
        respawn=process.on_exit is OnExit.RESTART,
        respawn_delay=RESTART_DELAY_S,
    )

"""The graph as `ros2 launch` takes it."""

from collections.abc import Collection, Mapping
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown, TimerAction
from launch_ros.actions import Node

from driver_gaze_ros.bringup.graph import RESTART_DELAY_S, Next, Process, describe


def launch_description(
    arguments: Mapping[str, str], required: Collection[str] = ()
) -> LaunchDescription:
    """`arguments` are the names to declare, with their descriptions."""

    def start(context: LaunchContext) -> list[Node]:
        given = {name: context.launch_configurations[name] for name in arguments}
        return [_action(process) for process in describe(given)]

    declared = [
        DeclareLaunchArgument(
            name, default_value=None if name in required else "", description=text
        )
        for name, text in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _action(process: Process) -> Node:
    def on_exit(event: Any, context: LaunchContext) -> Any:
        after = Next.CARRY_ON if context.is_shutdown else process.after(event.returncode)
        if after is Next.RESTART:
            return TimerAction(period=RESTART_DELAY_S, actions=[_action(process)])
        return Shutdown(reason=f"{process.name} ended") if after is Next.STOP_GRAPH else None

    return Node(
        executable=process.command[0],
        arguments=process.command[1:],
        ros_arguments=process.ros_arguments,
        exec_name=process.name,
        additional_env=process.environment,
        output="screen",
        on_exit=on_exit,
    )

"""Frames and context in; the density of attention out."""

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from driver_gaze_ros.nodes.diagnostics import Diagnostics, Health
from driver_gaze_ros.nodes.runtime import declare, run
from driver_gaze_ros.nodes.serving import Serving, Topics
from driver_gaze_ros.nodes.settings import GazeSettings


class GazeNode(LifecycleNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.settings = declare(self, GazeSettings)
        self.serving: Serving | None = None
        self.failure: Exception | None = None
        self.topics = Topics(self)
        Diagnostics(self, self.health)
        if self.settings.autostart:
            self.trigger_configure()
            self.trigger_activate()
            if self.failure:
                raise self.failure

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.failure = None
        try:
            self.serving = Serving(self, self.settings, self.topics)
        except Exception as error:  # rclpy would swallow it without a word
            self.failure = error
            return TransitionCallbackReturn.FAILURE
        backend = self.serving.backend
        self.get_logger().info(
            f"Running {self.settings.model}: {backend.name} on {backend.device}."
        )
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.stop_serving()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_deactivate

    def destroy_node(self) -> None:
        self.stop_serving()
        super().destroy_node()

    def stop_serving(self) -> None:
        if self.serving:
            self.serving.close()
        self.serving = None

    def health(self) -> Health:
        if self.serving:
            return self.serving.health()
        return Health(errors=[str(self.failure)] if self.failure else [], waiting="Not active.")


def main() -> None:
    run("gaze_node", GazeNode)


if __name__ == "__main__":
    main()

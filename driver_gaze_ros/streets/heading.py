"""Which way the vehicle faces. That is not always the way it moves: it stands, and it reverses."""

import cmath
import math
from typing import NamedTuple

from driver_gaze_ros.streets.geometry import wrap_rad
from driver_gaze_ros.streets.motion import TIGHTEST_TURN_M, VELOCITY, Motion

CRAWL_MPS = 0.3
REST_RADIUS_M = 1.0  # and four times the jitter
REST_MEMORY_S = 8.0
DRIFT_M = 12.0
MAX_REVERSE_MPS = 4.0  # going backward faster or farther than this means that it has turned round
MAX_REVERSE_M = 40.0


class Heading(NamedTuple):
    stamp_s: float
    yaw_rad: float = 0.0
    sure: bool = False  # it has been faster than any car reverses, so front and back are known
    reversed_m: float = 0.0
    rest: complex | None = None  # where it stands, if it does
    rested_s: float = 0.0
    last_rest: complex | None = None  # where it stood, until it is well under way

    @property
    def reversing(self) -> bool:
        return self.reversed_m > 0

    def facing(self, motion: Motion) -> complex:
        """The heading as a vector whose length, from 0 to 1, is how well it is known."""
        if self.sure and (self.rest is not None or self.reversing):
            return cmath.rect(1.0, self.yaw_rad)
        speed_mps = abs(motion.mean.velocity) if self.rest is None else 0.0
        return cmath.rect(speed_mps / math.hypot(speed_mps, motion.sigma(VELOCITY)), self.yaw_rad)

    def follow(self, motion: Motion, jitter_m: float) -> "Heading":
        elapsed_s = motion.stamp_s - self.stamp_s
        position, velocity, _ = motion.mean
        speed_mps = abs(velocity)
        noise_mps = min(motion.sigma(VELOCITY), jitter_m)  # a second's worth of jitter, at most
        held = self._replace(stamp_s=motion.stamp_s)

        if self.rest is None:
            if speed_mps < CRAWL_MPS + noise_mps:
                return held._replace(rest=position, rested_s=0.0)
        elif not self._sets_off(motion, self.rest, jitter_m):
            rested_s = min(self.rested_s + elapsed_s, REST_MEMORY_S)
            share = elapsed_s / (rested_s + elapsed_s) if elapsed_s else 0.0
            return held._replace(rest=self.rest + share * (position - self.rest), rested_s=rested_s)

        course_rad, step_m = cmath.phase(velocity), speed_mps * elapsed_s
        fast = speed_mps > MAX_REVERSE_MPS + 2 * noise_mps
        if fast or not self.sure or self.reversed_m > MAX_REVERSE_M:
            return Heading(motion.stamp_s, course_rad, sure=fast)
        backward = math.cos(course_rad - self.yaw_rad) < 0
        turn_rad = wrap_rad(course_rad + math.pi * backward - self.yaw_rad)
        # A car turns only as far as it rolls, and its first few metres may be the fixes' drift.
        last_rest = self.last_rest if self.rest is None else self.rest
        away = 1.0 if last_rest is None else min(1.0, abs(position - last_rest) / DRIFT_M)
        limit_rad = away * step_m / TIGHTEST_TURN_M
        yaw_rad = wrap_rad(self.yaw_rad + max(-limit_rad, min(limit_rad, turn_rad)))
        reversed_m = self.reversed_m + step_m if backward else 0.0
        return Heading(motion.stamp_s, yaw_rad, True, reversed_m, last_rest=last_rest)

    def _sets_off(self, motion: Motion, rest: complex, jitter_m: float) -> bool:
        """Fixes wander every way, but a car can only leave along its own length."""
        moved = (motion.mean.position - rest) * cmath.rect(1.0, -self.yaw_rad)
        if self.sure:  # and seldom backward
            moved = complex(moved.real / (1 if moved.real > 0 else 2), moved.imag / 3)
        clearly_moving = abs(motion.mean.velocity) > CRAWL_MPS + 4 * motion.sigma(VELOCITY)
        return clearly_moving or abs(moved) > REST_RADIUS_M + 4 * jitter_m

"""Synthetic maps and drives. Points are complex: east + i·north, in metres."""

from itertools import count
from typing import NamedTuple

import numpy as np

from driver_gaze_ros.core.context import BodyVelocity, Fix, Velocity, YawRate
from driver_gaze_ros.streets.geometry import Projection
from driver_gaze_ros.streets.osm import Node, make_way
from driver_gaze_ros.streets.road_map import build_map
from driver_gaze_ros.streets.tracker import Tracker

LEFT, RIGHT = (4, 7, np.pi / 8), (4, 7, -np.pi / 8)  # right-angled turns, for `steer`


def road(*points, highway="residential", **tags):
    """Roads meet wherever they share a point."""
    return [complex(point) for point in points], {"highway": highway, **tags}


def grid(blocks=4, block_m=100):
    ticks = np.arange(-blocks, blocks + 1) * block_m
    return [road(*(ticks + 1j * tick)) for tick in ticks] + [
        road(*(tick + 1j * ticks)) for tick in ticks
    ]


def travel(*legs, start=0j, rate_hz=1):
    """(stamp, position, velocity) along legs of (seconds, velocity or a function of time)."""
    samples, position, ticks = [], complex(start), count()
    for duration_s, velocity in legs:
        at = velocity if callable(velocity) else lambda _, steady=velocity: steady
        for step in range(round(duration_s * rate_hz)):
            samples.append((next(ticks) / rate_hz, position, complex(at(step / rate_hz))))
            position += np.mean([at((step + n / 10 + 0.05) / rate_hz) for n in range(10)]) / rate_hz
    return samples


def ramp(start, end, duration_s=5):
    """A leg over which the velocity changes steadily."""
    return duration_s, lambda t: start + (end - start) * t / duration_s


def bend(velocity, turn_rad, duration_s):
    return duration_s, lambda t: velocity * np.exp(1j * turn_rad * t / duration_s)


class State(NamedTuple):
    stamp_s: float
    position: complex
    yaw_rad: float
    speed_mps: float
    rate_radps: float

    @property
    def velocity(self):
        return self.speed_mps * np.exp(1j * self.yaw_rad)


def steer(*legs, yaw_rad=1.0, rate_hz=10):
    """States along legs of (seconds, speed at the end, yaw rate)."""
    states, position, speed = [], 0j, legs[0][1]
    for duration_s, end_speed, rate in legs:
        for next_speed in np.linspace(speed, end_speed, round(duration_s * rate_hz) + 1)[1:]:
            states.append(State(len(states) / rate_hz, position, yaw_rad, speed, rate))
            direction = np.exp(1j * (yaw_rad + rate / rate_hz / 2))
            position += (speed + next_speed) / 2 / rate_hz * direction
            yaw_rad, speed = yaw_rad + rate / rate_hz, float(next_speed)
    return states


def wheels(s):
    return [BodyVelocity(s.stamp_s, 1.03 * s.speed_mps)]


def gyro(s):
    return [YawRate(s.stamp_s, s.rate_radps + 0.01)]


def both(s):
    return wheels(s) + gyro(s)


def degrees_apart(a_deg, b_deg):
    return abs((a_deg - b_deg + 180) % 360 - 180)


class World:
    def __init__(self, *roads, lat=48.0, lon=11.0):
        self.plane = Projection(lat, lon)
        ways = [make_way([self.node(point) for point in points], tags) for points, tags in roads]
        self.map = build_map(ways) if roads else None
        self.tracker = Tracker(self.map)

    def node(self, point):
        name = round(point.real, 3), round(point.imag, 3)
        return Node(name, *self.plane.to_degrees(point.real, point.imag))

    def fix(self, stamp_s, point, sigma_m=None):
        return Fix(stamp_s, *self.plane.to_degrees(point.real, point.imag), sigma_m)

    def where(self, context):
        return complex(*self.plane.to_metres(context.lat, context.lon))

    def drive(self, samples, *, noise_m=0.0, seed=0, velocity=None, fixes=True):
        """The context after each sample. `velocity` maps the true one to the one reported."""
        noise = np.random.default_rng(seed).normal(0, noise_m, (len(samples), 2)) @ (1, 1j)
        contexts = []
        for (stamp_s, position, true_velocity), error in zip(samples, noise, strict=True):
            if fixes:
                self.tracker.add_fix(self.fix(stamp_s, position + error))
            if velocity:
                reported = complex(velocity(true_velocity))
                self.tracker.add_signal(Velocity(stamp_s, reported.real, reported.imag))
            contexts.append(self.tracker.context(stamp_s))
        return contexts

    def errors_m(self, contexts, samples):
        pairs = zip(contexts, samples, strict=True)
        return np.array(
            [abs(self.where(context) - position) for context, (_, position, _) in pairs]
        )

    def fault_names(self):
        return [fault.name for fault in self.tracker.faults()]

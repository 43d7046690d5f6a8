import random
import sys

import simpy

env = simpy.Environment()
N = 3
STEPS = [1, -1, N, -N]


def link(place, value):
    yield env.timeout(1)
    place.put(value)


class Router:
    def __init__(self, index):
        self.index, self.random = index, random.Random(index)
        self.inputs = [simpy.Store(env) for _ in STEPS]
        self.credits = [simpy.Container(env, init=2) for _ in STEPS]
        self.wires = [simpy.Resource(env) for _ in STEPS]
        for way in range(4):
            env.process(self.serve(way))
        env.process(self.inject())

    def forward(self, goal):
        dx, dy = goal % N - self.index % N, goal // N - self.index // N
        if goal == self.index:
            return print(env.now, "arrived", goal)
        way = 0 if dx > 0 else 1 if dx < 0 else 2 if dy > 0 else 3
        yield self.credits[way].get(1)
        duration = self.random.uniform(0.8, 1.2)
        with self.wires[way].request() as turn:
            yield turn
            yield env.timeout(duration)
        env.process(link(routers[self.index + STEPS[way]].inputs[way], goal))

    def serve(self, way):
        while True:
            yield from self.forward((yield self.inputs[way].get()))
            env.process(link(routers[self.index - STEPS[way]].credits[way], 1))

    def inject(self):
        while True:
            yield env.timeout(self.random.expovariate(1 / 1.5))
            yield from self.forward(self.random.randint(0, N * N - 1))


routers = [Router(index) for index in range(N * N)]
env.run(until=float(sys.argv[1]))

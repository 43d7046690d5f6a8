import random
import sys

import simpy

env = simpy.Environment()
machines = simpy.Resource(env, capacity=2)


def car(number):
    duration = random.uniform(6, 12)
    with machines.request() as turn:
        yield turn
        yield env.timeout(duration)
    print(env.now, "washed", number)


def arrivals():
    for number in range(1, sys.maxsize):
        yield env.timeout(random.expovariate(1 / 5))
        env.process(car(number))


env.process(arrivals())
env.run(until=float(sys.argv[1]))

import random
import sys

import simpy

env = simpy.Environment()
pumps, tank = simpy.Resource(env, capacity=2), simpy.Container(env, capacity=200, init=200)


def car(number, litres):
    with pumps.request() as turn:
        yield turn
        yield tank.get(litres)
        yield env.timeout(litres / 2)
        print(env.now, "fuelled", number)


def attendant():
    while True:
        yield env.timeout(random.uniform(8, 12))
        if tank.level < 50:
            yield env.timeout(120)
            yield tank.put(200 - tank.level)
            print(env.now, "refilled", 0)


def arrivals():
    for number in range(1, sys.maxsize):
        yield env.timeout(random.expovariate(1 / 60))
        env.process(car(number, random.uniform(20, 45)))


env.process(attendant())
env.process(arrivals())
env.run(until=float(sys.argv[1]))

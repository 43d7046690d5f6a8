import random
import sys

import simpy

env = simpy.Environment()
cable = simpy.Store(env)


def travel(message):
    yield env.timeout(10)
    cable.put(message)


def sender():
    for number in range(1, sys.maxsize):
        yield env.timeout(random.expovariate(1 / 4))
        env.process(travel(number))


def receiver():
    while True:
        message = yield cable.get()
        print(env.now, "received", message)


env.process(sender())
env.process(receiver())
env.run(until=float(sys.argv[1]))

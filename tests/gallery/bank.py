import random
import sys

import simpy

env = simpy.Environment()
counter = simpy.Resource(env)


def customer(number):
    service = random.expovariate(1 / 9)
    with counter.request() as turn:
        if turn in (yield turn | env.timeout(random.uniform(2, 8))):
            yield env.timeout(service)
            print(env.now, "served", number)
        else:
            print(env.now, "reneged", number)


def arrivals():
    for number in range(1, sys.maxsize):
        yield env.timeout(random.expovariate(1 / 10))
        env.process(customer(number))


env.process(arrivals())
env.run(until=float(sys.argv[1]))

import random
import sys

import simpy

env = simpy.Environment()
counter = simpy.Resource(env)
seats, sold_out = {film: 40 for film in (1, 2, 3)}, {film: env.event() for film in (1, 2, 3)}


def party(film, size):
    with counter.request() as turn:
        if sold_out[film] in (yield turn | sold_out[film]):
            return print(env.now, "left", film)
        yield env.timeout(random.uniform(0.5, 1.5))
        if size > seats[film]:
            return print(env.now, "refused", film)
        seats[film] -= size
        print(env.now, "sold", film)
        if seats[film] < 2:
            sold_out[film].succeed()


def arrivals():
    while True:
        yield env.timeout(random.expovariate(1 / 0.6))
        film, size = random.randint(1, 3), random.randint(2, 5)
        if not sold_out[film].triggered:
            env.process(party(film, size))


env.process(arrivals())
env.run(until=float(sys.argv[1]))

import random
import sys

import simpy

env = simpy.Environment()
repairer, broken, parts = simpy.PreemptiveResource(env), set(), 0


def machine(number):
    global parts
    while True:
        left = random.uniform(6, 14)
        while left:
            began = env.now
            try:
                yield env.timeout(left)
                left = 0
            except simpy.Interrupt:
                left -= env.now - began
                duration = random.uniform(15, 30)
                with repairer.request(priority=0) as turn:
                    yield turn
                    yield env.timeout(duration)
                broken.remove(number)
                print(env.now, "repaired", f"[{number},{parts}]")
        parts += 1


def breakdowns(number, process):
    while True:
        yield env.timeout(random.expovariate(1 / 300))
        if number not in broken:
            broken.add(number)
            process.interrupt()


def chores():
    while True:
        left = random.uniform(20, 40)
        while left:
            with repairer.request(priority=1) as turn:
                yield turn
                began = env.now
                try:
                    yield env.timeout(left)
                    left = 0
                except simpy.Interrupt:
                    left -= env.now - began
        print(env.now, "chore", parts)


for number in range(1, 11):
    env.process(breakdowns(number, env.process(machine(number))))
env.process(chores())
env.run(until=float(sys.argv[1]))

"""The workloads in SimPy. Takes WORKLOAD PROCESSES OPERATIONS and prints operations a second."""

import random
import sys
import time

import simpy
from simpy.events import ProcessGenerator


def relay(inbox: simpy.Store, outbox: simpy.Store, turns: int) -> ProcessGenerator:
    for _ in range(turns):
        token = yield inbox.get()
        yield outbox.put(token + 1)


def sleeper(env: simpy.Environment, turns: int) -> ProcessGenerator:
    for _ in range(turns):
        yield env.timeout(random.expovariate(1))


def arrivals(env: simpy.Environment, room: simpy.Store, customers: int) -> ProcessGenerator:
    for _ in range(customers):
        yield env.timeout(random.expovariate(0.9))
        room.put(env.now)


def server(env: simpy.Environment, room: simpy.Store) -> ProcessGenerator:
    while True:
        yield room.get()
        yield env.timeout(random.expovariate(1))


def main(workload: str, processes: int, operations: int) -> None:
    env, turns = simpy.Environment(), operations // processes
    if workload == "mm1":
        room = simpy.Store(env)
        env.process(arrivals(env, room, turns * processes))
        env.process(server(env, room))
    else:
        stores = [simpy.Store(env, capacity=1) for _ in range(processes)]
        stores[0].put(0)
        for inbox, outbox in zip(stores, stores[1:] + stores[:1], strict=True):
            env.process(relay(inbox, outbox, turns) if workload == "ring" else sleeper(env, turns))
    began = time.perf_counter()
    env.run()
    print(turns * processes / (time.perf_counter() - began))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))

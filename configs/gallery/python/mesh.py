"""A mesh with XY routing and credits. Its ways are east, west, south and north; links that wrap are not used."""

import tryst

N = 3


async def router(a: tryst.Actor) -> None:
    credits = [a.container(f"credits[{way}]", initial=2) for way in range(4)]
    wires, here = [a.resource(f"wire[{way}]") for way in range(4)], a.index

    async def forward(goal: int) -> None:
        dx, dy = goal % N - here % N, goal // N - here // N
        if goal == here:
            return a.record("arrived", here)
        way = 0 if dx > 0 else 1 if dx < 0 else 2 if dy > 0 else 3
        await credits[way].get(1)
        await wires[way].occupy(a.random.uniform(0.8, 1.2))
        await a.send(f"out{way}", goal)

    async def serve(way: int) -> None:
        while True:
            await forward(await a.recv(f"in{way}"))
            await a.send(f"freed{way}")

    async def refill(way: int) -> None:
        while True:
            await a.recv(f"credit{way}")
            await credits[way].put(1)

    for way in range(4):
        a.spawn(serve(way))
        a.spawn(refill(way))
    while True:
        await a.delay(a.random.exponential(1.5))
        await forward(a.random.integer(0, N * N - 1))


model = tryst.Model(stop_time=60)
model.actor("router", router, count=N * N)
for way, step in enumerate([1, -1, N, -N]):
    peer = f"router[(i + {step}) % {N * N}]"
    model.channel(f"router[i].out{way}", f"{peer}.in{way}", each=N * N, latency=1)
    model.channel(f"{peer}.freed{way}", f"router[i].credit{way}", each=N * N, latency=1)
if __name__ == "__main__":
    print(model.run().records)

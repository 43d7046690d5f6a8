"""Two pumps draw on one tank. A tanker is called when that runs low."""

import itertools

import tryst


async def cars(a: tryst.Actor) -> None:
    pumps, tank = a.resource("pumps", capacity=2), a.container("tank", capacity=200, initial=200)

    async def car(number: int, litres: float) -> None:
        async with pumps:
            await tank.get(litres)
            await a.delay(litres / 2)
        a.record("fuelled", number)

    async def tanker() -> None:
        while True:
            await a.delay(a.random.uniform(8, 12))
            if await tank.count() < 50:
                await a.delay(120)
                await tank.put(200 - await tank.count())
                a.record("refilled", 0)

    a.spawn(tanker())
    for number in itertools.count(1):
        await a.delay(a.random.exponential(60))
        a.spawn(car(number, a.random.uniform(20, 45)))


model = tryst.Model(stop_time=3000)
model.actor("station", cars)
if __name__ == "__main__":
    print(model.run().records)

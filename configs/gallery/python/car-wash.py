"""A car wash with two machines."""

import itertools

import tryst


async def wash(a: tryst.Actor) -> None:
    machines = a.resource("machines", capacity=2)

    async def car(number: int) -> None:
        await machines.occupy(a.random.uniform(6, 12))
        a.record("washed", number)

    for number in itertools.count(1):
        await a.delay(a.random.exponential(5))
        a.spawn(car(number))


model = tryst.Model(stop_time=200)
model.actor("wash", wash)
if __name__ == "__main__":
    print(model.run().records)

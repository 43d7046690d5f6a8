"""A bank with one counter, whose customers leave when their patience runs out."""

import itertools

import tryst


async def bank(a: tryst.Actor) -> None:
    counter, draw = a.resource("counter"), a.random

    async def customer(number: int) -> None:
        served = await counter.occupy(draw.exponential(9), timeout=draw.uniform(2, 8))
        a.record("served" if served else "reneged", number)

    for number in itertools.count(1):
        await a.delay(draw.exponential(10))
        a.spawn(customer(number))


model = tryst.Model(stop_time=400)
model.actor("bank", bank)
if __name__ == "__main__":
    print(model.run().records)

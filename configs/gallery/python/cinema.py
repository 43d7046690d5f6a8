"""A queue for cinema tickets. Those who wait for a film leave when it sells out."""

import tryst


async def cinema(a: tryst.Actor) -> None:
    counter, draw = a.resource("counter"), a.random
    seats, sold_out = dict.fromkeys((1, 2, 3), 40), {film: a.signal() for film in (1, 2, 3)}

    async def party(film: int, size: int) -> None:
        if (await a.choose(counter.acquire(), sold_out[film]))[0] == 1:
            return a.record("left", film)
        await a.delay(draw.uniform(0.5, 1.5))
        if size > seats[film]:
            return a.record("refused", film)
        seats[film] -= size
        a.record("sold", film)
        if seats[film] < 2:
            sold_out[film].set()

    while True:
        await a.delay(draw.exponential(0.6))
        film, size = draw.integer(1, 3), draw.integer(2, 5)
        if not sold_out[film].done:
            a.spawn(party(film, size))


model = tryst.Model(stop_time=120)
model.actor("cinema", cinema)
if __name__ == "__main__":
    print(model.run().records)

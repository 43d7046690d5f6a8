"""Machines make parts and break down. One repairer mends them, and does chores in between."""

import tryst


async def shop(a: tryst.Actor) -> None:
    repairer, draw, parts = a.resource("repairer", preemptive=True), a.random, 0
    broken: set[int] = set()

    async def machine(number: int) -> None:
        nonlocal parts

        async def repair(_: None) -> None:
            await repairer.occupy(draw.uniform(15, 30), priority=1)
            broken.remove(number)
            a.record("repaired", [number, parts])

        while True:
            await a.delay_through(draw.uniform(6, 14), repair)
            parts += 1

    async def breakdowns(number: int, task: tryst.Task[None]) -> None:
        while True:
            await a.delay(draw.exponential(300))
            if number not in broken:
                broken.add(number)
                task.interrupt()

    for number in range(1, 11):
        a.spawn(breakdowns(number, a.spawn(machine(number))))
    while await repairer.occupy(draw.uniform(20, 40)):
        a.record("chore", parts)


model = tryst.Model(stop_time=2000)
model.actor("shop", shop)
if __name__ == "__main__":
    print(model.run().records)

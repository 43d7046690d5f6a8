"""Messages take a while along a cable, and several can be on it at once."""

import itertools

import tryst


async def sender(a: tryst.Actor) -> None:
    for number in itertools.count(1):
        await a.delay(a.random.exponential(4))
        await a.send("out", number)


async def receiver(a: tryst.Actor) -> None:
    while True:
        a.record("received", await a.recv("in"))


model = tryst.Model(stop_time=100)
model.actor("sender", sender)
model.actor("receiver", receiver)
model.channel("sender.out", "receiver.in", latency=10)
if __name__ == "__main__":
    print(model.run().records)

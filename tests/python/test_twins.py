"""A model in Python gives the records, the figures and the digest of the same model in Lua."""

import math

from support import everywhere, result

import tryst


def without_lines(run):
    summary, records = result(run)
    blocked = [{**wait, "where": None} for wait in summary["blocked"]]
    return {**summary, "blocked": blocked}, records


def twins(actors, *channels, **settings):
    """Each of `actors` is its Lua, its function and perhaps more keys, or only keys."""
    models = tryst.Model(**settings), tryst.Model(**settings)
    for name, parts in actors.items():
        lua, function, *keys = (None, None, parts) if isinstance(parts, dict) else parts
        models[0].actor(name, code=lua, **dict(*keys))
        models[1].actor(name, function, **dict(*keys))
    for model in models:
        for sender, receiver, *keys in channels:
            model.channel(sender, receiver, **dict(*keys))
    run = everywhere(models[1])
    assert without_lines(run) == without_lines(models[0].run())
    assert len(run.records) > 1
    return run


def test_channels_choices_and_values():
    async def client(a):
        for number in range(1, 5):
            await a.delay(a.random.exponential("90s"))
            await a.send("out", {"from": a.name, "path": [a.index, number / 2, "é"], "ok": True})

    async def buffer(a):
        held = []
        while True:
            branch, value = await a.choose(
                len(held) < 2 and a.recv_numbered("in"), held and a.send("out", held[0]), timeout=4
            )
            if branch is None:
                return print("bored", a.remaining, sep="\t")
            if branch == 0:
                held.append(value[0])
                a.observe("channel", value[1])
            else:
                held.pop(0)
            a.level("held", len(held))

    async def sink(a):
        while True:
            a.idle()
            a.record("got", await a.recv("in"))
            a.spend("energy", a.params.cost * a.width("in"))
            await a.delay(1)

    run = twins(
        {
            "client": (
                """for number = 1, 4 do
                  delay(rand.exponential("90s"))
                  send("out", { from = name, path = { index, number / 2, "é" }, ok = true })
                end""",
                client,
                {"count": 2},
            ),
            "buffer": (
                """local held = {}
                while true do
                  local branch, value, channel = choose{
                    { recv = "in", when = #held < 2 }, { send = "out", value = held[1], when = #held > 0 }, timeout = 4 }
                  if not branch then return print("bored", remaining()) end
                  if branch == 1 then table.insert(held, value) observe("channel", channel) else table.remove(held, 1) end
                  level("held", #held)
                end""",
                buffer,
            ),
            "sink": (
                'while true do idle() record("got", recv("in")) spend("energy", params.cost * width("in")) delay(1) end',
                sink,
                {"params": {"cost": 2.5}},
            ),
        },
        ("client[i].out", "buffer.in", {"each": 2}),
        ("buffer.out", "sink.in"),
        time_unit="min",
    )
    assert run.records.value[0]["path"][1:] == [0.5, "é"]


def test_multiway_steps():
    async def hub(a):
        values = await a.recv_all("in")
        await a.send_each("out", values[::-1])
        await a.send("tap", await a.recv("in[0]", reserve="tap"))
        await a.send_all("out", "bye")

    async def rim(a):
        await a.send("out", a.index)
        a.record("first", await a.recv("in"))
        if a.index == 0:
            await a.send("out", "again")
        a.record("second", await a.recv("in"))

    hub_lua = """local values = recv_all("in")
        choose{ { send = "out", values = { values[2], values[1] } } }
        send("tap", (select(2, choose{ { recv = "in[0]", reserve = "tap" } })))
        send_all("out", "bye")"""
    rim_lua = """send("out", index) record("first", recv("in"))
        if index == 0 then send("out", "again") end record("second", recv("in"))"""
    each = {"each": 2}
    actors = {"hub": (hub_lua, hub), "rim": (rim_lua, rim, {"count": 2}), "tap": {"kind": "sink"}}
    run = twins(actors, ("rim[i].out", "hub.in", each), ("hub.out", "rim[i].in", each), ("hub.tap", "tap.in"))
    assert list(run.records.value) == [1, 0, "bye", "bye"]


def test_every_distribution_and_stream():
    draws = [
        ("uniform", 1, 2), ("integer", 1, 6), ("exponential", 2), ("normal", 1, 2), ("lognormal", 1, 2),
        ("weibull", 1, 2), ("triangular", 1, 2, 4), ("bounded", 1, 2, 4), ("poisson", 3), ("pareto", 3, 1),
        ("erlang", 2, 3), ("gamma", 2, 3),
    ]  # fmt: skip

    def drawer(a):
        for stream in (a.random, a.random.stream("other"), a.random.stream("other")):
            for name, *numbers in draws:
                a.record(name, getattr(stream, name)(*numbers))
            a.record("pick", [stream.weighted({2: 1, 1: 3}), stream.empirical(["a", "b", "c"])])

    calls = " ".join(f'record("{name}", s.{name}({str(numbers)[1:-1]}))' for name, *numbers in draws)
    lua = f"""for _, s in ipairs{{ rand, rand.stream("other"), rand.stream("other") }} do
        {calls} record("pick", {{ s.weighted{{ 3, 1 }}, s.empirical{{ "a", "b", "c" }} }}) end"""
    twins({"drawer": (lua, drawer, {"count": 2})})


def test_tasks_signals_and_interrupts():
    async def shop(a):
        go = a.signal()

        async def work(duration):
            await a.delay(duration + await go)
            return duration

        async def victim():
            try:
                await a.delay(10)
            except tryst.Interrupted as interrupt:
                a.record("cause", [interrupt.cause, a.remaining])
            await a.delay_through(5, lambda cause: a.delay(cause))
            a.record("through", a.now)

        task, slow, fast = a.spawn(victim()), a.spawn(work(3)), a.spawn(work(1))
        go.set(0.5)
        position, value = await a.join_any(slow, fast)
        a.record("first", [position + 1, value, slow.done])
        task.interrupt("stop")
        a.record("all", await a.join_all(slow, fast))
        task.interrupt(2)
        await task

    lua = """local go = signal()
        local function work(duration) delay(duration + go:wait()) return duration end
        local task = spawn(function()
          local _, cause = try(delay, 10)
          record("cause", { cause, remaining() })
          delay_through(5, delay)
          record("through", now())
        end)
        local slow, fast = spawn(work, 3), spawn(work, 1)
        go:set(0.5)
        local position, value = join_any{ slow, fast }
        record("first", { position, value, slow.done })
        task:interrupt("stop")
        record("all", join_all{ slow, fast })
        task:interrupt(2)
        task:join()"""
    run = twins({"shop": (lua, shop)})
    assert list(run.records.value)[-1] == 1.5 + 5 + 2


def test_resources_of_its_own_and_shared_ones():
    async def user(a):
        printer, shelf = a.shared("printer"), a.store("shelf", capacity=2)
        staff = a.resource("staff", capacities=[[0, 1], [2, 0], [5, 2]], repeat_every=8)

        async def job(number):
            with await staff.acquire(priority=number):
                a.record("printed", await printer.occupy(2, priority=number, timeout=3))
            await shelf.put(number)

        for number in range(1, 7):
            a.spawn(job(number))
            await a.delay(1)
        a.record("queue", [await printer.queued(), await staff.capacity()])
        a.record("even", await shelf.get(where=lambda item: item % 2 == 0, timeout=9))
        await printer.set_capacity(2)
        branch, item = await a.choose(shelf.get(), printer.acquire(), policy="priority")
        a.record("chosen", [branch + 1, item])

    lua = """local printer, shelf = shared("printer"), store("shelf", { capacity = 2 })
        local staff = resource("staff", { capacities = { {0, 1}, {2, 0}, {5, 2} }, repeat_every = 8 })
        local function job(number)
          do
            local hold <close> = staff:acquire{ priority = number }
            record("printed", printer:occupy(2, { priority = number, timeout = 3 }))
          end
          shelf:put(number)
        end
        for number = 1, 6 do spawn(job, number) delay(1) end
        record("queue", { printer:queued(), staff:capacity() })
        record("even", shelf:get{ where = function(item) return item % 2 == 0 end, timeout = 9 })
        printer:set_capacity(2)
        local branch, item = choose{ { get = shelf }, { acquire = printer }, policy = "priority" }
        record("chosen", { branch, item })"""
    printer = {"kind": "resource", "params": {"preemptive": True}}
    twins({"printer": printer, "user": (lua, user, {"count": 2, "uses": ["printer"]})}, stop_time=40)


def test_mapped_events_firings_and_modal_models():
    def square(a):
        @a.on_fire
        async def fire():
            await a.send("out", await a.recv("in") * await a.recv("in"))
            a.record("partner", a.partner.partner)

        a.on_postfire(lambda: a.now < 7)
        a.on_finish(lambda: a.observe_open("left", 1))

    def lamp(a):
        async def is_large():
            return await a.recv("in") > 1

        states = {"off": lambda: print("dark"), "on": None}
        a.modal("off", states, [("off", "on", is_large, lambda: print("lit")), tryst.Transition("on", "off")])

    async def decoder(a):
        for _ in range(2):
            notified = await a.propose("decode", value=1)
            a.record("met", [notified.event, notified.partner])
        a.record("late", await a.propose(a.propose("x", after=5), timeout=1))
        a.record("branch", (await a.choose(a.propose("y", after=1)))[0] + 1)

    twins(
        {
            "cpu": {"kind": "processor"},
            "numbers": {"kind": "source", "params": {"period": 1, "count": 5}},
            "square": (
                """function fire(_, partner) send("out", recv("in") * recv("in")) record("partner", partner) end
                function postfire() return now() < 7 end function finish() observe_open("left", 1) end""",
                square,
            ),
            "lamp": (
                """modal{ initial = "off", states = { off = function() print("dark") end, "on" }, transitions = {
                  { from = "off", to = "on", guard = function() return recv("in") > 1 end, action = function() print("lit") end },
                  { from = "on", to = "off" } } }""",
                lamp,
            ),
            "decoder": (
                """for _ = 1, 2 do local event, _, partner = propose{ "decode", value = 1 } record("met", { event, partner }) end
                record("late", (propose{ { "x", after = 5 }, timeout = 1 })) record("branch", (choose{ { event = "y", after = 1 } }))""",
                decoder,
            ),
        },
        ("numbers.out", "square.in"),
        ("square.out", "lamp.in"),
        mapping=["square cpu time=1", "decoder.decode cpu time=2"],
    )


def test_changes_of_topology_and_a_stop():
    async def boss(a):
        a.create("hand[0]", word="hello")
        a.connect("hand[0].out", "boss.in", capacity=math.inf)
        await a.wait_for_deadlock()
        a.record("heard", await a.recv("in"))
        a.disconnect("hand[0].out", "boss.in")
        a.remove("hand[0]")
        await a.delay(1)
        await a.stop()

    async def hand(a):
        try:
            await a.send("out", a.params["word"])
            await a.delay(5)
        finally:
            print("closed")

    boss_lua = """create("hand[0]", { word = "hello" }) connect("hand[0].out", "boss.in", { capacity = math.huge })
        wait_for_deadlock() record("heard", recv("in")) disconnect("hand[0].out", "boss.in") remove("hand[0]") delay(1) stop()"""
    hand_lua = """local _ <close> = setmetatable({}, { __close = function() print("closed") end })
        send("out", params.word) delay(5)"""
    actors = {
        "boss": (boss_lua, boss, {"rewires": True, "stops": True}),
        "hand": (hand_lua, hand, {"count": 0}),
    }
    assert twins(actors).end == "stopped"


def test_more_operations_at_one_time_than_there_is_fuel_for():
    values = 70_000

    async def sender(a):
        for number in range(values):
            await a.send("out", number)
        a.record("sent", values)

    async def receiver(a):
        a.record("sum", sum([await a.recv("in") for _ in range(values)]))

    sender_lua = f'for number = 0, {values} - 1 do send("out", number) end record("sent", {values})'
    receiver_lua = f'local sum = 0 for _ = 1, {values} do sum = sum + recv("in") end record("sum", sum)'
    twins({"a": (sender_lua, sender), "b": (receiver_lua, receiver)}, ("a.out", "b.in", {"capacity": 1000}))

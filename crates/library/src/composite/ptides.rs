//! A Ptides platform. It keeps the time-stamped events, and hands each to its actor once it is safe
//! to process. Times here are the platform clock's, in ticks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tryst_common::mistake;
use tryst_common::model::{DISPATCH, DONE};
use tryst_common::ptides::{Device, Platform};
use tryst_common::value::Value;
use tryst_node::{Actor, Choice};

type Time = i128;
/// A time, then an edge, then a serial number: an order that no execution time can change.
type Order = (Time, usize, u64);

#[derive(Default)]
struct Inbox {
    /// By timestamp.
    events: BTreeMap<Order, Value>,
    /// The timestamp of the firing under way.
    firing: Option<Time>,
    is_finished: bool,
}

/// An event inside a device.
enum Transit {
    Entering { input: usize, timestamp: Time, value: Value },
    Leaving { output: usize, value: Value },
}

struct Scheduler {
    actor: Actor,
    platform: Arc<Platform>,
    least: Vec<Vec<Option<Time>>>,
    inboxes: Vec<Inbox>,
    /// By when each comes out of its device.
    transit: BTreeMap<Order, Transit>,
    outboxes: Vec<VecDeque<Value>>,
    serial: u64,
}

pub async fn run_platform(actor: Actor, platform: Arc<Platform>) -> Result<()> {
    let mut scheduler = Scheduler {
        actor,
        least: platform.least_delays(),
        inboxes: platform.actors.iter().map(|_| Inbox::default()).collect(),
        transit: BTreeMap::new(),
        outboxes: vec![VecDeque::new(); platform.outputs.len()],
        serial: 0,
        platform,
    };
    loop {
        scheduler.turn().await?;
    }
}

/// As the run ends, each firing that is unfinished or has not begun, and whose deadline has come, is a miss.
impl Drop for Scheduler {
    fn drop(&mut self) {
        let Some(cutoff) = self.actor.cutoff() else { return };
        let missed_before = Time::from(cutoff.missed_before) + Time::from(self.platform.clock_error);
        let mut missed = 0;
        for (inbox, own) in self.inboxes.iter().enumerate() {
            let timestamps: BTreeSet<_> = own.events.keys().map(|order| order.0).chain(own.firing).collect();
            let deadlines = timestamps.into_iter().filter_map(|timestamp| self.deadline(inbox, timestamp));
            missed += deadlines.filter(|&deadline| deadline < missed_before).count() as u64;
        }
        let samples = self.actor.samples_id(&format!("{}.missed", self.actor.name()));
        self.actor.kernel_and_pid().0.samples_mut(samples).add_repeated(1.0, missed);
    }
}

impl Scheduler {
    fn clock(&self) -> Time {
        Time::from(self.actor.ticks_now()) + Time::from(self.platform.clock_error)
    }

    fn order(&mut self, time: Time, edge: usize) -> Order {
        self.serial += 1;
        (time, edge, self.serial)
    }

    /// Events are dispatched only on a timeout, which comes after every arrival of the same time.
    async fn turn(&mut self) -> Result<()> {
        let (platform, clock) = (self.platform.clone(), self.clock());
        let safe = (0..self.inboxes.len()).filter_map(|inbox| self.safe_from(inbox));
        let wake = safe.chain(self.transit.keys().next().map(|order| order.0)).min();
        let mut choice = Choice::new().timeout(wake.map(|time| self.actor.duration(time.max(clock) - clock)));
        for input in &platform.inputs {
            choice = choice.recv(&*input.port).when(self.actor.width(&input.port) > 0);
        }
        for (output, outbox) in platform.outputs.iter().zip(&self.outboxes) {
            choice = choice
                .send_all(&*output.port, outbox.front().cloned().unwrap_or_default())
                .when(!outbox.is_empty());
        }
        if self.outboxes.iter().all(VecDeque::is_empty)
            && self.inboxes.iter().all(|inbox| inbox.firing.is_none())
        {
            self.actor.idle();
        }
        match self.actor.choose(choice.recv(DONE)).await? {
            None => self.dispatch().await,
            Some(chosen) if chosen.branch < platform.inputs.len() => {
                self.admit(chosen.branch, chosen.value).await
            }
            Some(chosen) if chosen.branch == platform.first_actor() => {
                self.collect(chosen.channel, &chosen.value).await
            }
            Some(chosen) => {
                self.outboxes[chosen.branch - platform.inputs.len()].pop_front();
                Ok(())
            }
        }
    }

    /// From when an actor's earliest event is safe; `None` while something on the platform could still precede it.
    fn safe_from(&self, inbox: usize) -> Option<Time> {
        let (own, first) = (&self.inboxes[inbox], self.platform.first_actor());
        let timestamp = own.events.keys().next().filter(|_| own.firing.is_none())?.0;
        let reach = |from: usize| self.least[from][first + inbox];
        let precedes = |(other, source): (usize, &Inbox)| {
            let earliest =
                source.firing.into_iter().chain(source.events.keys().next().map(|order| order.0)).min();
            earliest.zip(reach(first + other)).is_some_and(|(earliest, delay)| earliest + delay <= timestamp)
        };
        let inputs = self.platform.inputs.iter().enumerate();
        let unseen =
            inputs.filter_map(|(input, device)| Some(timestamp - reach(input)? + self.allowance(device)));
        (!self.inboxes.iter().enumerate().any(precedes)).then(|| unseen.max().unwrap_or(timestamp))
    }

    /// How long after its timestamp an event may come out of an input.
    fn allowance(&self, input: &Device) -> Time {
        Time::from(input.bound) + Time::from(self.platform.clock_error_bound)
    }

    async fn admit(&mut self, input: usize, mut value: Value) -> Result<()> {
        let (device, mut timestamp) = (self.platform.inputs[input].clone(), self.clock());
        let emerges = self.clock() + Time::from(device.delay);
        if device.network {
            let stamped = value.get("timestamp").and_then(Value::as_float);
            let wanted = || {
                format!(
                    "network port `{}` needs a table with a `timestamp` and a `payload`, not {value}",
                    device.port
                )
            };
            timestamp = self.actor.signed_ticks(stamped.with_context(wanted)?)?;
            value = value.get("payload").cloned().unwrap_or_default();
            self.judge(&device, timestamp, emerges - timestamp - self.allowance(&device)).await?;
        }
        let order = self.order(emerges, input);
        self.transit.insert(order, Transit::Entering { input, timestamp, value });
        Ok(())
    }

    async fn judge(&mut self, device: &Device, timestamp: Time, lateness: Time) -> Result<()> {
        self.actor.observe(&format!("{}.missed", self.actor.name()), f64::from(u8::from(lateness > 0)))?;
        if lateness > 0 {
            let [timestamp, late] = [timestamp, lateness].map(|time| Value::from(self.actor.duration(time)));
            let miss = [("port", (*device.port).into()), ("timestamp", timestamp), ("late", late)];
            self.actor.record("missed_deadline", Value::table(miss)).await?;
        }
        Ok(())
    }

    /// Carries an event along every edge that leaves a vertex's port, and says whether there was one.
    async fn propagate(&mut self, from: (usize, &str), timestamp: Time, value: &Value) -> Result<bool> {
        let (platform, mut is_connected) = (self.platform.clone(), false);
        for (number, edge) in
            platform.edges.iter().enumerate().filter(|(_, edge)| (edge.from.0, &*edge.from.1) == from)
        {
            is_connected = true;
            let timestamp = timestamp + Time::from(edge.delay);
            let order = self.order(timestamp, number);
            match edge.to.0.checked_sub(platform.first_actor()).map(|inbox| &mut self.inboxes[inbox]) {
                Some(inbox) => inbox.events.extend((!inbox.is_finished).then(|| (order, value.clone()))),
                None => self.emit(edge.to.0 - platform.inputs.len(), order, value.clone()).await?,
            }
        }
        Ok(is_connected)
    }

    /// An actuator acts at the timestamp, or at once if it is late. A transmitter always sends at once.
    async fn emit(
        &mut self,
        output: usize,
        (timestamp, edge, serial): Order,
        mut value: Value,
    ) -> Result<()> {
        let device = self.platform.outputs[output].clone();
        let mut leaves = self.clock() + Time::from(device.delay);
        if device.network {
            self.judge(&device, timestamp, self.clock() - timestamp - Time::from(device.bound)).await?;
            value = Value::table([("timestamp", self.actor.duration(timestamp).into()), ("payload", value)]);
        } else {
            self.judge(&device, timestamp, leaves - timestamp).await?;
            leaves = leaves.max(timestamp);
        }
        self.transit.insert((leaves, edge, serial), Transit::Leaving { output, value });
        Ok(())
    }

    async fn collect(&mut self, inbox: usize, done: &Value) -> Result<()> {
        let (vertex, own) = (self.platform.first_actor() + inbox, &mut self.inboxes[inbox]);
        let timestamp = own.firing.take().unwrap_or_default();
        if done.get("finished") == Some(&true.into()) {
            (own.is_finished, own.events) = (true, BTreeMap::new());
        }
        for output in done.get("outputs").and_then(Value::as_table).map_or(&[][..], |outputs| outputs.list())
        {
            let port = output.get("port").and_then(Value::as_str).unwrap_or_default();
            let is_connected =
                self.propagate((vertex, port), timestamp, output.get("value").unwrap_or(&Value::Nil)).await?;
            let known =
                self.platform.edges.iter().filter(|edge| edge.from.0 == vertex).map(|edge| &*edge.from.1);
            ensure!(
                is_connected,
                "`{}` sent on `{port}`, which has no channel; {}",
                self.platform.actors[inbox],
                mistake::hint(port, known)
            );
        }
        Ok(())
    }

    async fn dispatch(&mut self) -> Result<()> {
        let (platform, clock) = (self.platform.clone(), self.clock());
        while let Some(due) = self.transit.first_entry().filter(|first| first.key().0 <= clock) {
            match due.remove() {
                Transit::Entering { input, timestamp, value } => {
                    self.propagate((input, &platform.inputs[input].port), timestamp, &value).await?;
                }
                Transit::Leaving { output, value } => {
                    self.outboxes[output]
                        .extend((self.actor.width(&platform.outputs[output].port) > 0).then_some(value));
                }
            }
        }
        for inbox in 0..self.inboxes.len() {
            if self.safe_from(inbox).is_some_and(|time| time <= clock) {
                let inputs = self.take_inputs(inbox);
                self.actor.send(self.actor.port(DISPATCH)?.channel(inbox), inputs).await?;
            }
        }
        Ok(())
    }

    /// When an actor must be done with the events of a timestamp, for every output that they can reach to be in time.
    fn deadline(&self, inbox: usize, timestamp: Time) -> Option<Time> {
        let (platform, vertex) = (&self.platform, self.platform.first_actor() + inbox);
        let at = |(output, device): (usize, &Device)| {
            let margin = if device.network { Time::from(device.bound) } else { -Time::from(device.delay) };
            Some(timestamp + self.least[vertex][platform.inputs.len() + output]? + margin)
        };
        platform.outputs.iter().enumerate().filter_map(at).min()
    }

    /// One event from each port that has one at the earliest timestamp. Each port is listed, and
    /// each value boxed, so that an absent event is told from an unknown port.
    fn take_inputs(&mut self, inbox: usize) -> Value {
        let (platform, clock, own) = (&self.platform, self.clock(), &mut self.inboxes[inbox]);
        let (vertex, timestamp) =
            (platform.first_actor() + inbox, own.events.keys().next().map_or(0, |order| order.0));
        own.firing = Some(timestamp);
        let mut ports = BTreeMap::<&str, Option<Value>>::new();
        for (number, edge) in platform.edges.iter().enumerate().filter(|(_, edge)| edge.to.0 == vertex) {
            let event = ports.entry(&edge.to.1).or_default();
            let first = own
                .events
                .range((timestamp, number, 0)..(timestamp, number + 1, 0))
                .next()
                .map(|(order, _)| *order);
            *event = event.take().or_else(|| own.events.remove(&first?));
        }
        let deadline = self.deadline(inbox, timestamp).map(|deadline| deadline - clock);
        Value::table([
            ("timestamp", self.actor.duration(timestamp).into()),
            (
                "inputs",
                Value::table(
                    ports
                        .into_iter()
                        .map(|(port, event)| (port, Value::table(event.map(|value| ("value", value))))),
                ),
            ),
            ("terms", Value::table(deadline.map(|deadline| ("deadline", self.actor.duration(deadline))))),
        ])
    }
}

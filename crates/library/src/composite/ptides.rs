//! A Ptides platform. It keeps the time-stamped events, and hands each to its actor once it is safe to process:
//! once no event with an earlier timestamp can still reach that actor.
//!
//! The platform is a graph whose vertices are numbered as its inputs, then its outputs, then its actors. All times
//! here are those of the platform's own clock, in ticks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_common::mistake;
use tryst_common::model::{DISPATCH, DONE};
use tryst_common::ptides::{Device, Platform};
use tryst_node::api::{Actor, Choice, Value};

/// Signed, since the platform's clock may be behind model time.
type Time = i128;

/// An event's place in a queue. No execution time can change this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct EventKey {
    time: Time,
    /// The number of the edge that it travels, or of the input that it enters by.
    edge: usize,
    serial: u64,
}

/// The events for one of the platform's actors.
#[derive(Default, Serialize, Deserialize)]
struct Inbox {
    /// The keys' times are the events' timestamps.
    events: BTreeMap<EventKey, Value>,
    /// The timestamp of the firing under way.
    firing: Option<Time>,
    is_finished: bool,
}

impl Inbox {
    fn first_timestamp(&self) -> Option<Time> {
        self.events.keys().next().map(|key| key.time)
    }
}

/// An event that is passing through a sensor, an actuator or a network port.
#[derive(Serialize, Deserialize)]
enum InDevice {
    Entering { input: usize, timestamp: Time, value: Value },
    Leaving { output: usize, value: Value },
}

struct Director {
    actor: Actor,
    platform: Arc<Platform>,
    /// The least model delay from each vertex to each other, or `None` if there is no path.
    least_delays: Vec<Vec<Option<Time>>>,
    /// One for each of the platform's actors.
    inboxes: Vec<Inbox>,
    /// The keys' times are those at which the events come out of their devices.
    in_devices: BTreeMap<EventKey, InDevice>,
    /// For each output, the values that wait for its receivers.
    outboxes: Vec<VecDeque<Value>>,
    last_serial: u64,
}

pub async fn run(actor: Actor, platform: Arc<Platform>) -> Result<()> {
    let mut director = Director {
        actor,
        least_delays: platform.least_delays(),
        inboxes: platform.actors.iter().map(|_| Inbox::default()).collect(),
        in_devices: BTreeMap::new(),
        outboxes: vec![VecDeque::new(); platform.outputs.len()],
        last_serial: 0,
        platform,
    };
    let Director { actor, inboxes, in_devices, outboxes, last_serial, .. } = &mut director;
    if let Some(saved) = actor.restored()? {
        (*inboxes, *in_devices, *outboxes, *last_serial) = saved;
    }
    loop {
        if let Err(error) = director.step().await {
            let Director { actor, inboxes, in_devices, outboxes, last_serial, .. } = &mut director;
            actor.save(error, &(inboxes, in_devices, outboxes, last_serial))?;
        }
    }
}

/// As the run ends, counts a miss for each firing that is unfinished or has not begun, and whose deadline has come.
impl Drop for Director {
    fn drop(&mut self) {
        let Some(end) = self.actor.run_end() else { return };
        let missed_before = Time::from(end.missed_before()) + Time::from(self.platform.clock_error);
        let mut missed = 0;
        for (index, inbox) in self.inboxes.iter().enumerate() {
            let timestamps: BTreeSet<_> =
                inbox.events.keys().map(|key| key.time).chain(inbox.firing).collect();
            let deadlines = timestamps.into_iter().filter_map(|timestamp| self.deadline(index, timestamp));
            missed += deadlines.filter(|&deadline| deadline < missed_before).count() as u64;
        }
        let misses = self.actor.samples_handle(&format!("{}.missed", self.actor.name()));
        end.add_repeated(&misses, 1.0, missed);
    }
}

impl Director {
    fn clock(&self) -> Time {
        Time::from(self.actor.tick()) + Time::from(self.platform.clock_error)
    }

    fn new_key(&mut self, time: Time, edge: usize) -> EventKey {
        self.last_serial += 1;
        EventKey { time, edge, serial: self.last_serial }
    }

    /// Waits for one thing and deals with it: an input, a receiver of an output, the end of a firing, or a time.
    /// Events are dispatched only on the timeout, since that comes after every arrival at the same model time.
    async fn step(&mut self) -> Result<()> {
        let platform = self.platform.clone();
        let clock = self.clock();
        let safe_times = (0..self.inboxes.len()).filter_map(|index| self.safe_from(index));
        let wake = safe_times.chain(self.in_devices.keys().next().map(|key| key.time)).min();

        // The branches are numbered as the vertices are, and the last one stands for all the actors.
        let mut choice =
            Choice::new().timeout(wake.map(|time| self.actor.to_duration(time.max(clock) - clock)));
        for input in &platform.inputs {
            choice = choice.recv(&*input.port).when(self.actor.width(&input.port) > 0);
        }
        for (output, outbox) in platform.outputs.iter().zip(&self.outboxes) {
            let oldest = outbox.front().cloned().unwrap_or_default();
            choice = choice.send_all(&*output.port, oldest).when(!outbox.is_empty());
        }
        choice = choice.recv(DONE);

        let is_firing = self.inboxes.iter().any(|inbox| inbox.firing.is_some());
        if !is_firing && self.outboxes.iter().all(VecDeque::is_empty) {
            self.actor.idle();
        }
        let Some(chosen) = self.actor.choose(choice).await? else { return self.dispatch().await };
        if chosen.branch < platform.inputs.len() {
            self.admit(chosen.branch, chosen.value).await
        } else if chosen.branch < platform.first_actor() {
            self.outboxes[chosen.branch - platform.inputs.len()].pop_front();
            Ok(())
        } else {
            self.end_firing(chosen.channel, &chosen.value).await
        }
    }

    /// The time from which an actor's earliest event is safe to process. It is `None` if the actor has no event or
    /// is firing, and while something on the platform could still give it an earlier event.
    fn safe_from(&self, index: usize) -> Option<Time> {
        let inbox = &self.inboxes[index];
        if inbox.firing.is_some() {
            return None;
        }
        let timestamp = inbox.first_timestamp()?;
        let first_actor = self.platform.first_actor();
        let delay_from = |vertex: usize| self.least_delays[vertex][first_actor + index];
        for (other, upstream) in self.inboxes.iter().enumerate() {
            if let Some(earliest) = upstream.firing.into_iter().chain(upstream.first_timestamp()).min()
                && let Some(delay) = delay_from(first_actor + other)
                && earliest + delay <= timestamp
            {
                return None;
            }
        }
        // An earlier event may also be on its way through an input, until these times.
        let inputs = self.platform.inputs.iter().enumerate();
        let last_arrivals = inputs
            .filter_map(|(input, device)| Some(timestamp - delay_from(input)? + self.allowance(device)));
        Some(last_arrivals.max().unwrap_or(timestamp))
    }

    /// How long after its timestamp an event may come out of an input.
    fn allowance(&self, input: &Device) -> Time {
        Time::from(input.bound) + Time::from(self.platform.clock_error_bound)
    }

    /// Puts a value into an input's device. A sensor stamps it with the clock, and a network value brings its stamp.
    async fn admit(&mut self, input: usize, mut value: Value) -> Result<()> {
        let device = self.platform.inputs[input].clone();
        let mut timestamp = self.clock();
        let emerges = self.clock() + Time::from(device.delay);
        if device.network {
            let stamp = value.get("timestamp").and_then(Value::as_float).with_context(|| {
                format!(
                    "network port `{}` needs a table with a `timestamp` and a `payload`, not {value}",
                    device.port
                )
            })?;
            let magnitude = Time::from(self.actor.to_ticks(stamp.abs())?);
            timestamp = if stamp < 0.0 { -magnitude } else { magnitude };
            value = value.get("payload").cloned().unwrap_or_default();
            self.note_lateness(&device, timestamp, emerges - timestamp - self.allowance(&device)).await?;
        }
        let key = self.new_key(emerges, input);
        self.in_devices.insert(key, InDevice::Entering { input, timestamp, value });
        Ok(())
    }

    /// Counts whether an event has met its deadline at a device, and records it if not.
    async fn note_lateness(&mut self, device: &Device, timestamp: Time, lateness: Time) -> Result<()> {
        self.actor.observe(&format!("{}.missed", self.actor.name()), f64::from(u8::from(lateness > 0)))?;
        if lateness > 0 {
            let miss = Value::table([
                ("port", Value::from(&*device.port)),
                ("timestamp", self.actor.to_duration(timestamp).into()),
                ("late", self.actor.to_duration(lateness).into()),
            ]);
            self.actor.record("missed_deadline", miss).await?;
        }
        Ok(())
    }

    /// Carries an event along every edge that leaves a vertex's port, and says whether there was any.
    async fn propagate(&mut self, vertex: usize, port: &str, timestamp: Time, value: &Value) -> Result<bool> {
        let platform = self.platform.clone();
        let mut is_connected = false;
        for (number, edge) in platform.edges.iter().enumerate() {
            if edge.from.0 != vertex || *edge.from.1 != *port {
                continue;
            }
            is_connected = true;
            let key = self.new_key(timestamp + Time::from(edge.delay), number);
            let target = edge.to.0;
            if target < platform.first_actor() {
                self.emit(target - platform.inputs.len(), key, value.clone()).await?;
            } else if let inbox = &mut self.inboxes[target - platform.first_actor()]
                && !inbox.is_finished
            {
                inbox.events.insert(key, value.clone());
            }
        }
        Ok(is_connected)
    }

    /// Puts an event into an output's device. An actuator acts at the timestamp, or at once if that has passed. A
    /// network port always sends at once.
    async fn emit(&mut self, output: usize, key: EventKey, mut value: Value) -> Result<()> {
        let device = self.platform.outputs[output].clone();
        let timestamp = key.time;
        let mut leaves = self.clock() + Time::from(device.delay);
        if device.network {
            self.note_lateness(&device, timestamp, self.clock() - timestamp - Time::from(device.bound))
                .await?;
            value =
                Value::table([("timestamp", self.actor.to_duration(timestamp).into()), ("payload", value)]);
        } else {
            self.note_lateness(&device, timestamp, leaves - timestamp).await?;
            leaves = leaves.max(timestamp);
        }
        self.in_devices.insert(EventKey { time: leaves, ..key }, InDevice::Leaving { output, value });
        Ok(())
    }

    /// Takes an actor's report of a firing, and carries its outputs on.
    async fn end_firing(&mut self, index: usize, report: &Value) -> Result<()> {
        let vertex = self.platform.first_actor() + index;
        let inbox = &mut self.inboxes[index];
        let timestamp = inbox.firing.take().unwrap_or_default();
        if report.get("finished") == Some(&true.into()) {
            inbox.is_finished = true;
            inbox.events.clear();
        }
        let Some(outputs) = report.get("outputs").and_then(Value::as_table) else { return Ok(()) };
        for output in outputs.list() {
            let port = output.get("port").and_then(Value::as_str).unwrap_or_default();
            let value = output.get("value").unwrap_or(&Value::Nil);
            let is_connected = self.propagate(vertex, port, timestamp, value).await?;
            let known =
                self.platform.edges.iter().filter(|edge| edge.from.0 == vertex).map(|edge| &*edge.from.1);
            ensure!(
                is_connected,
                "`{}` sent on `{port}`, which has no channel; {}",
                self.platform.actors[index],
                mistake::hint(port, known)
            );
        }
        Ok(())
    }

    /// Lets the events that are due out of their devices, and starts each firing that is now safe.
    async fn dispatch(&mut self) -> Result<()> {
        let platform = self.platform.clone();
        let clock = self.clock();
        while let Some(due) = self.in_devices.first_entry().filter(|first| first.key().time <= clock) {
            match due.remove() {
                InDevice::Entering { input, timestamp, value } => {
                    self.propagate(input, &platform.inputs[input].port, timestamp, &value).await?;
                }
                InDevice::Leaving { output, value } => {
                    if self.actor.width(&platform.outputs[output].port) > 0 {
                        self.outboxes[output].push_back(value);
                    }
                }
            }
        }
        for index in 0..self.inboxes.len() {
            if self.safe_from(index).is_some_and(|time| time <= clock) {
                let firing = self.begin_firing(index);
                // The send waits only for a script that has not come to its firings yet.
                let _unsaved = self.actor.unsaved();
                self.actor.send(self.actor.port(DISPATCH)?.channel(index), firing).await?;
            }
        }
        Ok(())
    }

    /// When an actor must be done with the events of a timestamp, for every output that they can reach to be in time.
    fn deadline(&self, index: usize, timestamp: Time) -> Option<Time> {
        let platform = &self.platform;
        let delays = &self.least_delays[platform.first_actor() + index];
        let deadline_at = |(output, device): (usize, &Device)| {
            let margin = if device.network { Time::from(device.bound) } else { -Time::from(device.delay) };
            Some(timestamp + delays[platform.inputs.len() + output]? + margin)
        };
        platform.outputs.iter().enumerate().filter_map(deadline_at).min()
    }

    /// Takes one event for each of an actor's ports that has one at its earliest timestamp, and makes the message
    /// that starts the firing. That lists every port, with a table that is empty if the port has no event, so that
    /// the actor can tell an absent event from an unknown port.
    fn begin_firing(&mut self, index: usize) -> Value {
        let clock = self.clock();
        let vertex = self.platform.first_actor() + index;
        let inbox = &mut self.inboxes[index];
        let timestamp = inbox.first_timestamp().unwrap_or(0);
        inbox.firing = Some(timestamp);
        let mut ports = BTreeMap::<&str, Option<Value>>::new();
        for (number, edge) in self.platform.edges.iter().enumerate().filter(|(_, edge)| edge.to.0 == vertex) {
            let event = ports.entry(&edge.to.1).or_default();
            let first_of = |edge| EventKey { time: timestamp, edge, serial: 0 };
            if event.is_none()
                && let Some((&key, _)) = inbox.events.range(first_of(number)..first_of(number + 1)).next()
            {
                *event = inbox.events.remove(&key);
            }
        }
        let inputs =
            ports.into_iter().map(|(port, event)| (port, Value::table(event.map(|value| ("value", value)))));
        let time_left =
            self.deadline(index, timestamp).map(|deadline| self.actor.to_duration(deadline - clock));
        Value::table([
            ("timestamp", self.actor.to_duration(timestamp).into()),
            ("inputs", Value::table(inputs)),
            ("terms", Value::table(time_left.map(|time_left| ("deadline", time_left)))),
        ])
    }
}

//! A task set by itself, on a host that has only a clock and a postbox.

use anyhow::{Result, bail};
use tryst_common::choice::Policy;
use tryst_common::mapping::Name;
use tryst_common::rounding::{Carry, Exact};
use tryst_common::time::{InstantKey, Resolution, Ticks};
use tryst_common::value::Value;
use tryst_common::wire::ProposedEvent;

use super::{ActorWait, Caller, Host, TaskSet, Timer, Turn, WaitError, Want};
use crate::kernel::channels::Request;
use crate::kernel::choices::Outcome;
use crate::kernel::ids::{ChannelIndex, MAIN, PortIndex, Serial};
use crate::kernel::resources::message::Message;
use crate::kernel::resources::{Ask, Meters, Stock, Verb};
use crate::kernel::timers::Expiry;

#[derive(Default)]
struct Bare {
    now: Ticks,
    posted: Vec<Value>,
}

impl Host for Bare {
    fn now(&self) -> InstantKey {
        InstantKey::at(self.now)
    }

    fn resolution(&self) -> Resolution {
        Resolution::default()
    }

    fn carry(&self) -> Carry {
        Carry::default()
    }

    fn exact(&mut self, duration: f64) -> Result<Exact> {
        self.resolution().exact(duration, self.now)
    }

    fn port_name(&self, _: PortIndex) -> Name {
        "port".into()
    }

    fn channels_to_send_on<'a>(&'a self, _: &'a Request) -> &'a [ChannelIndex] {
        &[]
    }

    fn set_wanted(&mut self, _: PortIndex, _: ChannelIndex, _: bool) -> bool {
        true
    }

    fn post(&mut self, _: PortIndex, value: Value) {
        self.posted.push(value);
    }

    fn annotate(&mut self, event: &str, _: Value) -> Result<ProposedEvent> {
        bail!("nothing maps `{event}`")
    }

    fn end_of(&self, _: &Name) -> Option<Name> {
        None
    }

    fn is_scheduled(&self, _: &Name) -> bool {
        false
    }

    fn update_meters(&mut self, _: &mut Meters, _: &mut Stock) {}
}

fn wait(set: &mut TaskSet, host: &mut Bare, want: Option<Want>, until: Option<Ticks>) {
    let wants: Vec<_> = want.into_iter().map(|want| (0, want)).collect();
    let timer = until.map(|time| (Expiry { time, carry: Carry::default() }, Timer::Delay));
    set.wait_for_any(host, Caller::default(), wants, timer, Policy::Fair).unwrap();
}

fn next(set: &mut TaskSet, host: &mut Bare) -> Option<Serial> {
    match set.next(host, u32::MAX) {
        Turn::Run(task) => Some(task),
        Turn::Wait | Turn::Over => None,
    }
}

#[test]
fn the_actor_sleeps_until_its_first_task_is_due_and_a_join_ends_with_the_task() {
    let (set, host) = (&mut TaskSet::new(0), &mut Bare::default());
    let child = set.spawn(Carry::default());
    wait(set, host, Some(Want::Signal(Some(child))), Some(9));
    assert_eq!(next(set, host), Some(child));
    wait(set, host, None, Some(4));
    assert_eq!(next(set, host), None);
    assert!(matches!(set.plan_wait(host.now(), false, false, Vec::new), ActorWait::SleepUntil(4)));

    host.now = 4;
    set.end_actor_wait(host, None);
    assert_eq!(next(set, host), Some(child));
    set.end_current(host);
    assert_eq!(next(set, host), Some(MAIN));
    assert_eq!(set.resumption(MAIN).remaining, 5);
}

#[test]
fn an_interrupt_of_a_task_that_is_not_waiting_ends_its_next_wait() {
    let (set, host) = (&mut TaskSet::new(0), &mut Bare::default());
    let child = set.spawn(Carry::default());
    set.interrupt(host, child, Value::Int(7)).unwrap();
    wait(set, host, None, Some(1));
    assert_eq!(next(set, host), Some(child));
    assert!(set.resumption(child).ending.is_none());

    wait(set, host, None, Some(1));
    assert_eq!(next(set, host), Some(child));
    assert!(matches!(set.resumption(child).ending, Some(Err(()))));
    assert!(matches!(set.take_failure(), Some(WaitError::Interrupted(by)) if by.cause == Value::Int(7)));
}

#[test]
fn a_slot_of_a_shared_resource_is_asked_for_accepted_and_given_back() {
    let (set, host) = (&mut TaskSet::new(0), &mut Bare::default());
    let supply = set.shared_supply("cpu", PortIndex(0), PortIndex(1));
    let ask = Ask { verb: Verb::Acquire, value: Value::Nil, priority: 0.0, resumes: None };
    wait(set, host, Some(Want::Claim(supply, ask)), None);
    let ActorWait::Choose(choice) = set.plan_wait(host.now(), false, false, Vec::new) else {
        panic!("it must listen")
    };
    assert_eq!(choice.open[0].request.port, PortIndex(1));

    let (ticket, _) = Message::read(&host.posted[0]);
    set.end_actor_wait(host, Some(Outcome::at(0, Message::Offer(false.into(), None).write(ticket))));
    assert_eq!(next(set, host), Some(MAIN));
    set.end_current(host);
    let posted: Vec<_> = host.posted.iter().map(|message| Message::read(message).1).collect();
    assert!(matches!(posted[..], [Message::Ask(_), Message::Accept, Message::Withdraw(Some(_))]));
}

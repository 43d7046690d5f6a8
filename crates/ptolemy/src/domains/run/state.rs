//! All that changes while a composite runs. A checkpoint holds it whole.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tryst_node::Interrupt;
use tryst_node::api::{Actor, Value};

use crate::domains::atoms::Atom;
use crate::domains::description::PartId;
use crate::domains::plan::{Plan, PortId, ReceiverId, VariableId};
use crate::domains::states;
use crate::domains::time::{Clock, Resolution, Time};
use crate::expression::Token;

/// A running composite. Each module of `run` adds its methods to this.
pub struct Run {
    pub plan: Rc<Plan>,
    pub state: State,
    pub actor: Actor,
    pub resolution: Resolution,
    pub interrupt: Interrupt,
    /// The receivers for the outputs of bound parts, each with the actor's port that feeds it.
    pub feeds: Vec<(String, ReceiverId)>,
    /// The firing of a PN process that is being tried.
    pub attempt: Option<Attempt>,
}

states! {
    pub struct State {
        pub parts: Vec<PartState>,
        pub receivers: Vec<Tokens>,
        /// The value of each variable.
        pub values: Vec<Option<Token>>,
        /// The variables that have been set, and so no longer follow their formulas.
        pub overridden: BTreeSet<VariableId>,
        /// What SetVariable actors will set before the next iteration.
        pub deferred: Vec<(VariableId, Token)>,
        /// The records that are still to be written.
        pub records: VecDeque<(String, Value)>,
        pub is_starting: bool,
        /// The events to propose next, and those that were notified but have not been acted on yet.
        pub proposed: Vec<Event>,
        pub notified: BTreeSet<Event>,
        pub patience: Patience,
        pub has_timed_out: bool,
    }

    /// What a receiver holds.
    pub struct Tokens {
        pub queue: VecDeque<Token>,
        /// Under SR and in a modal model: whether it is settled that the signal is present or absent.
        pub is_known: bool,
        /// Under PN: how often its capacity has been doubled, and the tokens that the present firing has read.
        pub doublings: u32,
        pub read: Vec<Token>,
    }

    pub struct PartState {
        pub atom: Atom,
        /// Whether its `postfire` has said that it is not to fire again.
        pub is_finished: bool,
        /// Under SR: whether its `prefire` has agreed in this tick, and whether it has fired with all its inputs known.
        pub has_fired: bool,
        pub has_fired_fully: bool,
        pub phase: Phase,
        pub process: Process,
        pub director: Option<Box<Director>>,
        pub machine: Option<Box<MachineState>>,
    }

    /// Where a firing stands that is wrapped in Metro II events.
    #[derive(Copy, PartialEq)]
    pub enum Phase {
        #[default]
        Idle,
        Beginning,
        Processing,
        Ending,
    }

    /// How long the proposed events are waited for.
    #[derive(Copy, PartialEq)]
    pub enum Patience {
        #[default]
        UntilNotified,
        /// Only while other events can be notified at the present time.
        UntilSettled,
        /// Also until this time, or until a bound part sends something.
        Until(Time),
    }

    pub struct Director {
        pub clock: Clock,
        pub microstep: u32,
        pub iterations: u64,
        /// Whether a Stop, or under SDF any actor, has finished.
        pub is_finishing: bool,
        /// With a `period`: the time of the next iteration.
        pub next_tick: Time,
        /// Under SR: how many signals have become known.
        pub known_count: u64,
        /// Under SDF: each actor with how often it fires in a row.
        pub schedule: Rc<Vec<(PartId, u64)>>,
        /// Under PN: the processes that may be able to move.
        pub ready: VecDeque<PartId>,
        pub events: EventQueue,
        pub platform: Platform,
        /// For a Metro II form: how far its firing has come, and the members whose own firings are under way.
        pub step: usize,
        pub repetition: u64,
        pub busy: Vec<PartId>,
    }

    /// What a DE director keeps.
    pub struct EventQueue {
        /// The part to fire, by time, microstep, depth and order of arrival.
        pub queue: BTreeMap<(Time, u32, usize, u64), PartId>,
        /// The same events without their order, so that none is added twice.
        pub members: BTreeSet<(Time, u32, usize, PartId)>,
        pub arrivals: u64,
        pub is_initializing: bool,
        /// Whether it is outside its own firing, so that the director around it must hear of each request.
        pub forwards_requests: bool,
        pub has_run_out: bool,
        pub is_past_stop_time: bool,
    }

    /// What a Ptides director keeps.
    pub struct Platform {
        /// The firings that actors have asked for, and the tokens on their way, each in the order of their tags.
        pub requests: Vec<PlatformEvent>,
        pub tokens: Vec<PlatformEvent>,
        /// The tokens in the devices, by the time at which they come out.
        pub arriving: BTreeMap<Time, Vec<PlatformEvent>>,
        pub leaving: BTreeMap<Time, Vec<PlatformEvent>>,
        /// For the Metro II form: the events whose firings are under way.
        pub running: Vec<PlatformEvent>,
        /// The tag of the event that is being processed. The microstep stays set afterwards.
        pub logical_time: Option<Time>,
        pub logical_microstep: u32,
        pub wake_at: Option<Time>,
    }

    pub struct PlatformEvent {
        pub time: Time,
        pub microstep: u32,
        pub depth: usize,
        pub part: PartId,
        /// `None` for a request.
        pub token: Option<(ReceiverId, Token)>,
    }

    /// An actor under a PN director.
    pub struct Process {
        /// Whether it is among its director's `ready` ones.
        pub is_ready: bool,
        /// The tokens that it has sent, but that are not in their channels yet.
        pub outbox: VecDeque<(ReceiverId, Token)>,
        /// The receiver from which it must read, and how many tokens the firing needs from that in all.
        pub wanted: Option<(ReceiverId, usize)>,
        /// How many sends and records of the present firing have been carried out.
        pub effects: usize,
        /// For the Metro II form: whether it has read a token and not said so yet, and whether it may put the next.
        pub has_just_read: bool,
        pub may_put: bool,
    }

    pub struct MachineState {
        /// A position in the machine's states.
        pub current: usize,
        pub entered_at: Time,
        pub next_timeout: Option<Time>,
        pub is_in_final_state: bool,
        /// What it has read on each channel. One that is missing is unknown.
        pub inputs: BTreeMap<ReceiverId, Option<Token>>,
        /// The transition chosen from each state in this iteration, and the last of those.
        pub chosen: BTreeMap<usize, usize>,
        pub last_chosen: Option<usize>,
        /// The picks among nondeterministic transitions in this iteration, which a second firing must repeat.
        pub picks: BTreeSet<usize>,
        /// Whether a guard has looked at an input that is unknown.
        pub has_found_unknown: bool,
        /// The outputs that a transition with such a guard would set.
        pub open_outputs: BTreeSet<(PortId, Option<usize>)>,
        pub fired_refinements: Vec<PartId>,
    }
}

/// A Metro II event, by the part that it is named after.
pub type Event = (PartId, EventKind);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EventKind {
    FireBegin,
    Process,
    FireEnd,
    /// The event whose name is just the part's: a state, or an actor under SR.
    Itself,
    PutBegin,
    GetEnd,
    /// These three are named after the part's director.
    BeforeFunction,
    AfterFunction,
    Idle,
}

/// A firing of a PN process may block at any read. It is then tried again from its start, with one more token to read.
pub struct Attempt {
    pub process: PartId,
    /// The sends and records that it has come to. Those of earlier attempts are not carried out again.
    pub effects: usize,
    /// How many tokens it has taken from each receiver.
    pub taken: BTreeMap<ReceiverId, usize>,
}

impl Run {
    /// # Panics
    /// If the part is no composite.
    pub fn director(&self, composite: PartId) -> &Director {
        self.state.parts[composite].director.as_ref().expect("the part is a composite")
    }

    pub fn director_mut(&mut self, composite: PartId) -> &mut Director {
        self.state.parts[composite].director.as_mut().expect("the part is a composite")
    }

    /// # Panics
    /// If the part is no state machine.
    pub fn machine(&self, part: PartId) -> &MachineState {
        self.state.parts[part].machine.as_ref().expect("the part is a state machine")
    }

    pub fn machine_mut(&mut self, part: PartId) -> &mut MachineState {
        self.state.parts[part].machine.as_mut().expect("the part is a state machine")
    }

    /// The composite whose director fires a part.
    ///
    /// # Panics
    /// If the part is the root.
    pub fn outer(&self, part: PartId) -> PartId {
        self.plan.parts[part].director.expect("the part is not the root")
    }
}

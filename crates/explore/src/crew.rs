//! Shares the search's work among hands: threads here, or the workers of a cluster.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use tryst_common::fingerprint::Fingerprint;
use tryst_common::habits::Habits;
use tryst_node::stepper::Stepper;
use tryst_runtime::model::ModelInternals;
use tryst_runtime::{Model, STACK_BYTES};

use crate::ending::Ending;
use crate::expansion::{Expander, Expansion, Keys, State};
use crate::graph::StateId;
use crate::plan::Plan;
use crate::sampling::Sample;
use crate::walk::{Walk, Walker};

/// The states that the search has, by their hashes. Hands that share its memory look here, and save only new states.
#[derive(Clone, Default)]
pub struct Known(pub(crate) Arc<RwLock<FxHashMap<u128, StateId>>>);

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    Expand { state: State, may_reduce: bool },
    Sample(Sample),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Done {
    Expanded(Expansion),
    Sampled { ending: Box<Ending>, habits: Habits, effort: u64, labels: u64 },
}

/// Some work for one hand.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// Counts the times that the search has begun afresh.
    pub(crate) pass: u64,
    pub(crate) plan: Arc<Plan>,
    pub(crate) tasks: Vec<Task>,
}

/// What a hand has made of an order.
#[derive(Serialize, Deserialize)]
pub struct Reply(pub(crate) Vec<Done>);

/// Those who carry out orders beside the search's own thread.
pub trait Crew {
    /// Gives the replies in the order of the orders. No hand may be given an order after a later one of the same call.
    fn carry_out(&mut self, orders: Vec<Order>) -> Result<Vec<Reply>>;
}

/// Carries out orders, on one thread.
pub struct Hand {
    model: Model,
    pub(crate) stepper: Stepper,
    print: Fingerprint,
    /// `None` on another machine.
    known: Option<Known>,
    /// The states that it has handed in, and cannot find in `known`.
    handed_in: FxHashSet<u128>,
    pass: u64,
}

impl Hand {
    /// A hand that has no `known` remembers which states it has handed in itself.
    pub fn new(model: &Model, known: Option<Known>) -> Result<Self> {
        let stepper = model.stepper()?;
        Ok(Self {
            model: model.clone(),
            stepper,
            print: Fingerprint::default(),
            known,
            handed_in: FxHashSet::default(),
            pass: 0,
        })
    }

    pub(crate) fn walker(&mut self) -> Walker<'_> {
        Walker { stepper: &mut self.stepper, model: self.model.spec() }
    }

    /// Does each task of an order.
    pub fn carry_out(&mut self, Order { pass, plan, tasks }: Order) -> Result<Reply> {
        if std::mem::replace(&mut self.pass, pass) != pass || self.known.is_some() {
            self.handed_in.clear();
        }
        let shared = self.known.clone();
        let known = shared.as_ref().map(|known| known.0.read().unwrap_or_else(PoisonError::into_inner));
        let done = tasks.into_iter().map(|task| match task {
            Task::Expand { state, may_reduce } => {
                let mut is_new = |keys: Keys| {
                    let is_known = |key: &u128| known.as_ref().is_some_and(|known| known.contains_key(key));
                    !keys.iter().flatten().any(is_known)
                        && keys.iter().flatten().all(|&key| self.handed_in.insert(key))
                };
                let expander = Expander {
                    stepper: &mut self.stepper,
                    model: self.model.spec(),
                    plan: &plan,
                    print: &mut self.print,
                    is_new: &mut is_new,
                    state: &state,
                    found: Expansion::default(),
                };
                expander.expand(may_reduce).map(Done::Expanded)
            }
            Task::Sample(sample) => {
                let Walk { ending, effort, labels, .. } = sample.walk(&mut self.walker(), &plan.spans)?;
                Ok(Done::Sampled {
                    ending: Box::new(ending),
                    habits: self.stepper.take_habits(),
                    effort,
                    labels,
                })
            }
        });
        done.collect::<Result<_>>().map(Reply)
    }
}

struct Threads {
    orders: Sender<(usize, Order)>,
    replies: Receiver<(usize, Result<Reply>)>,
}

impl Crew for Threads {
    fn carry_out(&mut self, orders: Vec<Order>) -> Result<Vec<Reply>> {
        let count = orders.len();
        for order in orders.into_iter().enumerate() {
            self.orders.send(order).ok().context("the explorer's threads have ended")?;
        }
        let mut replies: Vec<_> = self.replies.iter().take(count).collect();
        anyhow::ensure!(replies.len() == count, "the explorer's threads have ended");
        replies.sort_unstable_by_key(|&(position, _)| position);
        replies.into_iter().map(|(_, reply)| reply).collect()
    }
}

/// Lends `act` a crew of so many threads. There is none if one thread is enough, or if the model has code that has not
/// promised to share nothing.
pub fn with_threads<T>(
    model: &Model,
    threads: usize,
    known: &Known,
    act: impl FnOnce(Option<&mut dyn Crew>) -> T,
) -> T {
    if threads < 2 || !model.may_use_threads() {
        return act(None);
    }
    let (orders, queue) = mpsc::channel::<(usize, Order)>();
    let (reply_to, replies) = mpsc::channel();
    let queue = Mutex::new(queue);
    let next_order = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
    std::thread::scope(|scope| {
        for reply_to in std::iter::repeat_n(reply_to, threads) {
            let work = move || {
                let mut hand = None;
                while let Ok((position, order)) = next_order() {
                    let carry_out = || match &mut hand {
                        None => hand.insert(Hand::new(model, Some(known.clone()))?).carry_out(order),
                        Some(hand) => hand.carry_out(order),
                    };
                    // The search would wait for ever for the reply of a thread that had died.
                    let reply = std::panic::catch_unwind(std::panic::AssertUnwindSafe(carry_out));
                    reply_to
                        .send((
                            position,
                            reply.unwrap_or_else(|_| {
                                Err(anyhow::anyhow!("a thread of the explorer panicked"))
                            }),
                        ))
                        .ok();
                }
            };
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, work)
                .expect("a thread can be started");
        }
        act(Some(&mut Threads { orders, replies }))
    })
}

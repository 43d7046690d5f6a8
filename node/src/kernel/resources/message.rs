//! What a shared resource and its clients tell each other, over unbounded buffers.
//!
//! A grant takes two steps: an offer, which the client accepts only if its task still waits. So
//! nothing is lost to a wait that has meanwhile ended in another way.

use tryst_common::rounding::Carry;
use tryst_common::value::Value;

use super::{Ask, Verb};

pub enum Message {
    Ask(Ask),
    /// Ends a wait or a hold, and so also declines an offer. A task that releases slots gives its carry.
    Withdraw(Option<Carry>),
    Accept,
    /// What the ask would get. For a slot: whether that can be preempted; and the carry of the task that has freed it.
    Offer(Value, Option<Carry>),
    Refuse(String),
    Preempt,
}

impl Message {
    /// `ticket` is the client's number for the ask.
    pub fn write(self, ticket: u64) -> Value {
        let list = |kind: i64, rest: &[Value]| {
            Value::list([kind.into(), (ticket as i64).into()].iter().chain(rest).cloned())
        };
        let optional = |number: Option<i64>| number.map_or(Value::Nil, Value::Int);
        match self {
            Self::Ask(Ask { verb, value, priority, resumes }) => list(
                0,
                &[
                    (verb as i64).into(),
                    priority.into(),
                    optional(resumes.map(|earlier| earlier as i64)),
                    value,
                ],
            ),
            Self::Withdraw(carry) => list(1, &[optional(carry.map(|carry| carry.0))]),
            Self::Accept => list(2, &[]),
            Self::Offer(value, carry) => list(3, &[value, optional(carry.map(|carry| carry.0))]),
            Self::Refuse(why) => list(4, &[why.into()]),
            Self::Preempt => list(5, &[]),
        }
    }

    pub fn read(value: &Value) -> (u64, Self) {
        let item =
            |position| value.as_table().and_then(|list| list.at(position)).cloned().unwrap_or_default();
        let int = |position| item(position).as_int().unwrap_or(0);
        let message = match int(1) {
            0 => Self::Ask(Ask {
                verb: Verb::ALL[int(3) as usize],
                priority: item(4).as_float().unwrap_or(0.0),
                resumes: item(5).as_int().map(|earlier| earlier as u64),
                value: item(6),
            }),
            1 => Self::Withdraw(item(3).as_int().map(Carry)),
            2 => Self::Accept,
            3 => Self::Offer(item(3), item(4).as_int().map(Carry)),
            4 => Self::Refuse(item(3).as_str().unwrap_or_default().to_owned()),
            _ => Self::Preempt,
        };
        (int(2) as u64, message)
    }
}

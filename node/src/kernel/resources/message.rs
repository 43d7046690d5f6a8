//! What a shared resource and its clients tell each other, over unbounded buffers.
//!
//! A grant takes two steps: an offer, which the client accepts only if its task still waits. So
//! nothing is lost to a wait that has meanwhile ended in another way.

use tryst_common::rounding::Carry;
use tryst_common::value::Value;

use super::ask::{Ask, Verb};

/// One message about one ask. On a channel it is a list: its kind, the ask's ticket, and then its fields.
pub enum Message {
    /// From a client: a task begins to wait.
    Ask(Ask),
    /// From a client: ends a wait or a hold, and so also declines an offer. A task that releases slots gives its carry.
    Withdraw(Option<Carry>),
    /// From a client: its task takes the offer.
    Accept,
    /// From the resource: what the ask would get, which for slots is whether they can be preempted. The carry
    /// is that of the task that has freed them.
    Offer(Value, Option<Carry>),
    /// From the resource: why the ask can never be granted.
    Refuse(String),
    /// From the resource: the slots that the ask got have been taken back.
    Preempt,
}

impl Message {
    /// The message as a value. `ticket` is the client's number for the ask.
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

    /// The ticket and the message in a value. A field that is missing or senseless reads as its default.
    pub fn read(value: &Value) -> (u64, Self) {
        let item =
            |position| value.as_table().and_then(|list| list.at(position)).cloned().unwrap_or_default();
        let int = |position| item(position).as_int().unwrap_or(0);
        let message = match int(1) {
            0 => Self::Ask(Ask {
                verb: Verb::ALL.get(int(3) as usize).copied().unwrap_or(Verb::Count),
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

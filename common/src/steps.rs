//! The steps of a run that follows a schedule, as its timeline tells them and as people read them.

use rustc_hash::FxHashMap;

/// The name of the items of a timeline that are steps.
pub const STEP: &str = "step";

/// One such item.
#[derive(Clone, Default)]
pub struct Told {
    /// The model time.
    pub time: f64,
    /// The actor's name.
    pub actor: String,
    /// The number of its task.
    pub task: u64,
    /// What it does, in words.
    pub what: String,
    /// The line of its script, or nothing.
    pub line: String,
    /// For a step at a channel: `sent`, `met` or `received`.
    pub state: String,
    /// The actor at the channel's other end.
    pub peer: String,
    /// Names the value at both ends of the channel.
    pub message: String,
}

/// A step as people read it. A rendezvous is one step of its sender.
pub struct Step {
    /// The item. Its `line` may be two lines, with an arrow from the sender's to the receiver's.
    pub told: Told,
    /// If it receives from a buffer or a link: the position of the step that sent the value.
    pub sent_in: Option<usize>,
}

/// Joins the two ends of each transfer.
pub fn join(items: impl IntoIterator<Item = Told>) -> Vec<Step> {
    let mut steps = Vec::new();
    let (mut sent, mut met) = (FxHashMap::default(), FxHashMap::default());
    for mut told in items {
        let mut sent_in = None;
        match &*told.state {
            "met" => {
                met.insert(told.message.clone(), told);
                continue;
            }
            "sent" => _ = sent.entry(told.message.clone()).or_insert(steps.len()),
            "received" => match met.remove(&told.message) {
                Some(sender) => told = as_rendezvous(sender, told),
                None => sent_in = sent.get(&told.message).copied(),
            },
            _ => {}
        }
        steps.push(Step { told, sent_in });
    }
    steps
}

fn as_rendezvous(sender: Told, receiver: Told) -> Told {
    let value = receiver.what.strip_prefix("receives ").and_then(|rest| rest.rsplit_once(" from "));
    let what = format!("hands {} to {}", value.map_or("a value", |(value, _)| value), receiver.actor);
    let file = |line: &str| line.rsplit_once(':').map(|(file, _)| file.to_owned());
    let line = match (&*sender.line, &*receiver.line) {
        (only, "") | ("", only) => only.to_owned(),
        (from, to) if file(from) == file(to) => format!("{from} → {}", to.rsplit(':').next().unwrap_or(to)),
        (from, to) => format!("{from} → {to}"),
    };
    Told { what, line, ..sender }
}

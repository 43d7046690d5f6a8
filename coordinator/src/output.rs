//! Puts each instant's output in order, on disk if there is much of it, and hands it over.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek};

use bincode::config::standard;
use itertools::Itertools;
use tryst_common::hash;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::{Line, PRINT};
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use crate::metro::{Status, Transition};

/// A line of output, from `record` or, under the name `print`, from `print`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    pub time: f64,
    pub actor: &'a str,
    pub name: &'a str,
    pub value: &'a Value,
}

/// A notified Metro II event.
#[derive(Debug)]
#[non_exhaustive]
pub struct TracedEvent<'a> {
    /// Counted from 1.
    pub iteration: u64,
    pub time: f64,
    pub actor: &'a str,
    /// Its short name.
    pub event: &'a str,
}

/// Takes a run's output as it comes, in output order. An error ends the run.
pub trait Observer {
    fn record(&mut self, _record: Record) -> io::Result<()> {
        Ok(())
    }

    fn event(&mut self, _event: TracedEvent) -> io::Result<()> {
        Ok(())
    }
}

/// Drops the output.
impl Observer for () {}

/// The weight of lines that are sorted in memory.
const IN_MEMORY: usize = 32 << 20;
/// How many sorted files of one size are merged into one, which bounds the files open at once.
const FAN_IN: usize = 32;

/// Sorted lines in a file that has no name.
struct Spill {
    file: File,
    lines: usize,
    merges: u32,
}

type Lines = Box<dyn Iterator<Item = io::Result<Line>>>;

impl Spill {
    fn write(lines: impl Iterator<Item = io::Result<Line>>, merges: u32) -> io::Result<Self> {
        let (mut file, mut count) = (BufWriter::new(tempfile::tempfile()?), 0);
        for line in lines {
            bincode::serde::encode_into_std_write(line?, &mut file, standard()).map_err(io::Error::other)?;
            count += 1;
        }
        let mut file = file.into_inner()?;
        file.rewind()?;
        Ok(Self { file, lines: count, merges })
    }

    fn read(self) -> Lines {
        let mut file = BufReader::new(self.file);
        let next =
            move |_| bincode::serde::decode_from_std_read(&mut file, standard()).map_err(io::Error::other);
        Box::new((0..self.lines).map(next))
    }
}

/// An error sorts first, so it comes out at once.
fn merge(spills: impl Iterator<Item = Spill>) -> impl Iterator<Item = io::Result<Line>> {
    let order = |line: &io::Result<Line>| line.as_ref().ok().map(Line::order);
    spills.map(Spill::read).kmerge_by(move |a, b| order(a) < order(b))
}

pub struct Output {
    lines: Vec<Line>,
    weight: usize,
    in_memory: usize,
    spills: Vec<Spill>,
    hash: u64,
}

impl Default for Output {
    fn default() -> Self {
        Self { lines: Vec::new(), weight: 0, in_memory: IN_MEMORY, spills: Vec::new(), hash: 0 }
    }
}

impl Output {
    /// A hash of all that has been delivered.
    pub fn hash(&self) -> u64 {
        self.hash
    }

    pub fn add(&mut self, lines: Vec<Line>) -> io::Result<()> {
        self.weight += lines.iter().map(Line::weight).sum::<usize>();
        self.lines.extend(lines);
        if self.weight > self.in_memory { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        self.weight = 0;
        self.lines.sort_unstable_by_key(Line::order);
        self.spills.push(Spill::write(self.lines.drain(..).map(Ok), 0)?);
        while let Some(first) = self.spills.len().checked_sub(FAN_IN)
            && self.spills[first..].iter().map(|spill| spill.merges).all_equal()
        {
            let merges = self.spills[first].merges + 1;
            let merged = Spill::write(merge(self.spills.drain(first..)), merges)?;
            self.spills.push(merged);
        }
        Ok(())
    }

    /// Hands over the lines of an instant that is complete.
    #[inline]
    pub fn deliver(&mut self, model: &Model, time: Ticks, observer: &mut dyn Observer) -> io::Result<()> {
        if self.lines.is_empty() && self.spills.is_empty() {
            Ok(())
        } else {
            self.deliver_some(model, time, observer)
        }
    }

    #[inline(never)]
    fn deliver_some(&mut self, model: &Model, time: Ticks, observer: &mut dyn Observer) -> io::Result<()> {
        if !self.spills.is_empty() {
            self.spill()?;
        }
        self.weight = 0;
        self.lines.sort_unstable_by_key(Line::order);
        merge(self.spills.drain(..)).chain(self.lines.drain(..).map(Ok)).try_for_each(|line| {
            let Line { actor, name, value, .. } = &line?;
            observer.record(hashed(&mut self.hash, model, time, *actor, name, value))
        })
    }

    /// Hands over the notified events, and prints those that `print_trace` and `print_debug` ask for.
    #[inline]
    pub fn trace(
        &mut self,
        model: &Model,
        time: Ticks,
        transitions: &mut Vec<Transition>,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        if transitions.is_empty() { Ok(()) } else { self.trace_some(model, time, transitions, observer) }
    }

    #[inline(never)]
    fn trace_some(
        &mut self,
        model: &Model,
        time: Ticks,
        transitions: &mut Vec<Transition>,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        for (iteration, actor, event, status) in transitions.drain(..) {
            if model.print_trace || model.print_debug {
                let word = ["PROPOSED", "WAITING", "NOTIFIED"][status as usize];
                let text = format!("iteration {iteration}: {event} {word}").into();
                observer.record(hashed(&mut self.hash, model, time, actor, PRINT, &text))?;
            }
            if status == Status::Notified {
                let (time, actor) = (model.resolution.time(time), &*model.actor(actor).name);
                observer.event(TracedEvent { iteration, time, actor, event: &event })?;
            }
        }
        Ok(())
    }
}

fn hashed<'a>(
    running: &mut u64,
    model: &'a Model,
    time: Ticks,
    actor: ActorId,
    name: &'a str,
    value: &'a Value,
) -> Record<'a> {
    let actor = &*model.actor(actor).name;
    *running = value.absorb_into(hash::named(hash::named(hash::absorb(*running, time), actor), name));
    Record { time: model.resolution.time(time), actor, name, value }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tryst_common::model::ActorSpec;

    use super::*;

    impl Observer for Vec<i64> {
        fn record(&mut self, record: Record) -> io::Result<()> {
            self.extend(record.value.as_int());
            Ok(())
        }
    }

    #[test]
    fn lines_sorted_on_disk_come_out_as_those_sorted_in_memory() {
        let actor = ActorSpec { name: "a".into(), group: 0, index: 0, params: Arc::default(), pin: None };
        let model = Arc::new(Model { actors: vec![actor], ..Model::default() });
        let hashes = [IN_MEMORY, 200].map(|in_memory| {
            let (mut output, mut seen) = (Output { in_memory, ..Output::default() }, Vec::new());
            for stamp in (0..4000).map(|n| n * 1777 % 4000) {
                output
                    .add(vec![Line { stamp, actor: 0, name: "n".into(), value: (stamp as i64).into() }])
                    .unwrap();
                assert!(output.spills.len() < 3 * FAN_IN);
            }
            assert_eq!(output.spills.is_empty(), in_memory == IN_MEMORY);
            output.deliver(&model, 0, &mut seen).unwrap();
            assert!(seen.into_iter().eq(0..4000));
            output.hash()
        });
        assert_eq!(hashes[0], hashes[1]);
    }
}

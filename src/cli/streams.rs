//! Where a run's output goes as it comes: the terminal, and the files of `--out`.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use anyhow::Result;
use serde::Serialize;
use tryst_cluster::archive::{Line, StoredLine};
use tryst_common::results::PRINT;
use tryst_common::rounding::tidy_text;
use tryst_common::value::Json;
use tryst_coordinator::{Observer, Record, TracedEvent};
use tryst_report::guard;
use tryst_report::guard::OwnFile;

use super::args::OutputArgs;
use super::status::Clearing;

/// Output is buffered, and shows at most this late.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);

struct Writers {
    terminal: BufWriter<Box<dyn Write + Send>>,
    records: Option<BufWriter<File>>,
    events: Option<BufWriter<File>>,
    timeline: Option<BufWriter<File>>,
}

impl Writers {
    fn flush(&mut self) -> io::Result<()> {
        self.records
            .iter_mut()
            .chain(&mut self.events)
            .chain(&mut self.timeline)
            .try_for_each(Write::flush)?;
        self.terminal.flush()
    }
}

pub struct Streams {
    writers: Arc<Mutex<Writers>>,
    folder: Option<PathBuf>,
    shows_records: bool,
    traces: bool,
}

fn lock(writers: &Mutex<Writers>) -> MutexGuard<'_, Writers> {
    writers.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the folder for this run, and removes an earlier run's files, which must not pass for this one's.
fn prepare(folder: &Path) -> Result<()> {
    guard::lock::alone(folder)?;
    let mut stale = OwnFile::OF_A_RUN.to_vec();
    // A run writes no export, so a file of the user's with such a name can stay.
    for export in OwnFile::EXPORTS {
        if export.is_in(folder)? {
            stale.push(export);
        }
    }
    // A refusal must leave the folder whole.
    stale.iter().try_for_each(|file| file.check(folder))?;
    stale.iter().try_for_each(|file| file.remove(folder))
}

fn write_line(file: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *file, line)?;
    file.write_all(b"\n")
}

impl Streams {
    pub fn open(args: &OutputArgs, traces: bool) -> Result<Self> {
        let terminal: Box<dyn Write + Send> =
            if args.json { Box::new(Clearing(io::stderr())) } else { Box::new(Clearing(io::stdout())) };
        let mut writers =
            Writers { terminal: BufWriter::new(terminal), records: None, events: None, timeline: None };
        if let Some(folder) = &args.out {
            prepare(folder)?;
            writers.records = Some(OwnFile::Records.create(folder)?);
            if traces {
                writers.events = Some(OwnFile::Events.create(folder)?);
                writers.timeline = Some(OwnFile::Timeline.create(folder)?);
            }
        }
        let writers = Arc::new(Mutex::new(writers));
        let watched = Arc::downgrade(&writers);
        thread::spawn(move || {
            // What fails here fails again at the next write or at the close, which report it.
            while watched.upgrade().map(|writers| lock(&writers).flush()).is_some() {
                thread::sleep(FLUSH_INTERVAL);
            }
        });
        Ok(Self {
            writers,
            folder: args.out.clone(),
            shows_records: args.out.is_none() && !args.json,
            traces,
        })
    }

    pub fn flush(&self) -> io::Result<()> {
        self.unless_reader_left(lock(&self.writers).flush())
    }

    pub fn close(self, summary: &str) -> io::Result<()> {
        self.flush()?;
        let Some(folder) = &self.folder else { return Ok(()) };
        OwnFile::Summary.write(folder, summary).map_err(|error| io::Error::other(format!("{error:#}")))
    }

    /// A run that writes files goes on when the terminal's reader leaves.
    fn unless_reader_left(&self, written: io::Result<()>) -> io::Result<()> {
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe && self.folder.is_some() => Ok(()),
            written => written,
        }
    }

    /// `text` is the value if that is a string, and `shown` how people see it.
    fn write_record(
        &self,
        line: RecordLine<impl Serialize>,
        text: Option<&str>,
        shown: impl Display,
    ) -> io::Result<()> {
        let Writers { terminal, records, .. } = &mut *lock(&self.writers);
        records.iter_mut().try_for_each(|file| write_line(file, &line))?;
        let RecordLine { time, actor, name, .. } = line;
        let time = || tidy_text(time);
        self.unless_reader_left(match (name, text) {
            (PRINT, Some(text)) => writeln!(terminal, "[{}] {actor}: {text}", time()),
            _ if self.shows_records || name == PRINT => {
                writeln!(terminal, "[{}] {actor}: {name} = {shown}", time())
            }
            _ => Ok(()),
        })
    }

    fn write_event(&self, iteration: u64, time: f64, event: String) -> io::Result<()> {
        match &mut *lock(&self.writers) {
            Writers { events: Some(file), .. } => write_line(file, &EventLine { iteration, time, event }),
            Writers { terminal, .. } => {
                writeln!(terminal, "[{}] iteration {iteration}: {event}", tidy_text(time))
            }
        }
    }

    fn write_activity(&self, line: RecordLine<impl Serialize>) -> io::Result<()> {
        lock(&self.writers).timeline.iter_mut().try_for_each(|file| write_line(file, &line))
    }

    /// Writes a line from a cluster as it would have been written here.
    pub fn stored(&mut self, line: StoredLine) -> io::Result<()> {
        match line {
            Line::Record { time, actor, name, value, shown } => {
                let text = (name == PRINT && shown.is_none())
                    .then(|| serde_json::from_str::<String>(value.get()).ok())
                    .flatten();
                let line = RecordLine { time, actor: &actor, name: &name, value: &value };
                self.write_record(line, text.as_deref(), shown.as_deref().unwrap_or(value.get()))
            }
            Line::Event { iteration, time, event } => self.write_event(iteration, time, event),
            Line::Activity { time, actor, name, value } => {
                self.write_activity(RecordLine { time, actor: &actor, name: &name, value })
            }
            Line::End { .. } => Ok(()),
        }
    }
}

#[derive(Serialize)]
struct RecordLine<'a, V> {
    time: f64,
    actor: &'a str,
    name: &'a str,
    value: V,
}

#[derive(Serialize)]
struct EventLine {
    iteration: u64,
    time: f64,
    event: String,
}

impl Observer for Streams {
    fn wants_events(&self) -> bool {
        self.traces
    }

    fn record(&mut self, Record { time, actor, name, value, .. }: Record) -> io::Result<()> {
        self.write_record(RecordLine { time, actor, name, value: Json(value) }, value.as_str(), value)
    }

    fn activity(&mut self, Record { time, actor, name, value, .. }: Record) -> io::Result<()> {
        self.write_activity(RecordLine { time, actor, name, value: Json(value) })
    }

    fn event(&mut self, TracedEvent { iteration, time, actor, event, .. }: TracedEvent) -> io::Result<()> {
        if self.traces { self.write_event(iteration, time, format!("{actor}.{event}")) } else { Ok(()) }
    }
}

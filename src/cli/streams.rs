//! Writes a run's output as it comes, to the terminal and to the files of `--out`.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use anyhow::Result;
use serde::Serialize;
use tryst_common::results::PRINT;
use tryst_common::rounding::tidy_text;
use tryst_common::value::Json;
use tryst_coordinator::{Observer, Record, TracedEvent};
use tryst_report::own_files::{OwnFile, lock as folder_lock};

use super::args::OutputArgs;
use super::terminal::ClearsProgress;

/// Output is buffered for speed, and a thread flushes it this often so that a slow run's output still shows.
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

/// The destinations of one run's output.
pub struct Streams {
    writers: Arc<Mutex<Writers>>,
    folder: Option<PathBuf>,
    /// Whether records go to the terminal. What actors print always does.
    shows_records: bool,
    /// Whether notified events are written.
    traces: bool,
}

fn lock(writers: &Mutex<Writers>) -> MutexGuard<'_, Writers> {
    writers.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Locks the folder, and removes an earlier run's files so that they cannot be taken for this run's.
fn lock_and_clear(folder: &Path) -> Result<()> {
    folder_lock::exclusive(folder)?;
    let mut stale = OwnFile::OF_A_RUN.to_vec();
    // An earlier run's exports are stale too. A user's file with such a name can stay, since a run never
    // writes it.
    for export in OwnFile::EXPORTS {
        if export.is_in(folder)? {
            stale.push(export);
        }
    }
    // Check every file before removing any, so that a refusal leaves the folder as it was.
    for file in &stale {
        file.check(folder)?;
    }
    stale.iter().try_for_each(|file| file.remove(folder))
}

fn write_line(file: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *file, line)?;
    file.write_all(b"\n")
}

impl Streams {
    /// Opens the destinations. With `--out`, this removes the earlier run from that folder.
    pub fn open(args: &OutputArgs, traces: bool) -> Result<Self> {
        let terminal: Box<dyn Write + Send> = if args.json {
            Box::new(ClearsProgress(io::stderr()))
        } else {
            Box::new(ClearsProgress(io::stdout()))
        };
        let mut writers =
            Writers { terminal: BufWriter::new(terminal), records: None, events: None, timeline: None };
        if let Some(folder) = &args.out {
            lock_and_clear(folder)?;
            writers.records = Some(OwnFile::Records.create(folder)?);
            if traces {
                writers.events = Some(OwnFile::Events.create(folder)?);
                writers.timeline = Some(OwnFile::Timeline.create(folder)?);
            }
        }
        let writers = Arc::new(Mutex::new(writers));
        let weak_writers = Arc::downgrade(&writers);
        thread::spawn(move || {
            // An error is ignored here. It comes again at the next write or at the close, which report it.
            while weak_writers.upgrade().map(|writers| lock(&writers).flush()).is_some() {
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
        self.ignore_closed_pipe(lock(&self.writers).flush())
    }

    /// Flushes the output, and writes `summary.json` last, which marks the folder as complete.
    pub fn close(self, summary: &str) -> io::Result<()> {
        self.flush()?;
        let Some(folder) = &self.folder else { return Ok(()) };
        OwnFile::Summary.write(folder, summary).map_err(|error| io::Error::other(format!("{error:#}")))
    }

    /// A run that writes files goes on when the reader of its terminal output, such as `head`, has closed the
    /// pipe.
    fn ignore_closed_pipe(&self, written: io::Result<()>) -> io::Result<()> {
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe && self.folder.is_some() => Ok(()),
            written => written,
        }
    }

    /// `text` is the value if that is a string, and `shown` is the value as a terminal shows it.
    pub fn write_record(
        &self,
        line: RecordLine<impl Serialize>,
        text: Option<&str>,
        shown: impl Display,
    ) -> io::Result<()> {
        let Writers { terminal, records, .. } = &mut *lock(&self.writers);
        if let Some(file) = records {
            write_line(file, &line)?;
        }
        let RecordLine { time, actor, name, .. } = line;
        let time = || tidy_text(time);
        self.ignore_closed_pipe(match (name, text) {
            (PRINT, Some(text)) => writeln!(terminal, "[{}] {actor}: {text}", time()),
            _ if self.shows_records || name == PRINT => {
                writeln!(terminal, "[{}] {actor}: {name} = {shown}", time())
            }
            _ => Ok(()),
        })
    }

    pub fn write_event(&self, iteration: u64, time: f64, event: String) -> io::Result<()> {
        match &mut *lock(&self.writers) {
            Writers { events: Some(file), .. } => write_line(file, &EventLine { iteration, time, event }),
            Writers { terminal, .. } => {
                writeln!(terminal, "[{}] iteration {iteration}: {event}", tidy_text(time))
            }
        }
    }

    pub fn write_activity(&self, line: RecordLine<impl Serialize>) -> io::Result<()> {
        match &mut lock(&self.writers).timeline {
            Some(file) => write_line(file, &line),
            None => Ok(()),
        }
    }
}

/// A line of `records.jsonl` or `timeline.jsonl`.
#[derive(Serialize)]
pub struct RecordLine<'a, V> {
    pub time: f64,
    pub actor: &'a str,
    pub name: &'a str,
    pub value: V,
}

/// A line of `events.jsonl`.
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

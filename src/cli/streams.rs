//! Writes a run's output as it comes, to the terminal and to the files of `--out`.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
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

/// How many bytes each file of the output has, if it is written.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Lengths {
    records: Option<u64>,
    events: Option<u64>,
    timeline: Option<u64>,
}

impl Lengths {
    fn by_file(self) -> [(OwnFile, Option<u64>); 3] {
        [(OwnFile::Records, self.records), (OwnFile::Events, self.events), (OwnFile::Timeline, self.timeline)]
    }

    /// Fails unless the folder's files are tryst's own, and at least so long.
    pub fn check(self, folder: &Path) -> Result<()> {
        for (file, length) in self.by_file() {
            let Some(length) = length else { continue };
            let is_whole = file.is_in(folder)? && fs::metadata(folder.join(file.name()))?.len() >= length;
            ensure!(is_whole, "`{}` has lost output that came before it", file.name());
        }
        Ok(())
    }
}

/// A handle on the files of the output, for checkpoints.
pub struct Files(Arc<Mutex<Writers>>);

impl Files {
    /// Puts all the output so far on the disk.
    pub fn make_durable(&self) -> io::Result<Lengths> {
        let Writers { records, events, timeline, .. } = &mut *lock(&self.0);
        let length = |file: &mut Option<BufWriter<File>>| {
            let Some(file) = file else { return io::Result::Ok(None) };
            file.flush()?;
            file.get_ref().sync_data()?;
            Ok(Some(file.get_ref().metadata()?.len()))
        };
        Ok(Lengths { records: length(records)?, events: length(events)?, timeline: length(timeline)? })
    }
}

/// Removes these files, and the exports of an earlier run, so that they cannot be taken for this run's.
fn clear(folder: &Path, mut stale: Vec<OwnFile>) -> Result<()> {
    // A user's file with the name of an export can stay, since a run never writes it.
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

/// Opens a file of the output to go on at this length.
fn reopen(folder: &Path, file: OwnFile, length: u64) -> Result<BufWriter<File>> {
    let path = folder.join(file.name());
    let opened =
        File::options().append(true).open(&path).and_then(|file| file.set_len(length).map(|()| file));
    Ok(BufWriter::new(opened.with_context(|| format!("cannot write `{}`", path.display()))?))
}

fn write_line(file: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *file, line)?;
    file.write_all(b"\n")
}

impl Streams {
    /// Opens the destinations. With `--out`, this removes the earlier run from that folder.
    pub fn open(args: &OutputArgs, traces: bool) -> Result<Self> {
        let mut files = [None, None, None];
        if let Some(folder) = &args.out {
            folder_lock::exclusive(folder)?;
            // The checkpoints go first, so that none outlasts the output that it stands on.
            clear(folder, [&OwnFile::CHECKPOINTS[..], &OwnFile::OF_A_RUN].concat())?;
            let traced = |file: OwnFile| traces.then(|| file.create(folder)).transpose();
            files = [
                Some(OwnFile::Records.create(folder)?),
                traced(OwnFile::Events)?,
                traced(OwnFile::Timeline)?,
            ];
        }
        Ok(Self::of_files(args, traces, files))
    }

    /// Opens the destinations of a run that is resumed, and drops what it wrote after its checkpoint. The folder must
    /// be locked.
    pub fn reopen(args: &OutputArgs, folder: &Path, lengths: Lengths) -> Result<Self> {
        clear(folder, vec![OwnFile::Summary, OwnFile::Graph, OwnFile::Report])?;
        let [records, events, timeline] = lengths
            .by_file()
            .map(|(file, length)| length.map(|length| reopen(folder, file, length)).transpose());
        Ok(Self::of_files(args, lengths.events.is_some(), [records?, events?, timeline?]))
    }

    fn of_files(
        args: &OutputArgs,
        traces: bool,
        [records, events, timeline]: [Option<BufWriter<File>>; 3],
    ) -> Self {
        let terminal: Box<dyn Write + Send> = if args.json {
            Box::new(ClearsProgress(io::stderr()))
        } else {
            Box::new(ClearsProgress(io::stdout()))
        };
        let writers = Writers { terminal: BufWriter::new(terminal), records, events, timeline };
        let writers = Arc::new(Mutex::new(writers));
        let weak_writers = Arc::downgrade(&writers);
        thread::spawn(move || {
            // An error is ignored here. It comes again at the next write or at the close, which report it.
            while weak_writers.upgrade().map(|writers| lock(&writers).flush()).is_some() {
                thread::sleep(FLUSH_INTERVAL);
            }
        });
        Self { writers, folder: args.out.clone(), shows_records: args.out.is_none() && !args.json, traces }
    }

    pub fn files(&self) -> Files {
        Files(self.writers.clone())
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

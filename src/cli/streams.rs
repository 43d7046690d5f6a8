//! Where a run's output goes as it comes: the terminal, and the files of `--out`.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use tryst_common::results::PRINT;
use tryst_common::value::Json;
use tryst_coordinator::{Observer, Record, TracedEvent};

use super::args::RunArgs;
use super::summary::Summary;

const SUMMARY: &str = "summary.json";
const RECORDS: &str = "records.jsonl";
const EVENTS: &str = "events.jsonl";
/// Output is buffered, and shows at most this late.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);

struct Writers {
    terminal: BufWriter<Box<dyn Write + Send>>,
    records: Option<BufWriter<File>>,
    events: Option<BufWriter<File>>,
}

impl Writers {
    fn flush(&mut self) -> io::Result<()> {
        self.records.iter_mut().chain(&mut self.events).try_for_each(Write::flush)?;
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

/// An earlier run's files must not pass for this one's.
fn prepare(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    [SUMMARY, EVENTS].iter().try_for_each(|stale| match fs::remove_file(folder.join(stale)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    })
}

fn write_line(file: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *file, line)?;
    file.write_all(b"\n")
}

impl Streams {
    pub fn open(args: &RunArgs) -> Result<Self> {
        let terminal: Box<dyn Write + Send> =
            if args.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        let mut writers = Writers { terminal: BufWriter::new(terminal), records: None, events: None };
        if let Some(folder) = &args.out {
            let create = |name| File::create(folder.join(name)).map(BufWriter::new);
            let opened = prepare(folder)
                .and_then(|()| Ok((create(RECORDS)?, args.trace.then(|| create(EVENTS)).transpose()?)));
            let (records, events) =
                opened.with_context(|| format!("cannot write to the --out folder `{}`", folder.display()))?;
            (writers.records, writers.events) = (Some(records), events);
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
            traces: args.trace,
        })
    }

    pub fn close(self, summary: &Summary) -> io::Result<()> {
        let mut writers = lock(&self.writers);
        if let Some(folder) = &self.folder {
            let mut file = BufWriter::new(File::create(folder.join(SUMMARY))?);
            summary.write(&mut file)?;
            file.flush()?;
        }
        self.unless_reader_left(writers.flush())
    }

    /// A run that writes files goes on when the terminal's reader leaves.
    fn unless_reader_left(&self, written: io::Result<()>) -> io::Result<()> {
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe && self.folder.is_some() => Ok(()),
            written => written,
        }
    }
}

impl Observer for Streams {
    fn record(&mut self, Record { time, actor, name, value, .. }: Record) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            time: f64,
            actor: &'a str,
            name: &'a str,
            value: Json<'a>,
        }

        let Writers { terminal, records, .. } = &mut *lock(&self.writers);
        if let Some(file) = records {
            write_line(file, &Line { time, actor, name, value: Json(value) })?;
        }
        self.unless_reader_left(match (name, value.as_str()) {
            (PRINT, Some(text)) => writeln!(terminal, "[{time}] {actor}: {text}"),
            _ if self.shows_records || name == PRINT => {
                writeln!(terminal, "[{time}] {actor}: {name} = {value}")
            }
            _ => Ok(()),
        })
    }

    fn event(&mut self, TracedEvent { iteration, time, actor, event, .. }: TracedEvent) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line {
            iteration: u64,
            time: f64,
            event: String,
        }

        if !self.traces {
            return Ok(());
        }
        match &mut *lock(&self.writers) {
            Writers { events: Some(file), .. } => {
                write_line(file, &Line { iteration, time, event: format!("{actor}.{event}") })
            }
            Writers { terminal, .. } => writeln!(terminal, "[{time}] iteration {iteration}: {actor}.{event}"),
        }
    }
}

//! Keeps the end of what a child prints, for the message if it fails.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

const MOST_BYTES: usize = 2000;
const MOST_LINES: usize = 10;
/// How long to wait for the end of the output. A process that has left the child's group could hold it open for ever.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Output {
    tail: Arc<Mutex<VecDeque<u8>>>,
    /// It is disconnected once the output has ended.
    reading: Receiver<()>,
}

impl Output {
    /// Reads on a thread of its own, so that the child never waits to print. With `echoes`, it also copies all to
    /// standard error.
    pub fn follow(mut pipe: PipeReader, echoes: bool) -> io::Result<Self> {
        let tail = Arc::new(Mutex::new(VecDeque::new()));
        let (is_reading, reading) = channel();
        let kept = tail.clone();
        thread::Builder::new().spawn(move || {
            let _is_reading = is_reading;
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = pipe.read(&mut bytes) {
                if echoes {
                    io::stderr().write_all(&bytes[..count]).ok();
                }
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&bytes[..count]);
                let excess = kept.len().saturating_sub(MOST_BYTES);
                kept.drain(..excess);
            }
        })?;
        Ok(Self { tail, reading })
    }

    /// Waits for the output's end. Call it once the child is dead.
    pub fn finish(&self) {
        self.reading.recv_timeout(LAST_WORDS).ok();
    }

    /// The last lines that are not blank, without characters that could steer a terminal.
    pub fn last_lines(&self) -> Vec<String> {
        let mut tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(tail.make_contiguous());
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let last = &lines[lines.len().saturating_sub(MOST_LINES)..];
        last.iter().map(|line| line.replace(char::is_control, " ")).collect()
    }
}

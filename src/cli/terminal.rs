//! Writes to the terminal: results, notes, warnings, and a progress line that is erased before any of those.

use std::io;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whether the progress line is on the screen.
static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// A program that drives the command, as the Python package does, sets this variable to get each progress line.
static PRINTS_PROGRESS_LINES: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("TRYST_PROGRESS_LINES").is_some());

/// Replaces the progress line, if standard error is a terminal. The text is cut short, since a line that
/// wrapped could not be erased.
pub fn show_progress(line: &str) {
    let mut terminal = io::stderr().lock();
    if *PRINTS_PROGRESS_LINES {
        terminal.write_all(format!("progress: {line}\n").as_bytes()).ok();
    } else if terminal.is_terminal() {
        IS_SHOWN.store(true, Ordering::Relaxed);
        write!(terminal, "\r{line:.78}\x1b[K").ok();
    }
}

/// Erases the progress line. Call this before any other output.
pub fn clear_progress() {
    if IS_SHOWN.swap(false, Ordering::Relaxed) {
        write!(io::stderr(), "\r\x1b[K").ok();
    }
}

/// Prints a warning on standard error.
pub fn warn(warning: String) {
    clear_progress();
    writeln!(io::stderr(), "warning: {warning}").ok();
}

/// A writer to the terminal that erases the progress line before each write.
pub struct ClearsProgress<W>(pub W);

impl<W: Write> Write for ClearsProgress<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        clear_progress();
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Prints a note on standard error.
pub fn note(text: impl std::fmt::Display) {
    clear_progress();
    writeln!(io::stderr(), "note: {text}").ok();
}

/// Prints to standard output. A closed pipe is no error here, since the exit status must still tell how
/// the run ended.
pub fn print(text: &str) -> io::Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

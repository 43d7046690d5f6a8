//! Using the command as a user would.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value as Json;
use tempfile::TempDir;
use tryst::Loader;

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected {wanted:?} in {text:?}");
}

/// A folder in which to use the command.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn loader(&self, name: &str) -> Loader {
        Loader::file(self.path(name))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The text of each file in a folder, by its name.
    pub fn contents(&self, folder: &str) -> BTreeMap<String, String> {
        let files = self.path(folder).read_dir().unwrap().map(Result::unwrap);
        files
            .map(|file| {
                (
                    file.file_name().into_string().unwrap(),
                    String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into(),
                )
            })
            .collect()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tryst"));
        command.args(line.split_whitespace()).current_dir(self.path(""));
        // The user's own key stays as it is.
        command.env("XDG_STATE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command
    }

    pub fn tryst(&self, line: &str) -> Ran {
        run_to_end(&mut self.command(line))
    }

    #[track_caller]
    pub fn succeed(&self, line: &str) {
        let ran = self.tryst(line);
        assert_eq!(ran.status, Some(0), "{line}: {ran:?}");
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: status.code(), stdout, stderr }
    }
}

impl Ran {
    pub fn summary(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    /// The summary without its `run` table, which tells where the run was made and how long it took.
    pub fn result(&self) -> Json {
        let mut summary = self.summary();
        summary.as_object_mut().unwrap().shift_remove("run").unwrap();
        summary
    }
}

/// Runs a command. The deadline only keeps one that never ends from hanging the tests.
pub fn run_to_end(command: &mut Command) -> Ran {
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (process, (sender, receiver)) = (child.id(), mpsc::channel());
    thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    let Ok(output) = receiver.recv_timeout(Duration::from_secs(300)) else {
        signal(process, libc::SIGKILL);
        panic!("{command:?} did not end: {:?}", receiver.recv_timeout(Duration::from_secs(5)).map(Ran::from));
    };
    output.into()
}

/// The process id of the child whose command line matches, once there is one.
pub fn child_of(parent: u32, pattern: &str) -> u32 {
    until(pattern, || {
        let found = Command::new("pgrep").args(["-P", &parent.to_string(), "-f", pattern]).output();
        Ran::from(found.expect("the tests need `pgrep`")).stdout.trim().parse().ok()
    })
}

pub fn signal(process: u32, signal: i32) {
    // SAFETY: it only sends a signal, to a process that this test started.
    assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
}

/// Waits for a condition. The deadline only keeps a failure from hanging.
#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(90), "waited in vain for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// The status code and the body of the answer, or `None` if the server cannot be reached.
pub fn http_get(address: &str, path: &str) -> Option<(u16, String)> {
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut reply)).ok()?;
    Some((reply.get(9..12)?.parse().ok()?, reply.split_once("\r\n\r\n")?.1.to_owned()))
}

/// The value of a series, which is a metric's name with its labels as `/metrics` writes them.
pub fn metric(address: &str, series: &str) -> Option<f64> {
    http_get(address, "/metrics")?
        .1
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

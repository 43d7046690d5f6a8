//! Makes calls of an FMU's library, in batches, through the program in `host.c`.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tryst_common::value::MAX_WEIGHT;
use tryst_node::api::Actor;

use crate::child::{Child, Folder, Watch};

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/fmu-host"));
/// The room for a function's name in `struct call`.
const LONGEST_NAME: usize = 47;
/// The most bytes that one batch may be answered with. An FMU's state is the largest answer.
const LARGEST_REPLY: usize = 16 * MAX_WEIGHT;
const STATUSES: [&str; 5] = ["OK", "Warning", "Discard", "Error", "Fatal"];

/// The signature of a function, as the letter by which `host.c` knows it.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Shape {
    Instantiate = b'i',
    Begin = b'b',
    /// It takes only the instance.
    Plain = b'p',
    Free = b'f',
    SetNumbers = b's',
    GetNumbers = b'g',
    SetTexts = b'S',
    GetTexts = b'G',
    Step = b'd',
    Update = b'u',
    /// The host keeps one state. This and the shapes below act on it.
    KeepState = b'k',
    Rewind = b'r',
    StateSize = b'z',
    WriteState = b'w',
    LoadState = b'l',
}

/// The arguments of a call, of which each shape uses some.
#[derive(Default)]
pub struct Arguments<'a> {
    pub reference: u32,
    pub count: u32,
    pub data: &'a [u8],
}

pub struct Host {
    pub child: Child,
    /// `fmi2` or `fmi3`, with which each function's name begins.
    prefix: &'static str,
    /// The calls that have not been sent yet, and their functions.
    batch: Vec<u8>,
    functions: Vec<String>,
}

impl Host {
    pub fn start(
        folder: Folder,
        library: &Path,
        prefix: &'static str,
        watch: Watch,
        actor: &Actor,
    ) -> Result<Self> {
        let mut command = Command::new(folder.add("tryst-fmu", PROGRAM)?);
        command.arg(library);
        // The libraries that an FMU depends on lie beside its own.
        let inherited = std::env::var_os("LD_LIBRARY_PATH").filter(|paths| !paths.is_empty());
        let paths =
            inherited.iter().flat_map(std::env::split_paths).chain(library.parent().map(Path::to_owned));
        command.env("LD_LIBRARY_PATH", std::env::join_paths(paths)?);
        let child = Child::start("the FMU".to_owned(), command, folder, watch, actor)?;
        Ok(Self { child, prefix, batch: Vec::new(), functions: Vec::new() })
    }

    /// Adds a call to the batch. `function` lacks its prefix.
    pub fn queue(&mut self, shape: Shape, function: &str, Arguments { reference, count, data }: Arguments) {
        let function = format!("{}{function}", self.prefix);
        let mut name = [0; LONGEST_NAME];
        name[..function.len()].copy_from_slice(function.as_bytes());
        let size = data.len().next_multiple_of(8);
        self.batch.push(shape as u8);
        self.batch.extend(name);
        self.batch.extend([reference, count].map(u32::to_ne_bytes).as_flattened());
        self.batch.extend((size as u64).to_ne_bytes());
        self.batch.extend(data);
        self.batch.resize(self.batch.len() + size - data.len(), 0);
        self.functions.push(function);
    }

    pub fn queue_bare(&mut self, shape: Shape, function: &str) {
        self.queue(shape, function, Arguments::default());
    }

    /// Makes the calls, and gives the answers of the last `count`.
    pub fn answers(&mut self, count: usize) -> Result<Vec<Vec<u8>>> {
        let functions = std::mem::take(&mut self.functions);
        self.child.send(&[&(self.batch.len() as u64).to_ne_bytes(), &*self.batch].concat())?;
        self.batch.clear();
        let mut reply = Vec::new();
        while word(&reply, 0).is_none_or(|size| reply.len() - 8 < size) {
            if reply.len() > LARGEST_REPLY {
                return Err(self
                    .child
                    .failure(format_args!("gave more than {} MiB at once", LARGEST_REPLY >> 20)));
            } else if !self.child.receive(&mut reply)? {
                return Err(self.child.death());
            }
        }

        let mut rest = &reply[8..];
        let mut answers = Vec::new();
        for (position, function) in functions.iter().enumerate() {
            let parts = word(rest, 1).and_then(|size| rest[16..].split_at_checked(size));
            let (Some(status), Some((answer, later))) = (word(rest, 0), parts) else {
                return Err(self.child.failure("has written to its standard input"));
            };
            if status > 1 {
                let status = STATUSES.get(status).unwrap_or(&"a status that FMI lacks");
                return Err(self.child.failure(format_args!("answered `{function}` with {status}")));
            }
            if position + count >= functions.len() {
                answers.push(answer.to_vec());
            }
            rest = later;
        }
        Ok(answers)
    }

    /// Makes the calls, and gives the last one's answer.
    pub fn answer(&mut self) -> Result<Vec<u8>> {
        Ok(self.answers(1)?.pop().unwrap_or_default())
    }
}

/// The 64-bit word at a position, counted in words.
pub fn word(bytes: &[u8], position: usize) -> Option<usize> {
    bytes.as_chunks().0.get(position).map(|&word| u64::from_ne_bytes(word) as usize)
}

//! Starts a program, and exchanges lines with it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Error, Result, bail, ensure};
use tryst_common::value::MAX_WEIGHT;
use tryst_node::api::{Actor, ParamError, Params, Value};

use super::protocol::Line;
use crate::child::{Child, Folder, Watch};

pub struct Connection {
    pub child: Child,
    /// What the program has sent. The first `consumed` bytes have been read as lines.
    received: Vec<u8>,
    consumed: usize,
}

/// The words of the parameter `command`.
fn command(params: &Params) -> Result<Vec<String>> {
    let given = params.own().require::<Value>("command")?;
    let words = given.as_table().map_or(std::slice::from_ref(&given), |table| table.list());
    let words: Vec<_> =
        words.iter().map(|word| word.as_str().map_or_else(|| word.to_string(), str::to_owned)).collect();
    ensure!(
        !words.is_empty(),
        ParamError::new("command", "give the program and its arguments, as in [\"./cpu\", \"4\"]")
    );
    Ok(words)
}

/// The words of the command that name files of the model, which travel with it.
pub fn files(params: &Params) -> Result<Vec<String>> {
    let mut files: Vec<String> = Vec::new();
    for (position, word) in command(params)?.into_iter().enumerate() {
        // An argument with a slash may be anything, but a program with one is a path.
        let is_program = position == 0 && word.contains('/') && !word.starts_with('/');
        if !(is_program || word.starts_with("./") || word.starts_with("../")) || files.contains(&word) {
            continue;
        }
        if let Some(twin) =
            files.iter().find(|other| Path::new(other).file_name() == Path::new(&word).file_name())
        {
            let problem =
                format!("`{twin}` and `{word}` are copied into one folder, so they need different names");
            bail!(ParamError::new("command", problem));
        }
        files.push(word);
    }
    Ok(files)
}

impl Connection {
    pub fn open(actor: &Actor) -> Result<Self> {
        let params = actor.params();
        let words = command(&params)?;
        let folder = Folder::new()?;
        let mut copies = BTreeMap::new();
        for file in files(&params)? {
            let copy = folder.add(&file, &params.file(&file)?)?;
            copies.insert(file, OsString::from(copy));
        }
        let argument = |word: &String| copies.get(word).cloned().unwrap_or_else(|| word.into());
        let mut command = Command::new(argument(&words[0]));
        command.args(words[1..].iter().map(argument)).env("SC_COPYRIGHT_MESSAGE", "DISABLE");
        let name = format!("the program `{}`", words.join(" "));
        let child = Child::start(name, command, folder, Watch::read(&params)?, actor)?;
        Ok(Self { child, received: Vec::new(), consumed: 0 })
    }

    /// Waits for the program's next line. Gives `None` if it has closed its socket.
    pub fn next_line(&mut self) -> Result<Option<Line>> {
        let mut searched = self.consumed;
        loop {
            if let Some(offset) = self.received[searched..].iter().position(|&byte| byte == b'\n') {
                let text = String::from_utf8_lossy(&self.received[self.consumed..searched + offset]);
                self.consumed = searched + offset + 1;
                return Line::parse(&text).map(Some).map_err(|error: Error| {
                    let start: String = text.chars().take(80).collect();
                    self.child.failure(format_args!("sent the line {start:?}, but {error:#}"))
                });
            }
            self.received.drain(..self.consumed);
            self.consumed = 0;
            searched = self.received.len();
            if searched > MAX_WEIGHT {
                return Err(self
                    .child
                    .failure(format_args!("sent a line of more than {} MiB", MAX_WEIGHT >> 20)));
            } else if !self.child.receive(&mut self.received)? {
                return Ok(None);
            }
        }
    }
}

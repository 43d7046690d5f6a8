//! Real-time tasks, buses and dataflow, the files of other tools that describe them, and the verdicts on them.
//!
//! The expected figures are worked out by hand, or come from the source that a test names.

mod amalthea;
mod bounds;
mod buses;
mod chains;
mod dataflow;
mod dbc;
mod locks;
mod random_sets;
mod requirements;
mod sdf3;
mod tasks;
mod traces;

use std::collections::BTreeMap;
use std::path::PathBuf;

use tryst::{Loader, Model};
use tryst_runtime::model::ModelInternals;

use crate::network::{Run, in_one_process};
use crate::support::{Desk, assert_has, project};

/// A model with a line for each actor, `NAME KIND [RESOURCE]: PARAMS`. More sections may be added to its end.
fn system(stop_time: impl std::fmt::Display, lines: &str) -> String {
    let (mut mapping, mut actors) = (Vec::new(), String::new());
    for line in lines.lines().filter(|line| !line.trim().is_empty()) {
        let (head, params) = line.split_once(':').unwrap_or((line, ""));
        let words: Vec<_> = head.split_whitespace().collect();
        mapping.extend(words[2..].iter().map(|resource| format!("{} {resource}", words[0])));
        actors += &format!("{} = {{ kind = '{}', params = {{ {params} }} }}\n", words[0], words[1]);
    }
    format!("[model]\nstop_time = {stop_time}\nmapping = {mapping:?}\n[actors]\n{actors}")
}

fn example(name: &str) -> Loader {
    Loader::file(project("configs/realtime").join(name))
}

pub fn field_file(name: &str) -> PathBuf {
    project("../shared/field").join(name)
}

/// Each task's bound, or why it has none.
fn bounds_of(model: &Model) -> BTreeMap<String, Result<f64, String>> {
    let analysis = tryst_analysis::analyse(model.spec(), 1_000_000_000);
    analysis.tasks.into_iter().map(|task| (task.name, task.response)).collect()
}

impl Run {
    fn max(&self, statistic: &str) -> f64 {
        assert_eq!(self.outcome.error, None);
        self.outcome.stats[statistic].max()
    }

    fn sum(&self, statistic: &str) -> f64 {
        self.outcome.stats[statistic].sum()
    }

    fn worst<const N: usize>(&self, tasks: [&str; N]) -> [f64; N] {
        tasks.map(|task| self.max(&format!("{task}.response")))
    }
}

#[track_caller]
fn assert_close(found: f64, wanted: f64) {
    assert!((found - wanted).abs() <= 1e-9 * wanted.abs(), "{found} is not {wanted}");
}

#[track_caller]
fn assert_refused(name: &str, text: &str, line: u32, words: &str) {
    let mistake = Desk::new().with(name, text).loader(name).load().err().expect(words);
    assert_has(&mistake.message, words);
    assert_eq!(mistake.line, Some(line), "{mistake}");
}

/// Checks that the TOML which `tryst import` writes gives the figures and the warnings of the file itself.
fn assert_import_runs_alike(file: PathBuf, options: &str) {
    let name = file.file_name().unwrap().to_str().unwrap();
    let desk = Desk::new().with(name, std::fs::read(&file).unwrap());
    let imported = desk.tryst(&format!("import {name} {options}"));
    assert_eq!(imported.status, Some(0), "{imported:?}");
    let desk = desk.with("imported.toml", imported.stdout);
    let direct = desk.tryst(&format!("run {name} {options} --json")).result();
    let converted = desk.tryst("run imported.toml --json").result();
    for key in ["time", "stats", "requirements", "tasks", "warnings"] {
        assert_eq!(converted[key], direct[key], "{key} of {name}");
    }
    assert!(direct["stats"].as_object().is_some_and(|stats| !stats.is_empty()));
}

/// Checks that a file gives the same figures however an editor has saved it.
fn assert_any_saving_runs_alike(name: &str) {
    let text = std::fs::read_to_string(project("configs/realtime").join(name)).unwrap();
    let clean = in_one_process(&example(name).load().unwrap()).outcome.stats;
    let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let savings: [Vec<u8>; 4] =
        [format!("\u{feff}{text}").into(), text.replace('\n', "\r\n").into(), text.trim_end().into(), utf16];
    for (saving, name) in savings.iter().zip([name, name, &name.to_uppercase(), name]) {
        let model = Desk::new().with(name, saving).loader(name).load().unwrap();
        assert_eq!(in_one_process(&model).outcome.stats, clean);
    }
}

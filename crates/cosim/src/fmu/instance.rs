//! A running FMU. This has the order of calls that FMI prescribes, and the differences between FMI 2 and 3.

use std::collections::BTreeSet;
use std::env::consts::{ARCH, DLL_EXTENSION, OS};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::{Deserialize, Serialize};
use tryst_common::mistake;
use tryst_node::api::{Actor, Value};

use super::description::Role;
use super::host::{Arguments, Host, Shape, word};
use super::settings::Settings;
use crate::child::Folder;

/// The most rounds of updates at one event.
const MOST_UPDATES: usize = 10_000;
const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

/// What the FMU has said of its own course. Times are in seconds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Course {
    /// How far it has been stepped.
    pub time: f64,
    /// Whether an event at that time has yet to be handled.
    pub has_event: bool,
    pub next_event: Option<f64>,
    /// Whether it wants no more steps.
    pub has_ended: bool,
}

pub struct Instance {
    host: Host,
    settings: Rc<Settings>,
    pub step_in_seconds: f64,
    pub course: Course,
}

impl Instance {
    /// Starts the FMU, and takes it through its initialisation.
    pub fn start(settings: Rc<Settings>, step_in_seconds: f64, actor: &Actor) -> Result<Self> {
        let description = &settings.description;
        let library = library_for_this_machine(&settings)?;
        let folder = Folder::new()?;
        let unpacked = folder.path().join("fmu");
        settings.archive.clone().unpack(&unpacked)?;
        let resources = unpacked.join("resources");
        let resources = resources.as_os_str().as_bytes();
        let (prefix, function, resources) = if description.is_fmi3 {
            ("fmi3", "InstantiateCoSimulation", [resources, b"/"].concat())
        } else {
            (
                "fmi2",
                "Instantiate",
                format!("file://{}", percent_encode(resources, ESCAPED_IN_URI)).into_bytes(),
            )
        };
        let mut host = Host::start(folder, &unpacked.join(library), prefix, settings.watch, actor)?;
        let data = [actor.name().as_bytes(), description.token.as_bytes(), &resources, b""].join(&0);
        let flags = u32::from(description.has_event_mode) | u32::from(description.has_variable_step) << 1;
        host.queue(Shape::Instantiate, function, Arguments { count: flags, data: &data, reference: 0 });
        let mut instance = Self { host, settings, step_in_seconds, course: Course::default() };
        instance.initialise()?;
        Ok(instance)
    }

    fn initialise(&mut self) -> Result<()> {
        let settings = self.settings.clone();
        let has_role =
            |role| settings.starts.iter().any(|&(variable, _)| settings.variable(variable).role == role);
        if has_role(Role::Structural) {
            self.host.queue_bare(Shape::Plain, "EnterConfigurationMode");
            self.set_starts(|role| role == Role::Structural)?;
            self.host.queue_bare(Shape::Plain, "ExitConfigurationMode");
        }
        self.set_starts(|role| !matches!(role, Role::Structural | Role::Input))?;
        if settings.description.is_fmi3 {
            self.host.queue_bare(Shape::Begin, "EnterInitializationMode");
        } else {
            self.host.queue_bare(Shape::Begin, "SetupExperiment");
            self.host.queue_bare(Shape::Plain, "EnterInitializationMode");
        }
        self.set_starts(|role| role == Role::Input)?;
        self.host.queue_bare(Shape::Plain, "ExitInitializationMode");
        if settings.description.has_event_mode {
            self.leave_event_mode()
        } else {
            self.host.answer().map(drop)
        }
    }

    fn set_starts(&mut self, is_due: fn(Role) -> bool) -> Result<()> {
        let settings = self.settings.clone();
        let mut due =
            settings.starts.iter().filter(|&&(variable, _)| is_due(settings.variable(variable).role));
        due.try_for_each(|(variable, value)| self.queue_set(*variable, value))
    }

    fn queue_set(&mut self, variable: usize, value: &Value) -> Result<()> {
        let length = self.settings.length(variable)?;
        let variable = self.settings.variable(variable);
        let data =
            variable.ty.encode(value, length).with_context(|| format!("cannot set `{}`", variable.name))?;
        let shape = if variable.ty.is_text() { Shape::SetTexts } else { Shape::SetNumbers };
        let arguments =
            Arguments { reference: variable.reference, count: length.unwrap_or(1) as u32, data: &data };
        self.host.queue(shape, &format!("Set{}", variable.ty.name), arguments);
        Ok(())
    }

    /// Sets an input or a tunable parameter.
    pub fn set(&mut self, variable: usize, value: &Value) -> Result<()> {
        // An FMU that has an event mode takes a discrete change only there.
        if self.settings.description.has_event_mode && !self.settings.variable(variable).is_continuous {
            self.host.queue_bare(Shape::Plain, "EnterEventMode");
            self.queue_set(variable, value)?;
            return self.leave_event_mode();
        }
        self.queue_set(variable, value)?;
        // If the FMU refuses the value, the run must fail now and not at the next step.
        self.host.answer().map(drop)
    }

    pub fn get(&mut self, variables: &[usize]) -> Result<Vec<Value>> {
        let mut forms = Vec::new();
        for &variable in variables {
            let length = self.settings.length(variable)?;
            let variable = self.settings.variable(variable);
            let shape = if variable.ty.is_text() { Shape::GetTexts } else { Shape::GetNumbers };
            let arguments =
                Arguments { reference: variable.reference, count: length.unwrap_or(1) as u32, data: &[] };
            self.host.queue(shape, &format!("Get{}", variable.ty.name), arguments);
            forms.push((variable.ty, length));
        }
        let answers = self.host.answers(variables.len())?.into_iter().zip(forms);
        answers
            .map(|(bytes, (ty, length))| ty.decode(&bytes, length).context("the FMU gave a broken value"))
            .collect()
    }

    /// Takes one step towards a later time. It ends earlier if the FMU meets an event.
    pub fn step(&mut self, until: f64) -> Result<()> {
        let mut length = until - self.course.time;
        // The difference of two times varies in its last digit, which an FMU with a fixed step may refuse.
        if !self.settings.description.has_variable_step {
            length = self.step_in_seconds;
        }
        let data = [self.course.time, length].map(f64::to_ne_bytes);
        self.host.queue(
            Shape::Step,
            "DoStep",
            Arguments { data: data.as_flattened(), ..Arguments::default() },
        );
        let (has_event, has_ended, early_time) = self.flags_and_time()?;
        self.course.time = early_time.map_or(until, |time| time.max(self.course.time).min(until));
        self.course.has_event = has_event && self.settings.description.has_event_mode;
        self.course.has_ended = has_ended;
        Ok(())
    }

    pub fn handle_event(&mut self) -> Result<()> {
        self.host.queue_bare(Shape::Plain, "EnterEventMode");
        self.leave_event_mode()
    }

    fn leave_event_mode(&mut self) -> Result<()> {
        self.course.has_event = false;
        for _ in 0..MOST_UPDATES {
            self.host.queue_bare(Shape::Update, "UpdateDiscreteStates");
            let is_unsettled;
            (is_unsettled, self.course.has_ended, self.course.next_event) = self.flags_and_time()?;
            if self.course.has_ended {
                return Ok(());
            } else if !is_unsettled {
                self.host.queue_bare(Shape::Plain, "EnterStepMode");
                return Ok(());
            }
        }
        Err(self
            .host
            .child
            .failure(format_args!("has not settled after {MOST_UPDATES} updates at one event")))
    }

    /// The answer to a step or an update: two flags, and a time if a third flag says so.
    fn flags_and_time(&mut self) -> Result<(bool, bool, Option<f64>)> {
        let answer = self.host.answer()?;
        let &[first, second, third, time] = answer.as_chunks().0 else {
            bail!("the FMU gave a broken answer")
        };
        let [first, second, has_time] = [first, second, third].map(|flag| f64::from_ne_bytes(flag) != 0.0);
        Ok((first, second, has_time.then(|| f64::from_ne_bytes(time))))
    }

    fn queue_on_state(&mut self, shape: Shape, verb: &str, ending: &str, arguments: Arguments) {
        let state = if self.settings.description.is_fmi3 { "FMUState" } else { "FMUstate" };
        self.host.queue(shape, &format!("{verb}{state}{ending}"), arguments);
    }

    /// Has the FMU keep its present state, in place of the last one.
    pub fn keep_state(&mut self) {
        self.queue_on_state(Shape::KeepState, "Get", "", Arguments::default());
    }

    /// Goes back to the state that was kept, at which the FMU had this course.
    pub fn rewind(&mut self, course: Course) {
        self.queue_on_state(Shape::Rewind, "Set", "", Arguments::default());
        self.course = course;
    }

    /// The state that was kept, as bytes.
    pub fn write_state(&mut self) -> Result<Vec<u8>> {
        self.queue_on_state(Shape::StateSize, "Serialized", "Size", Arguments::default());
        let size = word(&self.host.answer()?, 0).and_then(|size| u32::try_from(size).ok());
        let count = size.context("the FMU's state is too large to save")?;
        self.queue_on_state(Shape::WriteState, "Serialize", "", Arguments { count, ..Arguments::default() });
        let mut bytes = self.host.answer()?;
        bytes.truncate(count as usize);
        Ok(bytes)
    }

    pub fn load_state(&mut self, data: &[u8], course: Course) {
        let verb = if self.settings.description.is_fmi3 { "Deserialize" } else { "DeSerialize" };
        self.queue_on_state(
            Shape::LoadState,
            verb,
            "",
            Arguments { count: data.len() as u32, data, reference: 0 },
        );
        self.rewind(course);
    }
}

/// An FMU may write files as it ends. The run's result is settled by then, so a failure is of no account.
impl Drop for Instance {
    fn drop(&mut self) {
        if !self.host.child.is_killed() {
            self.host.queue_bare(Shape::Plain, "Terminate");
            self.host.queue_bare(Shape::Free, "FreeInstance");
            self.host.answer().ok();
        }
    }
}

/// The path of the FMU's library within its archive.
fn library_for_this_machine(Settings { archive, description, .. }: &Settings) -> Result<PathBuf> {
    let system = if OS == "macos" { "darwin" } else { OS };
    let mut platforms = vec![format!("{ARCH}-{system}")];
    // FMI 2 names only the width of a word, and on Linux that has come to mean x86.
    if !description.is_fmi3 && (ARCH == "x86_64" || OS == "macos") {
        platforms.insert(0, format!("{system}64"));
    }
    let library = format!("{}.{DLL_EXTENSION}", description.identifier);
    let mut paths = platforms.iter().map(|platform| Path::new("binaries").join(platform).join(&library));
    paths.find(|path| archive.files().any(|own| own == path)).with_context(|| {
        let folders =
            archive.files().filter_map(|path| path.strip_prefix("binaries").ok()?.iter().next()?.to_str());
        let folders: BTreeSet<_> = folders.collect();
        let has = if folders.is_empty() { "none at all".to_owned() } else { mistake::list(folders) };
        format!("the FMU has no binary for this machine, `binaries/{}/{library}`; it has {has}", platforms[0])
    })
}

//! The kind `fmu`. This file has its ports, and each module below uses only those after it:
//!
//! | module | job |
//! |---|---|
//! | `stepping` | keeps the FMU's time in step with the model's |
//! | `instance` | calls the FMU in the order that FMI prescribes |
//! | `settings` | reads the actor's parameters |
//! | `description`, `archive`, `values` | read the FMU's file, and convert values |
//! | `host` | reaches the process that has the FMU's library |

mod archive;
mod description;
mod host;
mod instance;
mod settings;
mod stepping;
mod values;

use std::rc::Rc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tryst_node::api::{Actor, Choice, Chosen, Kind, Policy, Port, SamplesHandle, Value};

use self::settings::Settings;
use self::stepping::Stepping;
use crate::child::unless_interrupted;

pub fn kind() -> Kind {
    Kind::configured("fmu", Settings::read, |actor, settings| unless_interrupted(run(actor, Rc::new(settings))))
        .reads_files(|params| Ok(vec![params.own().require("file")?]))
        .outlines(|params| Ok(Settings::read(params)?.outline()))
        .events(&[])
        .needs_trust()
        .saves_state()
        .about("Runs the co-simulation FMU in `file`, and sends its outputs every `step`. Its variables are its ports and parameters.")
}

/// A value that a receiver has not taken yet.
#[derive(Clone, Serialize, Deserialize)]
struct Offer {
    /// A position in [`Fmu::outputs`].
    output: usize,
    channel: usize,
    value: Value,
}

struct Fmu {
    actor: Actor,
    settings: Rc<Settings>,
    stepping: Stepping,
    /// The ports that have channels, each with its variable.
    inputs: Vec<(Port, usize)>,
    outputs: Vec<(Port, usize)>,
    /// The number of channels on each of `outputs`.
    widths: Vec<usize>,
    offers: Vec<Offer>,
    dropped: SamplesHandle,
}

async fn run(mut actor: Actor, settings: Rc<Settings>) -> Result<()> {
    let connected = |are_inputs| settings.ports(are_inputs).filter(|(name, _)| actor.width(name) > 0);
    let ports = |are_inputs| {
        connected(are_inputs)
            .map(|(name, variable)| Ok((actor.port(name)?, variable)))
            .collect::<Result<Vec<_>>>()
    };
    let (inputs, outputs) = (ports(true)?, ports(false)?);
    // Such a send would wait for the bus, and the FMU would fall behind the model's time.
    if let Some((port, _)) = connected(false).find(|(name, _)| actor.is_mapped(name)) {
        bail!(
            "an FMU cannot wait for a bus, so its port `{port}` cannot be mapped; give the channel a `via`"
        );
    }
    let widths = connected(false).map(|(name, _)| actor.width(name)).collect();
    let stepping = Stepping::start(settings.clone(), !inputs.is_empty(), &actor)?;
    let dropped = actor.samples_handle(&format!("{}.dropped", actor.group()));
    let restored = actor.restored()?;
    let mut fmu = Fmu { actor, settings, stepping, inputs, outputs, widths, offers: Vec::new(), dropped };
    match restored {
        Some((saved, offers)) => {
            fmu.stepping.restore(saved);
            fmu.offers = offers;
        }
        None => fmu.sample().await?,
    }
    while !(fmu.stepping.has_ended() && fmu.offers.is_empty()) {
        let stop = if fmu.stepping.has_ended() { None } else { Some(fmu.stepping.next_stop()?) };
        match fmu.wait(stop).await {
            Ok(chosen) => fmu.react(chosen).await?,
            Err(error) if fmu.actor.is_resuming() => {
                fmu.actor.save(error, &(fmu.stepping.save()?, &fmu.offers))?
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl Fmu {
    /// Waits for a receiver, an input or the tick `stop`. A plant does not stand still for a receiver that is late.
    async fn wait(&mut self, stop: Option<u64>) -> Result<Option<Chosen>> {
        let mut choice = Choice::new().policy(Policy::Priority).until(stop);
        for Offer { output, channel, value } in &self.offers {
            choice = choice.send(self.outputs[*output].0.channel(*channel), value.clone());
        }
        for &(port, _) in &self.inputs {
            choice = choice.recv(port);
        }
        self.actor.idle();
        self.actor.choose(choice).await
    }

    async fn react(&mut self, chosen: Option<Chosen>) -> Result<()> {
        let now = self.actor.tick();
        match chosen {
            Some(Chosen { branch, .. }) if branch < self.offers.len() => {
                self.offers.remove(branch);
                self.actor.add_sample(&self.dropped, 0.0)
            }
            Some(Chosen { branch, value, .. }) => {
                self.stepping.set(self.inputs[branch - self.offers.len()].1, value, now)
            }
            None => {
                self.stepping.arrive(now)?;
                self.sample().await?;
                self.stepping.set_held_inputs()
            }
        }
    }

    /// Reads the outputs. They take the place of any that were not taken.
    async fn sample(&mut self) -> Result<()> {
        let _unsaved = self.actor.unsaved();
        let offered = self.outputs.iter().map(|&(_, variable)| variable);
        let variables: Vec<_> = offered.chain(self.settings.recorded.iter().copied()).collect();
        let mut values = self.stepping.instance.get(&variables)?.into_iter();
        for _ in self.offers.drain(..) {
            self.actor.add_sample(&self.dropped, 1.0)?;
        }
        for (output, (&width, value)) in self.widths.iter().zip(&mut values).enumerate() {
            self.offers.extend((0..width).map(|channel| Offer { output, channel, value: value.clone() }));
        }
        for (&variable, value) in self.settings.recorded.iter().zip(values) {
            self.actor.record(&self.settings.variable(variable).name, value).await?;
        }
        Ok(())
    }
}

/// The names of the variables that an FMU lets a model set before the run.
pub fn settable_names(fmu: std::sync::Arc<[u8]>) -> Result<Vec<String>> {
    let description = description::Description::parse(archive::Archive::open(fmu)?.description()?)?;
    let settable = description.variables.into_iter().filter(|variable| variable.start.is_some());
    Ok(settable.map(|variable| variable.name).collect())
}

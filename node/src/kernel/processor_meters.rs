//! The statistics of a processor, a bus or a memory.

use tryst_common::time::Ticks;

use crate::Actor;
use crate::kernel::{Kernel, LevelId, Pid, SamplesId};

pub struct Meters {
    cores: u32,
    /// Of each core, while it is busy and while it is idle.
    power: [f64; 2],
    utilisation: LevelId,
    /// Its own, and the whole model's.
    energy: [LevelId; 2],
    response: SamplesId,
    missed: SamplesId,
}

impl Meters {
    pub fn new(actor: &Actor, cores: u32, power: [f64; 2]) -> Self {
        let own = |figure: &str| format!("{}.{figure}", actor.name());
        let meters = Self {
            cores,
            power,
            utilisation: actor.level_id(&own("utilisation")),
            energy: [actor.level_id(&own("energy")), actor.level_id("energy")],
            response: actor.samples_id(&own("response")),
            missed: actor.samples_id(&own("missed")),
        };
        actor.with_kernel(|kernel, pid| meters.load(kernel, pid, 0));
        meters
    }

    pub(super) fn start(kernel: &mut Kernel, pid: Pid, cores: u32, power: [f64; 2]) -> Self {
        let name = kernel.model().name(kernel.actor_of(pid));
        let own = |figure: &str| format!("{name}.{figure}");
        let meters = Self {
            cores,
            power,
            utilisation: kernel.level_id(pid, &own("utilisation")),
            energy: [kernel.level_id(pid, &own("energy")), kernel.level_id(pid, "energy")],
            response: kernel.samples_id(pid, &own("response")),
            missed: kernel.samples_id(pid, &own("missed")),
        };
        meters.load(kernel, pid, 0);
        meters
    }

    pub fn cores(&self) -> u32 {
        self.cores
    }

    pub fn load(&self, kernel: &mut Kernel, pid: Pid, busy: u32) {
        kernel.set_usage(pid, self.utilisation, busy.into(), self.cores.into());
        if self.power != [0.0; 2] {
            let power =
                f64::from(busy) * self.power[0] + f64::from(self.cores.saturating_sub(busy)) * self.power[1];
            self.energy.into_iter().for_each(|level| kernel.set_level(pid, level, power));
        }
    }

    pub fn end_job(
        &self,
        kernel: &mut Kernel,
        pid: Pid,
        response: Ticks,
        is_missed: Option<bool>,
        energy: f64,
    ) {
        kernel.add_sample(pid, self.response, kernel.model().resolution.time(response));
        if let Some(is_missed) = is_missed {
            kernel.add_sample(pid, self.missed, u8::from(is_missed).into());
        }
        if energy > 0.0 {
            self.energy.into_iter().for_each(|level| kernel.add_to_level(pid, level, energy));
        }
    }
}

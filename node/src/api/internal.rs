//! What only tryst's own actors can do: count in ticks, hold on to statistics, gather inputs, and wait for a composite's inside.

use anyhow::Result;
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END};
use tryst_common::results::Cutoff;
use tryst_common::rounding::{Carry, Exact};
use tryst_common::scheduling::Rules;
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::Actor;
use crate::kernel::{Kernel, LevelId, Notified, Port, ProcessorMeters as Meters, Proposal, SamplesId};

impl Actor {
    pub fn ticks_now(&self) -> Ticks {
        self.kernel_and_pid().0.instant().time
    }

    /// `Some` once the run has ended. An actor's state is dropped then, even after an interrupt, which is
    /// when a kind adds its unfinished work to its statistics.
    pub fn cutoff(&self) -> Option<Cutoff> {
        self.kernel_and_pid().0.cutoff
    }

    /// It counts among the run's durations, for the warning about rounding.
    pub fn exact(&self, duration: f64) -> Result<Exact> {
        self.kernel_and_pid().0.exact(duration)
    }

    /// For a kind that keeps its own exact time.
    pub fn set_carry(&self, carry: Carry) {
        self.with_kernel(|kernel, pid| kernel.set_carry(pid, carry));
    }

    /// Goes on as a resource. It returns only with an error.
    pub async fn serve(&mut self, rules: Rules, meters: Meters) -> Result<()> {
        self.perform(|kernel, pid| kernel.serve(pid, rules, meters), |_, _| ()).await
    }

    pub fn ticks(&self, duration: f64) -> Result<Ticks> {
        self.kernel_and_pid().0.model().resolution.ticks(duration, 0)
    }

    pub fn signed_ticks(&self, duration: f64) -> Result<i128> {
        Ok(i128::from(self.ticks(duration.abs())?) * if duration < 0.0 { -1 } else { 1 })
    }

    /// Ticks in the model's unit of time.
    pub fn duration(&self, ticks: i128) -> f64 {
        let length = self
            .kernel_and_pid()
            .0
            .model()
            .resolution
            .time(ticks.unsigned_abs().try_into().unwrap_or(Ticks::MAX));
        if ticks < 0 { -length } else { length }
    }

    pub async fn gather(&mut self, ports: &[Port]) -> Result<Vec<(Port, Value)>> {
        let begin = |kernel: &mut Kernel, pid| {
            kernel.gather(pid, ports);
            Ok(())
        };
        self.perform(begin, |kernel, pid| {
            kernel.take_gathered(pid).map(|(port, _, value)| (port, value)).collect()
        })
        .await
    }

    pub fn has_ports(&self) -> bool {
        let (kernel, pid) = self.kernel_and_pid();
        kernel.has_ports(pid)
    }

    /// Those that have a channel, in order.
    pub fn input_names(&self) -> Vec<String> {
        let (kernel, pid) = self.kernel_and_pid();
        let mut names: Vec<_> = kernel.inputs(pid).map(|(name, ..)| name.to_string()).collect();
        names.sort();
        names
    }

    /// Whether it is to propose `FIRE_BEGIN`, and `FIRE_END`.
    pub fn proposes_firings(&self) -> [bool; 2] {
        let (kernel, pid) = self.kernel_and_pid();
        let actor = kernel.actor_of(pid);
        [FIRE_BEGIN, FIRE_END]
            .map(|event| kernel.model().group_of(actor).always_proposes || kernel.is_mapped(actor, event))
    }

    pub fn propose_one(
        &mut self,
        event: &str,
        terms: Value,
        value: Value,
    ) -> impl Future<Output = Result<Option<Notified>>> {
        let begin = |kernel: &mut Kernel, pid| {
            kernel.propose(pid, Proposal::new().event(event).terms(terms).value(value))
        };
        self.perform(begin, |kernel, pid| kernel.take_notified(pid).next())
    }

    pub async fn await_inside(&mut self) -> Result<()> {
        let begin = |kernel: &mut Kernel, pid| {
            kernel.await_inside(pid);
            Ok(())
        };
        self.perform(begin, |_, _| ()).await
    }

    pub fn level_id(&self, name: &str) -> LevelId {
        let (mut kernel, pid) = self.kernel_and_pid();
        kernel.level_id(pid, name)
    }

    pub fn samples_id(&self, name: &str) -> SamplesId {
        let (mut kernel, pid) = self.kernel_and_pid();
        kernel.samples_id(pid, name)
    }

    #[inline(always)]
    pub fn set_level(&self, level: LevelId, finite: f64) {
        self.with_kernel(|kernel, pid| kernel.set_level(pid, level, finite));
    }

    #[inline]
    pub fn add_sample(&self, samples: SamplesId, finite: f64) {
        let (mut kernel, pid) = self.kernel_and_pid();
        kernel.add_sample(pid, samples, finite);
    }

    pub fn backlog(&self, port: &str) -> usize {
        let (kernel, pid) = self.kernel_and_pid();
        kernel.port(pid, port).map_or(0, |port| kernel.backlog(port))
    }
}

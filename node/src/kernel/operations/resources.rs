//! Resources, containers and stores: making and finding them, and keeping their statistics. A task waits
//! for one through a choice.

use anyhow::{Result, bail, ensure};
use tryst_common::mistake;
use tryst_common::model::{USED_ANSWERS, USED_ASKS};
use tryst_common::stats::OpenAges;
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::Kernel;
use crate::kernel::ids::{Pid, Serial};
use crate::kernel::resources::{Meters, Reading, Spec, Steps, Stock, Verb};

impl Kernel {
    /// Makes a supply of the actor's own, and gives its position among the actor's supplies.
    pub fn new_resource(&mut self, pid: Pid, name: &str, spec: Spec, shifts: Option<Steps>) -> Result<u32> {
        ensure!(
            !self.statistics.has_level(pid, &format!("{name}.queue")),
            "this actor has a resource named `{name}` already; give each its own name, for its statistics"
        );
        let mut stock = self.new_stock(spec, shifts)?;
        let meters = self.new_meters(pid, name, &mut stock);
        Ok(self.with_tasks(pid, |tasks, _| tasks.add_own_supply(name, stock, meters)))
    }

    pub(crate) fn new_stock(&self, spec: Spec, shifts: Option<Steps>) -> Result<Stock> {
        let mut stock = Stock::new(spec);
        if let Some(steps) = shifts {
            let can_end =
                self.model.stop_time.is_some() || self.model.iterations.is_some() || self.model.may_stop();
            ensure!(
                can_end || !steps.repeats(),
                "capacities that repeat never end; give the model a `stop_time`"
            );
            stock.follow(steps, self.instant.time);
        }
        Ok(stock)
    }

    /// The time until a timetable changes the capacity of one of the actor's own supplies. A task must wait for that long,
    /// and then ask the supply for its capacity.
    pub fn until_next_shift(&self, pid: Pid, supply: u32) -> Option<f64> {
        let next = self.tasks.get(pid)?.own_stock(supply)?.next_shift()?;
        Some(self.model.resolution.time(next.saturating_sub(self.instant.time)))
    }

    /// Finds a supply that the actor `uses`, and gives its position among the actor's supplies.
    pub fn shared_resource(&mut self, pid: Pid, name: &str) -> Result<u32> {
        let ports = [USED_ASKS, USED_ANSWERS].map(|way| self.ports.search(pid, &format!("{way}{name}")));
        let [Some(asks), Some(answers)] = ports else {
            let ports = self.ports.of_process(pid);
            let used = ports.into_iter().filter_map(|port| self.ports.name(port).strip_prefix(USED_ASKS));
            let guess = mistake::nearest(name, used)
                .map(|near| format!(", or did you mean `{near}`?"))
                .unwrap_or_default();
            bail!("this actor does not use `{name}`; declare it with `uses = [\"{name}\"]`{guess}");
        };
        Ok(self.with_tasks(pid, |tasks, _| tasks.shared_supply(name, asks, answers)))
    }

    /// The answer to a `Count`, a `Queued` or a `Capacity`, if the supply is the actor's own.
    pub fn peek(&self, pid: Pid, supply: u32, verb: Verb) -> Option<Value> {
        Some(self.tasks.get(pid)?.own_stock(supply)?.enquire(verb))
    }

    /// Gives up what the running task last acquired of a supply. With a ticket, it gives up those slots, if
    /// it still holds them. Once the actor has ended, this does nothing.
    pub fn release(&mut self, pid: Pid, supply: u32, ticket: Option<Serial>) -> Result<()> {
        if !self.processes.is_running(pid) {
            return Ok(());
        }
        if self.tells_steps() {
            let words = format!("releases {}", self.supply_name(pid, supply));
            self.tell(pid, || words);
        }
        self.with_tasks(pid, |tasks, host| tasks.release(host, supply, ticket))
    }

    pub(super) fn supply_name(&self, pid: Pid, supply: u32) -> &str {
        self.tasks.get(pid).map_or("", |tasks| tasks.supply_name(supply))
    }

    /// Makes the statistics of a new stock, among those of the process that keeps it.
    pub(crate) fn new_meters(&mut self, pid: Pid, name: &str, stock: &mut Stock) -> Meters {
        let samples = Meters::SAMPLES.map(|figure| self.samples_id(pid, &format!("{name}.{figure}")));
        let levels = Meters::LEVELS.map(|figure| self.level_id(pid, &format!("{name}.{figure}")));
        let mut meters = Meters::new(samples, levels);
        self.update_meters(pid, &mut meters, stock);
        meters
    }

    /// Brings a stock's statistics up to date. Call this once all that can be has been granted.
    pub(crate) fn update_meters(&mut self, pid: Pid, meters: &mut Meters, stock: &mut Stock) {
        meters.read(
            stock,
            #[inline(always)]
            |reading| match reading {
                Reading::Wait(id, ticks) => self.add_sample(pid, id, self.model.resolution.time(ticks)),
                Reading::Level(id, value) => self.set_level(pid, id, value),
                Reading::Usage { level, used, capacity } => self.set_usage(pid, level, used, capacity),
                Reading::Weight { before, after } => {
                    let weight = self.store_weights.entry(pid);
                    *weight = *weight - before + after;
                }
            },
        );
    }

    /// As the run ends: adds the waits that are still open to a stock's statistics.
    pub(crate) fn close_meters(&mut self, pid: Pid, meters: &mut Meters, stock: &mut Stock, end: Ticks) {
        for (id, waited) in meters.open_waits(stock, end) {
            let age = self.model.resolution.time(waited);
            self.samples_mut(id).open.pool(OpenAges::aged(age));
        }
        self.update_meters(pid, meters, stock);
    }
}

//! Resources, containers and stores, for actors in Rust.
//!
//! Most calls are one wait in the kernel. The two that take several have their rules in [`occupation`] and
//! [`search`], which scripts follow too.

pub mod occupation;
pub mod search;

use std::sync::Arc;

use anyhow::{Result, bail};
use tryst_common::mistake;
use tryst_common::value::{Table, Value};

use self::occupation::Occupation;
use self::search::{Found, Search};
use super::actor::Actor;
use super::params::Params;
use super::timetable::Timetable;
use crate::kernel::resources::{Sort, Spec, Verb};
use crate::kernel::{Choice, Claim, Kernel, Pid};

impl Actor {
    fn add_resource(&mut self, name: &str, spec: Spec) -> Result<Claim> {
        let spec = spec.checked()?;
        self.with_kernel(|kernel, pid| kernel.new_resource(pid, name, spec, None)).map(Claim::on)
    }

    /// Makes a resource with so many slots, for this actor's tasks. The names of its statistics begin with `name`.
    pub fn resource(&mut self, name: &str, capacity: u32) -> Result<Claim> {
        self.add_resource(name, plain(Sort::Resource, capacity.into()))
    }

    /// As [`Self::resource`], but a task of higher priority takes the slots of one of lower, which is interrupted.
    pub fn preemptive_resource(&mut self, name: &str, capacity: u32) -> Result<Claim> {
        self.add_resource(name, Spec { is_preemptive: true, ..plain(Sort::Resource, capacity.into()) })
    }

    /// Makes a resource whose capacity follows a timetable. It starts a task, which lives until the last change.
    pub fn resource_in_shifts(&mut self, name: &str, capacities: &Timetable) -> Result<Claim> {
        let (spec, steps) = (plain(Sort::Resource, 0.0), self.steps_of(capacities)?);
        let resource =
            Claim::on(self.with_kernel(|kernel, pid| kernel.new_resource(pid, name, spec, Some(steps)))?);
        self.spawn(async move |mut task: Self| {
            let _unsaved = task.unsaved();
            while let Some(wait) =
                task.with_kernel(|kernel, pid| kernel.until_next_shift(pid, resource.supply))
            {
                task.delay(wait).await?;
                task.claim(resource, Verb::Capacity, Value::Nil).await?;
            }
            Ok(())
        })?;
        Ok(resource)
    }

    /// Makes a container, which holds a continuous amount.
    pub fn container(&mut self, name: &str, capacity: f64, initial: f64) -> Result<Claim> {
        self.add_resource(name, Spec { initial, ..plain(Sort::Container, capacity) })
    }

    /// Makes a store, which holds items, up to a capacity if one is given.
    pub fn store(&mut self, name: &str, capacity: Option<u32>) -> Result<Claim> {
        self.add_resource(name, plain(Sort::Store, capacity.map_or(f64::INFINITY, f64::from)))
    }

    /// Finds a resource, a container or a store that is an actor of its own. This actor must name it in `uses`.
    pub fn shared(&mut self, name: &str) -> Result<Claim> {
        self.with_kernel(|kernel, pid| kernel.shared_resource(pid, name)).map(Claim::on)
    }

    /// Waits until a claim is granted, and gives what it got. Gives `None` on a timeout.
    async fn claim(&mut self, claim: Claim, verb: Verb, value: Value) -> Result<Option<Value>> {
        Ok(self.choose(Choice::only(claim, verb, value)).await?.map(|chosen| chosen.value))
    }

    /// Waits for the claim's slots, and gives `false` on a timeout. A task that ends releases what it holds.
    pub async fn acquire(&mut self, resource: Claim) -> Result<bool> {
        Ok(self.claim(resource, Verb::Acquire, resource.wanted()).await?.is_some())
    }

    /// Gives back all that this task's last [`Self::acquire`] took of the resource.
    pub fn release(&mut self, resource: Claim) -> Result<()> {
        self.with_kernel(|kernel, pid| kernel.release(pid, resource.supply, None))
    }

    /// Holds the claim's slots for a duration in all, and waits for them again after each preemption. Gives `false`
    /// if the first wait times out.
    pub async fn occupy(&mut self, resource: Claim, duration: f64) -> Result<bool> {
        let _unsaved = self.unsaved();
        let mut occupation = Occupation::new(resource);
        loop {
            let wait = self.perform(
                |kernel, pid| occupation.begin_wait(kernel, pid, || Ok(resource.wanted()), || Ok(duration)),
                |_, _| (),
            );
            if let Err(error) = wait.await {
                if !self.with_kernel(|kernel, pid| occupation.fail_wait(kernel, pid, error.downcast_ref()))? {
                    return Err(error);
                }
            } else if let Some(was_served) =
                self.with_kernel(|kernel, pid| occupation.end_wait(kernel, pid))?
            {
                return Ok(was_served);
            }
        }
    }

    /// Waits for room for an item in a store, or for an amount in a container. Gives `false` on a timeout.
    pub async fn put(&mut self, place: Claim, value: impl Into<Value>) -> Result<bool> {
        Ok(self.claim(place, Verb::Put, value.into()).await?.is_some())
    }

    /// Waits for an item of a store, or for the claim's amount of a container. Gives `None` on a timeout.
    pub async fn get(&mut self, place: Claim) -> Result<Option<Value>> {
        self.claim(place, Verb::Get, place.wanted()).await
    }

    /// Waits for the first item put that passes a test. Each item is tested once. Gives `None` on a timeout.
    pub async fn get_where(
        &mut self,
        store: Claim,
        test: impl FnMut(&Value) -> bool,
    ) -> Result<Option<Value>> {
        let _unsaved = self.unsaved();
        let mut search = Search::new(store);
        search.count_timeout_from(self.now());
        let found = self.run_search(&mut search, test).await;
        self.with_kernel(|kernel, pid| search.close(kernel, pid))?;
        found
    }

    async fn run_search(
        &mut self,
        search: &mut Search,
        mut test: impl FnMut(&Value) -> bool,
    ) -> Result<Option<Value>> {
        loop {
            self.perform(|kernel, pid| search.begin_wait(kernel, pid), |_, _| ()).await?;
            match self.with_kernel(|kernel, pid| search.end_wait(kernel, pid)) {
                Found::Candidate(item) if test(&item) => search.accept(),
                Found::Candidate(_) => {}
                Found::Taken(item) => return Ok(Some(item)),
                Found::Nothing => return Ok(None),
            }
        }
    }

    /// Changes the capacity. What is held beyond the new one is kept, and no more is granted until there is room.
    pub async fn set_capacity(&mut self, place: Claim, capacity: f64) -> Result<()> {
        self.claim(Claim::on(place.supply), Verb::SetCapacity, capacity.into()).await.map(drop)
    }

    /// The present capacity, which is infinite if there is no limit.
    pub async fn capacity(&mut self, place: Claim) -> Result<f64> {
        self.enquire(place, Verb::Capacity).await
    }

    /// The slots in use, the amount held, or the number of items.
    pub async fn count(&mut self, place: Claim) -> Result<f64> {
        self.enquire(place, Verb::Count).await
    }

    /// How many claims are waiting.
    pub async fn queued(&mut self, place: Claim) -> Result<usize> {
        Ok(self.enquire(place, Verb::Queued).await? as usize)
    }

    /// The actor's own resources answer at once. Only a shared one must be asked, and waited for.
    async fn enquire(&mut self, place: Claim, question: Verb) -> Result<f64> {
        let answer = match self.with_kernel(|kernel, pid| kernel.peek(pid, place.supply, question)) {
            None => self.claim(Claim::on(place.supply), question, Value::Nil).await?,
            own => own,
        };
        Ok(answer.and_then(|answer| answer.as_float()).unwrap_or(0.0))
    }
}

/// Makes a supply from the table of options that a script gives, and returns its position among the actor's.
pub fn new_resource(
    kernel: &mut Kernel,
    pid: Pid,
    sort: Sort,
    name: &str,
    options: Arc<Table>,
) -> Result<u32> {
    let is_known = |key: &Value| key.as_str().is_some_and(|key| sort.params().contains(&key));
    if let Some((key, _)) = options.iter().find(|(key, _)| !is_known(key)) {
        let hint = mistake::hint(key.as_str().unwrap_or_default(), sort.params().iter().copied());
        bail!("a {} has no option {key}; {hint}", sort.name());
    }
    let options = Params::new(options, Arc::default());
    let shifts = Spec::read_shifts(&options)?.map(|shifts| shifts.in_ticks(kernel.model().resolution));
    kernel.new_resource(pid, name, Spec::read(sort, &options)?, shifts.transpose()?)
}

/// One that starts empty, and does not preempt.
fn plain(sort: Sort, capacity: f64) -> Spec {
    Spec { sort, capacity, initial: 0.0, is_preemptive: false }
}

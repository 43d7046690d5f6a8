//! Resources, containers and stores in Rust. `lua/tasks.lua` is the same for scripts.

use anyhow::Result;
use tryst_common::value::Value;

use super::Actor;
use crate::kernel::resources::{Sort, Spec, Verb};
use crate::kernel::{Choice, Claim, Interrupted, Serial};

impl Actor {
    fn make(
        &mut self,
        name: &str,
        sort: Sort,
        capacity: f64,
        initial: f64,
        is_preemptive: bool,
    ) -> Result<Claim> {
        let spec = Spec { sort, capacity, initial, is_preemptive }.checked()?;
        self.with_kernel(|kernel, pid| kernel.new_resource(pid, name, spec)).map(Claim::on)
    }

    /// A number of slots, for this actor's tasks. Its statistics begin with its name.
    pub fn resource(&mut self, name: &str, capacity: u32) -> Result<Claim> {
        self.make(name, Sort::Resource, capacity.into(), 0.0, false)
    }

    /// As [`Self::resource`], but a task of higher priority takes the slot of one of lower, and interrupts that.
    pub fn preemptive_resource(&mut self, name: &str, capacity: u32) -> Result<Claim> {
        self.make(name, Sort::Resource, capacity.into(), 0.0, true)
    }

    /// A continuous amount.
    pub fn container(&mut self, name: &str, capacity: f64, initial: f64) -> Result<Claim> {
        self.make(name, Sort::Container, capacity, initial, false)
    }

    /// Items, up to a capacity if there is one.
    pub fn store(&mut self, name: &str, capacity: Option<u32>) -> Result<Claim> {
        self.make(name, Sort::Store, capacity.map_or(f64::INFINITY, f64::from), 0.0, false)
    }

    /// One that is an actor of its own, and that this actor names in `uses`.
    pub fn shared(&mut self, name: &str) -> Result<Claim> {
        self.with_kernel(|kernel, pid| kernel.shared_resource(pid, name)).map(Claim::on)
    }

    async fn claim(&mut self, claim: Claim, verb: Verb, value: Value) -> Result<Option<Value>> {
        Ok(self.choose(Choice::only(claim, verb, value)).await?.map(|chosen| chosen.value))
    }

    /// Waits for a slot, and gives `false` on a timeout. A task that ends releases what it holds.
    pub async fn acquire(&mut self, resource: Claim) -> Result<bool> {
        Ok(self.claim(resource, Verb::Acquire, resource.wanted()).await?.is_some())
    }

    pub fn release(&mut self, resource: Claim) -> Result<()> {
        self.with_kernel(|kernel, pid| kernel.release(pid, resource.supply, None))
    }

    /// Holds a slot for a duration in all, taking it again after each preemption. Gives `false` if the
    /// first wait times out.
    pub async fn occupy(&mut self, mut resource: Claim, mut duration: f64) -> Result<bool> {
        while let Some(ticket) = self.claim(resource, Verb::Occupy, resource.wanted()).await? {
            let (ticket, waited) =
                (ticket.as_int().map(|ticket| ticket as Serial), self.delay(duration).await);
            let is_preempted = |error: &anyhow::Error| {
                error.downcast_ref().is_some_and(|by: &Interrupted| by.ticket == ticket)
            };
            if !waited.as_ref().is_err_and(is_preempted) {
                self.with_kernel(|kernel, pid| kernel.release(pid, resource.supply, ticket))?;
                return waited.map(|()| true);
            }
            (duration, resource) =
                (self.remaining(), Claim { resumes: ticket, timeout: None, deadline: None, ..resource });
        }
        Ok(false)
    }

    /// Waits for room for an item or an amount, and gives `false` on a timeout.
    pub async fn put(&mut self, place: Claim, value: impl Into<Value>) -> Result<bool> {
        Ok(self.claim(place, Verb::Put, value.into()).await?.is_some())
    }

    /// Waits for an item, or for the claim's amount. Gives `None` on a timeout.
    pub async fn get(&mut self, place: Claim) -> Result<Option<Value>> {
        self.claim(place, Verb::Get, place.wanted()).await
    }

    /// Waits for the first item put that passes a test. Each is tested once.
    pub async fn get_where(
        &mut self,
        store: Claim,
        mut test: impl FnMut(&Value) -> bool,
    ) -> Result<Option<Value>> {
        let now = self.now();
        let deadline =
            store.timeout.map(|duration| now + duration).into_iter().chain(store.deadline).reduce(f64::min);
        let mut store = Claim { timeout: None, deadline, ..store };
        let search = async {
            while let Some(shown) = self.claim(store, Verb::Look, Value::Nil).await? {
                let [ticket, item] = [1, 2]
                    .map(|key| shown.as_table().and_then(|pair| pair.at(key)).cloned().unwrap_or_default());
                store.resumes = ticket.as_int().map(|ticket| ticket as Serial);
                if test(&item) {
                    return self.claim(Claim { deadline: None, ..store }, Verb::Take, Value::Nil).await;
                }
            }
            Ok(None)
        };
        let found = search.await;
        // After an interrupt the store may still be waiting for the verdict on an item.
        if store.resumes.is_some() {
            self.with_kernel(|kernel, pid| kernel.release(pid, store.supply, store.resumes))?;
        }
        found
    }

    /// Those that hold more than the new capacity keep it, and nobody gets more until there is room.
    pub async fn set_capacity(&mut self, place: Claim, capacity: f64) -> Result<()> {
        self.claim(Claim::on(place.supply), Verb::SetCapacity, capacity.into()).await.map(drop)
    }

    pub async fn capacity(&mut self, place: Claim) -> Result<f64> {
        self.enquire(place, Verb::Capacity).await
    }

    async fn enquire(&mut self, place: Claim, verb: Verb) -> Result<f64> {
        let answer = match self.with_kernel(|kernel, pid| kernel.peek(pid, place.supply, verb)) {
            None => self.claim(Claim::on(place.supply), verb, Value::Nil).await?,
            own => own,
        };
        Ok(answer.and_then(|answer| answer.as_float()).unwrap_or(0.0))
    }

    /// The slots in use, the amount held, or the number of items.
    pub async fn count(&mut self, place: Claim) -> Result<f64> {
        self.enquire(place, Verb::Count).await
    }

    /// How many wait for it.
    pub async fn queued(&mut self, place: Claim) -> Result<usize> {
        Ok(self.enquire(place, Verb::Queued).await? as usize)
    }
}

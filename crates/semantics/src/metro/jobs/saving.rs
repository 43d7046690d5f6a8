//! The jobs and their schedulers in a checkpoint. Between two model times no scheduler has anything to decide.

use anyhow::Result;
use tryst_common::saved::{Pieces, Subject};
use tryst_common::spans::Owner;

use super::{Jobs, Resource};

impl Jobs {
    pub fn save(&self, pieces: &mut Pieces) -> Result<()> {
        for (actor, resource) in self.resources.iter() {
            pieces.add(Subject::Resource, actor, resource)?;
        }
        for (actor, requests) in self.requests.iter().filter(|(_, requests)| !requests.is_empty()) {
            pieces.add(Subject::Requests, actor, requests)?;
        }
        for &(time, resource, job) in &self.expiries {
            pieces.add(Subject::Expiry, resource, &(time, job))?;
        }
        for (Owner { actor, task }, job) in self.firings.iter() {
            pieces.add(Subject::Firing, actor, &(task, job))?;
        }
        for (actor, counts) in self.firing_counts.iter().filter(|(_, counts)| !counts.is_empty()) {
            pieces.add(Subject::FiringCounts, actor, counts)?;
        }
        for (Owner { actor, task }, count) in self.accesses.0.iter() {
            pieces.add(Subject::Accesses, actor, &(task, count))?;
        }
        for (&(resource, job), rank) in &self.raised {
            pieces.add(Subject::RaisedJob, resource, &(job, rank))?;
        }
        Ok(())
    }

    pub fn restore(&mut self, pieces: &Pieces) -> Result<()> {
        pieces.each(Subject::Resource, |actor, resource: Box<Resource>| {
            if let Some(time) = resource.alarm {
                self.alarms.insert((time, actor));
            }
            self.resources.insert(actor, resource);
        })?;
        pieces.each(Subject::Requests, |actor, requests| *self.requests.entry(actor) = requests)?;
        pieces
            .each(Subject::Expiry, |resource, (time, job)| _ = self.expiries.insert((time, resource, job)))?;
        pieces
            .each(Subject::Firing, |actor, (task, job)| self.firings.set(Owner { actor, task }, Some(job)))?;
        pieces.each(Subject::FiringCounts, |actor, counts| *self.firing_counts.entry(actor) = counts)?;
        pieces.each(Subject::Accesses, |actor, (task, count)| {
            self.accesses.0.set(Owner { actor, task }, Some(count))
        })?;
        pieces.each(Subject::RaisedJob, |resource, (job, rank)| _ = self.raised.insert((resource, job), rank))
    }
}

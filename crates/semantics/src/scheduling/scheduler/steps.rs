//! Jobs that are carried out in steps. Between two steps the task runs, and may take a lock or wait.

use tryst_common::rounding::{Carry, Exact};
use tryst_common::scheduling::{Fact, Step};
use tryst_common::time::Ticks;

use super::{Body, Entry, JobId, JobState, Next, Scheduler, reports};

impl Scheduler {
    /// Begins the step that a job's task proposed at the time `since`, unless it has begun already. `work` is the
    /// step's time on a core. Says whether the step is done.
    pub fn take_step(&mut self, id: JobId, step: Step, since: Ticks, work: Exact, carry: Carry) -> bool {
        let Some(steps) = &mut self.entry(id).job.steps else { return true };
        if steps.current != Some((step, since)) {
            steps.current = Some((step, since));
            steps.is_spinning = step == Step::Spin;
            steps.is_aborted |= step == Step::Abort;
            self.begin_step(id, step, work, carry);
        }
        self.entries[&id].job.body == Body::StepDone
    }

    fn begin_step(&mut self, id: JobId, step: Step, work: Exact, carry: Carry) {
        if self.entries[&id].job.is_aborted() {
            return self.take_off_core(id);
        }
        if step == Step::Yield {
            self.entry(id).ranks.is_at_threshold = false;
            self.update_rank(id);
        }
        let body =
            if matches!(step, Step::Yield | Step::Reschedule) { Body::Yielding } else { Body::Working };
        self.go_on_with(id, body, work, carry);
        // A step without work is done as soon as the job has a core.
        self.run_until(self.now);
    }

    fn take_off_core(&mut self, id: JobId) {
        match self.core_of(id) {
            Some(core) => {
                self.facts.extend(self.cores[core].span.take().map(Fact::Span));
                self.vacate(core, JobState::Suspended, Carry::default());
            }
            None => self.set_state(id, JobState::Suspended),
        }
        self.entry(id).job.body = Body::StepDone;
    }

    /// Gives a job new work, on its core if it has one.
    fn go_on_with(&mut self, id: JobId, body: Body, work: Exact, carry: Carry) {
        self.entry(id).left = Some(work);
        match self.core_of(id) {
            // The core knows exactly when the last step ended, and the task does not.
            Some(core) => self.plan_work(id, core, self.carry_of(core).unwrap_or(carry)),
            None => self.set_state(id, JobState::Queued),
        }
        self.entry(id).job.body = body;
    }

    /// Notes that the task has been told of its step, and runs again.
    pub fn finish_step(&mut self, id: JobId) {
        let job = &mut self.entry(id).job;
        if let Some(steps) = &mut job.steps {
            steps.current = None;
            job.body = Body::UnderWay;
        }
    }

    /// [`Self::set_body`] for a job with steps. What the mapping or the cost table charges comes after those.
    pub(super) fn set_body_after_steps(&mut self, id: JobId, body: Body, carry: Carry) {
        let job = &mut self.entry(id).job;
        let work = job.work;
        if let Some(steps) = &mut job.steps {
            steps.current = None;
        }
        if !job.is_aborted() {
            self.go_on_with(id, body, work, carry);
        } else if let Some(Entry { job, .. }) = self.entries.remove(&id) {
            self.facts.push(reports::ended(&job, self.now, &self.rules));
            self.ended.push(job);
        }
    }

    /// Once no job can take a core from another: lets a job go on that has yielded and still has its core.
    pub(super) fn end_a_yield(&mut self) -> Next {
        let mut on_cores = self.cores.iter().filter_map(|core| core.job);
        let Some(id) = on_cores.find(|id| self.entries[id].job.body == Body::Yielding) else {
            return Next::Nothing;
        };
        let entry = self.entry(id);
        entry.job.body = Body::StepDone;
        entry.ranks.is_at_threshold = true;
        let actor = entry.job.owner.actor;
        self.update_rank(id);
        Next::Resume(actor)
    }
}

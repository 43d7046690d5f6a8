//! Builds the spans that a scheduler gives to the timeline.

use tryst_common::scheduling::Fact;
use tryst_common::spans::{Activity, Span};
use tryst_common::time::Ticks;

use super::job::Job;

pub fn span_of_job(job: &Job, activity: Activity, core: Option<u32>, from: Ticks, to: Ticks) -> Span {
    let shows_task = job.ending.is_some() && activity != Activity::Stalled;
    Span { from, to, activity, core, job: Some((job.owner, job.event.clone())), shows_task }
}

/// Adds a span to a core's timeline, whose `last` span is still open. If both show the same, they become one;
/// otherwise the last is complete, and goes to the `facts`.
pub fn extend_timeline(span: Span, last: &mut Option<Box<Span>>, facts: &mut Vec<Fact>) {
    match last {
        _ if span.from == span.to => {}
        Some(last)
            if (last.activity, &last.job, last.shows_task) == (span.activity, &span.job, span.shows_task) =>
        {
            last.to = span.to
        }
        _ => facts.extend(last.replace(Box::new(span)).map(Fact::Span)),
    }
}

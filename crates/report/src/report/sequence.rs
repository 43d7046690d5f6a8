//! The section of a report that draws the steps of a scheduled run as a message sequence chart: a line for each actor,
//! with time running down, and an arrow for each value.

use std::collections::VecDeque;

use indexmap::IndexSet;
use maud::{Markup, html};
use tryst_common::model::task_name;
use tryst_common::steps::{self, Step, Told};
use tryst_common::text::{brief, shortened};

use super::Report;
use crate::folder::Activity;

/// How many of the last items are kept. A rendezvous has two.
const MOST_ITEMS: usize = 1000;
/// The chart has no more actors than this. Its first steps are left out until it has so few.
const MOST_ACTORS: usize = 40;
const LONGEST_LABEL: usize = 60;

// In pixels.
const MARGIN: usize = 70;
const ROW: usize = 24;
const CHARACTER: usize = 7;
/// The room for the lines of the script, right of the actors.
const LINES: usize = 260;

/// The last steps of a run.
#[derive(Default)]
pub struct Sequence {
    kept: VecDeque<Told>,
    has_earlier: bool,
}

impl Sequence {
    pub fn add(&mut self, Activity { time, actor, value, .. }: Activity) {
        self.kept.push_back(Told {
            time,
            actor: actor.into_owned(),
            task: value.task,
            what: value.what.into_owned(),
            line: value.line.into_owned(),
            state: value.state.into_owned(),
            peer: value.on.into_owned(),
            message: value.name.into_owned(),
        });
        if self.kept.len() > MOST_ITEMS {
            self.kept.pop_front();
            self.has_earlier = true;
        }
    }
}

/// The steps that are drawn, and where.
struct Layout<'a> {
    steps: &'a [Step],
    /// The position of the first step that is drawn.
    first: usize,
    actors: IndexSet<&'a str>,
    /// The room between two actors.
    gap: usize,
}

impl<'a> Layout<'a> {
    fn new(steps: &'a [Step]) -> Self {
        let (mut first, mut actors) = (steps.len(), IndexSet::new());
        while first > 0 && actors.len() + 2 <= MOST_ACTORS {
            first -= 1;
            actors.extend(
                [&*steps[first].told.actor, &*steps[first].told.peer]
                    .into_iter()
                    .filter(|name| !name.is_empty()),
            );
        }
        // `fork[2]` comes before `fork[10]`.
        actors.sort_by_key(|name| (name.split('[').next(), name.len(), *name));
        let longest = steps[first..].iter().map(|step| label(&step.told).chars().count()).max().unwrap_or(0);
        let gap = (CHARACTER * longest + 20).min(1400 / actors.len().max(1)).max(110);
        Self { steps, first, actors, gap }
    }

    fn x(&self, actor: &str) -> usize {
        MARGIN + 40 + self.gap * self.actors.get_index_of(actor).unwrap_or(0)
    }

    fn y(&self, position: usize) -> usize {
        ROW * (position - self.first + 2)
    }

    fn draw(&self, position: usize, right: usize) -> Markup {
        let Step { told, sent_in } = &self.steps[position];
        let (x, y) = (self.x(&told.actor), self.y(position));
        let arrow = match (&*told.state, sent_in.filter(|&sent| sent >= self.first)) {
            ("met", _) => Some([x, y, self.x(&told.peer), y]),
            (_, Some(sent)) => Some([self.x(&told.peer), self.y(sent), x, y]),
            _ => None,
        };
        let is_new_time = position == self.first || self.steps[position - 1].told.time != told.time;
        let (label_x, label_y) =
            if told.state == "met" { (x.min(self.x(&told.peer)), y - 4) } else { (x, y + 4) };
        html! { g.step {
            title { (task_name(&told.actor, told.task)) " " (told.what) }
            @if is_new_time { text x="0" y=(y + 4) { (brief(told.time)) } }
            @if let Some([x1, y1, x2, y2]) = arrow { line.message x1=(x1) y1=(y1) x2=(x2) y2=(y2) marker-end="url(#arrowhead)" {} }
            circle cx=(x) cy=(y) r="3" {}
            text.what x=(label_x + 8) y=(label_y) { (label(told)) }
            text.line x=(right) y=(y + 4) { (told.line) }
        } }
    }
}

fn label(told: &Told) -> String {
    let task = if told.task == 0 { String::new() } else { format!("task {} ", told.task) };
    shortened(&(task + &told.what), LONGEST_LABEL)
}

impl Report<'_> {
    pub(super) fn sequence(&self) -> Markup {
        let Sequence { kept, has_earlier } = &self.trace_data.sequence;
        let steps = steps::join(kept.iter().cloned());
        if steps.is_empty() {
            return html! {};
        }
        let layout = Layout::new(&steps);
        let ends = steps[layout.first..]
            .iter()
            .map(|Step { told, .. }| layout.x(&told.actor) + CHARACTER * label(told).chars().count());
        let right =
            ends.chain(layout.actors.iter().map(|actor| layout.x(actor) + 50)).max().unwrap_or(0) + 20;
        let (width, height) = (right + LINES, layout.y(steps.len()));
        html! {
            h2 { "The steps of the schedule" }
            @if *has_earlier || layout.first > 0 {
                p.note { "Only the last " (steps.len() - layout.first) " steps are shown; --trace-until picks earlier ones." }
            }
            div.sequence { svg width=(width) height=(height) role="img" aria-label="message sequence chart" {
                marker #arrowhead viewBox="0 0 10 10" refX="13" refY="5" markerWidth="8" markerHeight="8" orient="auto" {
                    path d="M0 0L10 5L0 10z" {}
                }
                @for actor in &layout.actors {
                    text.actor x=(layout.x(actor)) y="16" { (shortened(actor, 24)) }
                    line.life x1=(layout.x(actor)) y1=(ROW) x2=(layout.x(actor)) y2=(height) {}
                }
                @for position in layout.first..steps.len() { (layout.draw(position, right)) }
            } }
        }
    }
}

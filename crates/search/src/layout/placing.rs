//! Reads `place`, its rules and `priorities`: which jobs they are about, and where each may go.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use tryst_common::mapping::EventRef;
use tryst_common::mistake::Location;
use tryst_common::model::ActorId;
use tryst_formats::source::{Loaded, Mistake};
use tryst_formats::{Names, Space};

use super::jobs::Jobs;

const MOST_TASKS: usize = 5000;
const MOST_PROCESSORS: usize = 1000;

/// What the space says of one task.
pub struct Entry {
    /// The resources that it may be on. If it is not placed, that is the model's.
    pub allowed: BTreeSet<ActorId>,
    pub is_placed: bool,
    pub is_ranked: bool,
    /// The line to blame if no resource is left for it.
    pub at: Location,
}

pub struct Placing<'a> {
    pub jobs: &'a Jobs<'a>,
    /// In the order of the layout's tasks.
    pub entries: IndexMap<EventRef, Entry>,
    /// In the order of the layout's processors.
    pub resources: Vec<ActorId>,
    /// The positions of tasks that share a processor.
    pub together: Vec<Vec<usize>>,
    /// For each rule: the position of a task of each actor that it keeps apart.
    pub apart: Vec<Vec<usize>>,
}

impl<'a> Placing<'a> {
    pub fn read(jobs: &'a Jobs<'a>, space: &Space) -> Loaded<Self> {
        let mut placing = Self {
            jobs,
            entries: IndexMap::new(),
            resources: Vec::new(),
            together: Vec::new(),
            apart: Vec::new(),
        };
        for (tasks, resources) in &space.place {
            let allowed = BTreeSet::from_iter(jobs.resources_named(resources)?);
            let named = jobs.jobs_named(tasks)?;
            check_size(placing.entries.len() + named.len(), allowed.len(), &tasks.at)?;
            for of_actor in named {
                let entry = || Entry {
                    allowed: allowed.clone(),
                    is_placed: true,
                    is_ranked: false,
                    at: tasks.at.clone(),
                };
                let positions =
                    of_actor.into_iter().map(|job| placing.entries.insert_full(job, entry()).0).collect();
                placing.together.push(positions);
            }
        }
        for (tasks, resources) in &space.only_on {
            let allowed = BTreeSet::from_iter(jobs.resources_named(resources)?);
            for position in placing.enter(tasks)?.concat() {
                let entry = &mut placing.entries[position];
                entry.allowed = &entry.allowed & &allowed;
                entry.at = tasks.at.clone();
            }
        }
        for tasks in &space.together {
            let positions = placing.enter_rule(tasks)?.concat();
            positions.iter().for_each(|&position| placing.entries[position].at = tasks.at.clone());
            placing.together.push(positions);
        }
        for tasks in &space.apart {
            let firsts = placing.enter_rule(tasks)?.iter().map(|of_actor| of_actor[0]).collect();
            placing.apart.push(firsts);
        }
        for tasks in &space.priorities {
            for position in placing.enter(tasks)?.concat() {
                placing.rank(position, tasks)?;
            }
        }
        placing.add_other_work()?;
        Ok(placing)
    }

    /// The positions of each named actor's tasks. Those that are new stay where the model has them.
    fn enter(&mut self, names: &Names) -> Loaded<Vec<Vec<usize>>> {
        let mut all = Vec::new();
        for of_actor in self.jobs.jobs_named(names)? {
            all.push(of_actor.into_iter().map(|job| self.enter_job(job, &names.at)).collect::<Loaded<_>>()?);
        }
        Ok(all)
    }

    fn enter_rule(&mut self, names: &Names) -> Loaded<Vec<Vec<usize>>> {
        let actors = self.enter(names)?;
        if actors.len() < 2 {
            return Err(Mistake::at(&names.at, "a rule needs two tasks or more, as in `a, b`"));
        }
        Ok(actors)
    }

    fn enter_job(&mut self, job: EventRef, at: &Location) -> Loaded<usize> {
        if let Some(position) = self.entries.get_index_of(&job) {
            return Ok(position);
        }
        let Some(line) = self.jobs.lines_of(&job).first() else {
            let name = self.jobs.name(&job);
            return Err(Mistake::at(
                at,
                format!("`{name}` is on no processor; map it to one, or name it under `place`"),
            ));
        };
        check_size(self.entries.len() + 1, 1, at)?;
        let entry =
            Entry { allowed: [line.resource].into(), is_placed: false, is_ranked: false, at: at.clone() };
        Ok(self.entries.insert_full(job, entry).0)
    }

    fn rank(&mut self, position: usize, names: &Names) -> Loaded<()> {
        let model = self.jobs.model;
        let entry = &mut self.entries[position];
        entry.is_ranked = true;
        let Some(&bus) =
            entry.allowed.iter().find(|&&resource| model.group_of(resource).is_of_kind(&["can"]))
        else {
            return Ok(());
        };
        let problem = format!(
            "on `{}` a frame's `id` is its priority; make that a parameter, and `vary` it",
            model.name(bus)
        );
        Err(Mistake::at(&names.at, problem))
    }

    /// Adds the work that stays on the same processors, since it loads them too.
    fn add_other_work(&mut self) -> Loaded<()> {
        let resources: BTreeSet<_> =
            self.entries.values().flat_map(|entry| &entry.allowed).copied().collect();
        let Some(at) = self.entries.first().map(|(_, entry)| entry.at.clone()) else { return Ok(()) };
        check_size(self.entries.len(), resources.len(), &at)?;
        for (job, lines) in &self.jobs.lines {
            if lines.len() == 1 && resources.contains(&lines[0].resource) {
                self.enter_job(job.clone(), &at)?;
            }
        }
        self.resources = resources.into_iter().collect();
        Ok(())
    }
}

fn check_size(tasks: usize, processors: usize, at: &Location) -> Loaded<()> {
    if tasks > MOST_TASKS || processors > MOST_PROCESSORS {
        return Err(Mistake::at(
            at,
            format!("a search may cover at most {MOST_TASKS} tasks on {MOST_PROCESSORS} processors"),
        ));
    }
    Ok(())
}

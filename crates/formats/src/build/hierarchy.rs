//! The nesting of composites, and the names that are declared in each. The built model is flat, so only
//! loading has this.

use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::model::{ActorId, Side};
use tryst_common::value::Table;

use crate::document::Item;

/// The position of a [`Level`] in the [`Hierarchy`].
pub type LevelId = usize;

/// The level of the model itself.
pub const TOP: LevelId = 0;

/// The model itself, or one instance of a composite.
#[derive(Default)]
pub struct Level {
    pub context: Context,
    /// What each `[actors.NAME]` table of this level made, by that name.
    pub members: FxHashMap<String, Members>,
    /// The composite's ports, each with its side as seen from outside.
    pub ports: Vec<(Arc<str>, Side)>,
    /// The actor that runs the composite's director and owns its ports. A composite without a director has
    /// none.
    pub director_actor: Option<ActorId>,
    /// The level that contains this one.
    pub outer: Option<LevelId>,
}

/// What a level passes down to everything inside it.
#[derive(Clone, Default)]
pub struct Context {
    /// What the full names of its actors start with, such as `board[1].`. At the top it is empty.
    pub prefix: String,
    /// How many composites are around its actors.
    pub depth: usize,
    /// The folder of the file that defines it, from the model's folder. Paths in that file are relative to
    /// this.
    pub folder: PathBuf,
    /// The composites that it can instantiate by name.
    pub definitions: Option<Rc<Definitions>>,
    /// The parameters of the model and of the composites around, which every actor inside can read.
    pub shared: Arc<Table>,
    /// Whether the director is Metro II, under which a firing proposes its events even if nothing maps them.
    pub always_proposes: bool,
    /// The nearest composite whose firing lasts until the actors here are all blocked.
    pub csp_composite: Option<ActorId>,
    /// The director actor of the Ptides platform that the actors here are on.
    pub platform: Option<ActorId>,
    /// The node that the actors here are pinned to, unless they name their own.
    pub pin: Option<u32>,
}

impl Context {
    /// Makes a path that is written at this level relative to the model's folder.
    pub fn path_from_model(&self, path: &str) -> String {
        self.folder.join(path).to_string_lossy().into_owned()
    }
}

/// The entries of one `[composites]` table, and a link to the table of the level around it.
pub struct Definitions {
    pub table: IndexMap<String, Rc<Item>>,
    pub outer: Option<Rc<Definitions>>,
}

/// What one `[actors.NAME]` table made. `is_counted` says whether it has a `count`, and so takes an index.
pub enum Members {
    Actors { group: u32, first: ActorId, count: u32, is_counted: bool },
    Composites { levels: Vec<LevelId>, is_counted: bool },
}

impl Members {
    /// The table's `count`, if it has one.
    pub fn declared_count(&self) -> Option<usize> {
        match self {
            Self::Actors { count, is_counted, .. } => is_counted.then_some(*count as usize),
            Self::Composites { levels, is_counted } => is_counted.then_some(levels.len()),
        }
    }
}

/// One of [`Members`].
pub enum Member {
    Actor(ActorId),
    Composite(LevelId),
}

/// All levels, in the order in which they were made.
pub struct Hierarchy {
    levels: Vec<Level>,
}

impl Default for Hierarchy {
    fn default() -> Self {
        Self { levels: vec![Level::default()] }
    }
}

impl Hierarchy {
    pub fn add_level(&mut self, outer: LevelId, context: Context) -> LevelId {
        self.levels.push(Level { context, outer: Some(outer), ..Level::default() });
        self.levels.len() - 1
    }

    pub fn level_count(&self) -> usize {
        self.levels.len()
    }

    /// The nearest level that declares `name`, looking outward from `level`.
    pub fn level_declaring(&self, level: LevelId, name: &str) -> Option<LevelId> {
        let mut outward = std::iter::successors(Some(level), |&level| self[level].outer);
        outward.find(|&level| self[level].members.contains_key(name))
    }

    /// What the table `[actors.NAME]` of a level made.
    pub fn members(&self, level: LevelId, name: &str) -> Result<&Members, String> {
        let known = &self[level].members;
        if let Some(members) = known.get(name) {
            return Ok(members);
        }
        if let Some((outer, _)) = name.split_once('.')
            && known.contains_key(outer)
        {
            return Err(format!("a channel cannot reach inside `{outer}`; use its `inputs` and `outputs`"));
        }
        let mut names: Vec<_> = known.keys().map(String::as_str).collect();
        names.sort_unstable();
        Err(format!("no actor is named `{name}`; {}", mistake::hint(name, names)))
    }

    /// The actor or composite that `name` or `name[index]` stands for at a level.
    pub fn member(&self, level: LevelId, name: &str, index: Option<i64>) -> Result<Member, String> {
        let members = self.members(level, name)?;
        let index = match (members.declared_count(), index) {
            (None, None) => 0,
            (Some(count), Some(index)) if (0..count as i64).contains(&index) => index as usize,
            (None, Some(_)) => return Err(format!("`{name}` has no `count`, so it takes no index")),
            (Some(_), None) => {
                return Err(format!("`{name}` has a `count`, so say which one, as in `{name}[0]`"));
            }
            (Some(0), Some(index)) => {
                return Err(format!("there is no `{name}[{index}]`, since its `count` is 0"));
            }
            (Some(count), Some(index)) => {
                return Err(format!("there is no `{name}[{index}]`; its indices are 0 to {}", count - 1));
            }
        };
        Ok(match members {
            Members::Actors { first, .. } => Member::Actor(first + index as ActorId),
            Members::Composites { levels, .. } => Member::Composite(levels[index]),
        })
    }
}

impl Index<LevelId> for Hierarchy {
    type Output = Level;

    fn index(&self, level: LevelId) -> &Level {
        &self.levels[level]
    }
}

impl IndexMut<LevelId> for Hierarchy {
    fn index_mut(&mut self, level: LevelId) -> &mut Level {
        &mut self.levels[level]
    }
}

/// Splits `name[index]` into its two parts.
pub fn split_index(text: &str) -> (&str, Option<&str>) {
    match text.strip_suffix(']').and_then(|text| text.split_once('[')) {
        Some((name, index)) => (name, Some(index)),
        None => (text, None),
    }
}

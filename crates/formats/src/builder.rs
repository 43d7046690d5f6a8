//! A model as it is being put together.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tryst_common::mistake::Location;
use tryst_common::model::{ActorId, Model, PortRef, Script, Side};
use tryst_common::ptides::Platform;
use tryst_common::value::Table;
use tryst_node::Registry;

use super::document::Item;
use super::scope::Scope;
use super::source::{Files, Loaded, Source};
use super::uses::Use;
use super::wiring::Segment;

/// A position in [`Builder::levels`]. The model itself is the first.
pub type LevelId = usize;

/// What one `[actors.NAME]` table made.
pub enum Members {
    Actors { group: u32, first: ActorId, count: u32 },
    Composites { levels: Vec<LevelId>, is_counted: bool },
}

/// What a composite passes down to all that is inside it.
#[derive(Clone, Default)]
pub struct Context {
    /// Such as `board[1].`, or empty.
    pub prefix: String,
    pub depth: usize,
    /// Of the file that defines it, from the model's folder.
    pub folder: PathBuf,
    pub definitions: Option<Rc<Definitions>>,
    pub shared: Arc<Table>,
    pub always_proposes: bool,
    pub csp_composite: Option<ActorId>,
    /// The Ptides platform that it is on.
    pub platform: Option<ActorId>,
    pub pin: Option<u32>,
}

/// A `[composites]` table, and those around it.
pub struct Definitions {
    pub table: IndexMap<String, Rc<Item>>,
    pub outer: Option<Rc<Definitions>>,
}

/// The model, or one instance of a composite.
#[derive(Default)]
pub struct Level {
    pub context: Context,
    pub members: FxHashMap<String, Members>,
    /// Each with the end of a channel that it is from outside.
    pub ports: Vec<(Arc<str>, Side)>,
    /// The actor that stands for it, if it has a director.
    pub shell: Option<ActorId>,
    pub outer: Option<LevelId>,
}

pub struct Builder<'a> {
    pub files: Files<'a>,
    pub kinds: &'a Registry,
    pub scope: Scope,
    pub model: Model,
    pub levels: Vec<Level>,
    pub segments: Vec<Segment>,
    /// Where each `[[channels]]` table is.
    pub declarations: Vec<Location>,
    /// The end of a channel that each script's port is.
    pub sides: FxHashMap<PortRef, Side>,
    pub repetitions: u64,
    pub uses: Vec<Use>,
    pub platforms: FxHashMap<ActorId, Platform>,
    /// Each actor that is on a platform: the platform, and its vertex there.
    pub vertices: FxHashMap<ActorId, (ActorId, usize)>,
    /// So that the instances of a composite share what they read.
    pub scripts: FxHashMap<String, Script>,
    pub documents: FxHashMap<String, Rc<Item>>,
}

impl<'a> Builder<'a> {
    pub fn new(files: Files<'a>, kinds: &'a Registry) -> Self {
        Self {
            files,
            kinds,
            scope: Scope::default(),
            model: Model::default(),
            levels: vec![Level::default()],
            segments: Vec::new(),
            declarations: Vec::new(),
            sides: FxHashMap::default(),
            repetitions: 0,
            uses: Vec::new(),
            platforms: FxHashMap::default(),
            vertices: FxHashMap::default(),
            scripts: FxHashMap::default(),
            documents: FxHashMap::default(),
        }
    }

    /// The path that an item names, from the model's folder.
    pub fn path(&mut self, level: LevelId, item: &Item) -> Loaded<String> {
        let path = self.scope.text(item)?;
        Ok(self.levels[level].context.folder.join(path).to_string_lossy().into_owned())
    }

    pub fn read(&mut self, level: LevelId, item: &Item) -> Loaded<Source> {
        let path = self.path(level, item)?;
        self.files.read(&path, &item.at)
    }
}

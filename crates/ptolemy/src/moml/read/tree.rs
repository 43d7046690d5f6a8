//! The entities, ports, relations and properties that a MoML file declares, as a tree.
//!
//! Each instance of a class that the file defines is a copy of that class, so later stages meet no
//! inheritance.

use std::ops::Index;

use indexmap::IndexMap;
use tryst_formats::xml::{DEEPEST, Tag};

use crate::classes::{self, ActorClass, Domain};
use crate::moml::problems::{Checked, Problem, Problems, require};

/// The most elements and links that a tree may have. Classes that instantiate classes can make it grow
/// exponentially.
const MOST_ELEMENTS: usize = 500_000;
const LONGEST_NAME: usize = 256;

/// The position of an [`Element`] in its [`Tree`].
pub type ElementId = usize;
/// The entity that is the whole model.
pub const ROOT: ElementId = 0;

/// Which MoML tag declares an element. Elements of different kinds may share a name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ElementKind {
    Entity,
    Class,
    Port,
    Relation,
    Property,
}

/// One declared thing. It borrows its texts from the tags, so copying it is cheap however long they are.
#[derive(Clone, Default)]
pub struct Element<'a> {
    pub name: &'a str,
    /// Its Java class, or empty if the file names none.
    pub class: &'a str,
    pub value: Option<&'a str>,
    /// The line where it was last given a value, or else where it was declared.
    pub line: u32,
    /// Whether it is a default parameter of its actor's class, to which the file gives no value.
    pub is_implied: bool,
    pub parent: Option<ElementId>,
    depth: usize,
    children: IndexMap<(ElementKind, &'a str), ElementId>,
    /// The `<link>` tags of a composite.
    pub links: Vec<&'a Tag>,
}

impl Element<'_> {
    /// Whether it has no value, or one that is only white space.
    pub fn is_blank(&self) -> bool {
        self.value.is_none_or(|value| value.trim().is_empty())
    }
}

/// A property that is a director.
#[derive(Clone, Copy, PartialEq)]
pub struct Director {
    pub element: ElementId,
    pub domain: Domain,
}

pub struct Tree<'a> {
    elements: Vec<Element<'a>>,
    /// The number of elements and links.
    size: usize,
    /// The version of Ptolemy II that has saved the file, if it says.
    version: Option<&'a str>,
}

impl<'a> Index<ElementId> for Tree<'a> {
    type Output = Element<'a>;

    fn index(&self, id: ElementId) -> &Element<'a> {
        &self.elements[id]
    }
}

/// Looking things up.
impl Tree<'_> {
    pub fn child(&self, owner: ElementId, kind: ElementKind, name: &str) -> Option<ElementId> {
        // The annotation shortens the keys' lifetime, so that a name with any lifetime can be looked up.
        let children: &IndexMap<(ElementKind, &str), ElementId> = &self[owner].children;
        children.get(&(kind, name)).copied()
    }

    pub fn children(&self, owner: ElementId, kind: ElementKind) -> impl Iterator<Item = ElementId> + Clone {
        self[owner].children.iter().filter(move |(key, _)| key.0 == kind).map(|(_, &id)| id)
    }

    pub fn property(&self, owner: ElementId, name: &str) -> Option<ElementId> {
        self.child(owner, ElementKind::Property, name)
    }

    /// Whether an element has a flag, such as a port's `input`. A flag is a property that is present and not
    /// `false`.
    pub fn has_flag(&self, owner: ElementId, flag: &str) -> bool {
        self.property(owner, flag)
            .is_some_and(|id| self[id].value.is_none_or(|value| value.trim() != "false"))
    }

    /// Whether a parameter is plain text, or text with `$` substitutions, and no expression.
    pub fn is_text(&self, parameter: ElementId) -> bool {
        let class = self[parameter].class;
        class == classes::TEXT
            || class.is_empty() && classes::NAMES_OF_PARTS.contains(&self[parameter].name)
            || class.ends_with("StringParameter")
            || class.ends_with("FileParameter")
            || self.has_flag(parameter, "stringMode")
    }

    /// Whether the file was saved before a version. Ptolemy II compares a part that is not a number as text.
    pub fn is_from_before(&self, version: (u32, u32, &str)) -> bool {
        let Some(own) = self.version else { return false };
        let mut parts = own.trim().split(['.', '-', '_']);
        let mut next = || parts.next().unwrap_or("0");
        let major = next().parse().unwrap_or(u32::MAX);
        let minor = next().parse().unwrap_or(u32::MAX);
        (major, minor, next()) < version
    }

    /// Before version 7.2, a relation was 1 wide by default and a width of 0 meant "infer".
    pub fn has_old_widths(&self) -> bool {
        self.is_from_before((7, 2, "devel"))
    }

    pub fn directors(&self, owner: ElementId) -> impl Iterator<Item = Director> {
        self.children(owner, ElementKind::Property).filter_map(|element| {
            Some(Director { element, domain: Domain::of_director(self[element].class)? })
        })
    }

    /// The director in force in a composite. Of several, that is the last. A modal model that names none stands for its
    /// own.
    pub fn director(&self, owner: ElementId) -> Option<Director> {
        let implied = classes::is_modal_model(self[owner].class)
            .then_some(Director { element: owner, domain: Domain::Modal });
        self.directors(owner).last().or(implied)
    }

    /// An element, then its parent, and so on out to the root.
    pub fn outward(&self, from: ElementId) -> impl Iterator<Item = ElementId> {
        std::iter::successors(Some(from), |&id| self[id].parent)
    }

    /// An element's dotted name, without the name of the model.
    pub fn path(&self, id: ElementId) -> String {
        let mut names: Vec<_> = self.outward(id).filter(|&id| id != ROOT).map(|id| self[id].name).collect();
        names.reverse();
        names.join(".")
    }

    /// Follows all but the last part of a dotted path. Returns the element reached, and that last part.
    ///
    /// A path that starts with a dot is absolute, and its first part is the name of the model.
    pub fn split_path<'p>(&self, from: ElementId, path: &'p str) -> Option<(ElementId, &'p str)> {
        use ElementKind::{Class, Entity, Port, Property, Relation};
        let (from, path) = match path.strip_prefix('.') {
            Some(absolute) => (ROOT, absolute.strip_prefix(self[ROOT].name)?.strip_prefix('.')?),
            None => (from, path),
        };
        let Some((owners, last)) = path.rsplit_once('.') else { return Some((from, path)) };
        let kinds = [Entity, Class, Property, Port, Relation];
        let step = |owner, name| kinds.into_iter().find_map(|kind| self.child(owner, kind, name));
        Some((owners.split('.').try_fold(from, step)?, last))
    }

    /// The `<class>` in the file that a class name refers to, as seen from `owner`.
    fn local_class(&self, owner: ElementId, class: &str) -> Option<ElementId> {
        self.outward(owner).find_map(|outer| {
            let (owner, name) = self.split_path(outer, class)?;
            self.child(owner, ElementKind::Class, name)
        })
    }
}

/// Building the tree.
impl<'a> Tree<'a> {
    pub fn read(root: &'a Tag, problems: &mut Problems) -> Checked<Self> {
        if !["entity", "model", "class"].contains(&&*root.name) {
            let problem = format!("a MoML model is an `<entity>`, not a `<{:.40}>`", root.name);
            return Err(Problem::at(root.line, problem));
        }
        let class = root.get("extends").map_or_else(|| require(root, "class"), Ok)?;
        let model = Element { name: require(root, "name")?, class, line: root.line, ..Element::default() };
        let version = root.children.iter().find(|tag| tag.get("name") == Some("_createdBy"));
        let version = version.and_then(|tag| tag.get("value"));
        let mut tree = Self { elements: vec![model], size: 0, version };
        tree.read_contents(ROOT, root, problems)?;
        Ok(tree)
    }

    /// Gives a property a value, and first adds the property if the owner lacks it.
    pub fn set(&mut self, owner: ElementId, name: &'a str, value: &'a str) -> Checked<()> {
        let id = match self.property(owner, name) {
            Some(id) => id,
            None => self.add(
                owner,
                ElementKind::Property,
                Element { name, line: self[owner].line, ..Element::default() },
            )?,
        };
        self.elements[id].value = Some(value);
        self.elements[id].is_implied = false;
        Ok(())
    }

    fn read_contents(&mut self, owner: ElementId, outer: &'a Tag, problems: &mut Problems) -> Checked<()> {
        for tag in &outer.children {
            let name = tag.get("name").unwrap_or_default();
            let class = tag.get("class").unwrap_or_default();
            let inner = match &*tag.name {
                // These only serve the editor.
                "vertex" | "doc" | "display" | "configure" | "location" | "rendition" => continue,
                "entity" if name == "state library" || name == "StateLibrary" => continue,
                "property" if classes::is_decoration(name, class) => continue,
                "link" => {
                    self.grow(1, tag.line)?;
                    self.elements[owner].links.push(tag);
                    continue;
                }
                // The contents of these count as the owner's own.
                "group" if name.is_empty() => owner,
                "property" if class.ends_with(".ScopeExtendingAttribute") => owner,
                "entity" | "model" => self.declare(owner, ElementKind::Entity, tag)?,
                "class" => self.declare(owner, ElementKind::Class, tag)?,
                "port" => self.declare(owner, ElementKind::Port, tag)?,
                "relation" => self.declare(owner, ElementKind::Relation, tag)?,
                "property" | "director" => self.declare(owner, ElementKind::Property, tag)?,
                other => {
                    let hint = "save the whole model from Ptolemy II";
                    problems.note(tag.line, format!("the tag `<{other:.40}>` is not supported; {hint}"));
                    continue;
                }
            };
            self.read_contents(inner, tag, problems)?;
        }
        Ok(())
    }

    /// Adds the element that a tag declares. If one of that name exists already, the tag changes it instead.
    fn declare(&mut self, owner: ElementId, kind: ElementKind, tag: &'a Tag) -> Checked<ElementId> {
        let refuse = |message: String| Problem::at(tag.line, message);
        let path = if tag.name == "director" {
            tag.get("name").unwrap_or("director")
        } else {
            require(tag, "name")?
        };
        let class = tag.get("extends").or(tag.get("class")).unwrap_or_default();
        if path.len().max(class.len()) > LONGEST_NAME {
            return Err(refuse(format!("a name may have at most {LONGEST_NAME} bytes")));
        }
        let (owner, name) =
            self.split_path(owner, path).ok_or_else(|| refuse(format!("`{path}` leads to nothing")))?;
        let name =
            if kind == ElementKind::Property { classes::present_name(self[owner].class, name) } else { name };
        let needs_class = matches!(kind, ElementKind::Entity | ElementKind::Class);
        let base = if needs_class { self.local_class(owner, class) } else { None };
        let class = base.map_or(class, |base| self[base].class);

        let id = match (self.child(owner, kind, name), base) {
            (Some(_), _) if kind == ElementKind::Class => {
                return Err(refuse(format!(
                    "changing the class `{name}` after its definition is not supported"
                )));
            }
            (Some(id), _) if kind == ElementKind::Entity && !class.is_empty() && class != self[id].class => {
                let line = self[id].line;
                return Err(refuse(format!("`{name}` is declared at line {line} too, with another class")));
            }
            (Some(id), _) => id,
            (None, Some(base)) if self.outward(owner).any(|outer| outer == base) => {
                return Err(refuse(format!("the class `{}` contains itself", self[base].name)));
            }
            (None, Some(base)) => {
                self.add_copy(owner, kind, Element { name, line: tag.line, ..self[base].clone() })?
            }
            (None, None) if needs_class && class.is_empty() => {
                return Err(refuse(format!("`{name}` needs a `class`")));
            }
            (None, None) => {
                let id =
                    self.add(owner, kind, Element { name, class, line: tag.line, ..Element::default() })?;
                self.add_default_parameters(id)?;
                id
            }
        };

        let element = &mut self.elements[id];
        // A parameter that is plain text stays so, whatever class the file gives it.
        if kind == ElementKind::Property && !class.is_empty() && element.class != classes::TEXT {
            element.class = class;
        }
        if let Some(value) = tag.get("value") {
            element.value = Some(value);
            element.line = tag.line;
            element.is_implied = false;
        }
        Ok(id)
    }

    /// Gives an actor the parameters that its Java class would create.
    fn add_default_parameters(&mut self, id: ElementId) -> Checked<()> {
        let Some(actor_class) = ActorClass::named(self[id].class) else { return Ok(()) };
        let line = self[id].line;
        for (parameters, class) in [(&actor_class.defaults, ""), (&actor_class.texts, classes::TEXT)] {
            for (name, value) in parameters {
                let parameter =
                    Element { name, class, value: Some(value), line, is_implied: true, ..Element::default() };
                self.add(id, ElementKind::Property, parameter)?;
            }
        }
        Ok(())
    }

    /// Adds the clone of an element, with copies of all that is inside the original.
    fn add_copy(
        &mut self,
        owner: ElementId,
        kind: ElementKind,
        mut clone: Element<'a>,
    ) -> Checked<ElementId> {
        let children = std::mem::take(&mut clone.children);
        let id = self.add(owner, kind, clone)?;
        for ((kind, _), child) in children {
            self.add_copy(id, kind, self[child].clone())?;
        }
        Ok(id)
    }

    fn add(&mut self, owner: ElementId, kind: ElementKind, element: Element<'a>) -> Checked<ElementId> {
        let depth = self[owner].depth + 1;
        if depth > DEEPEST {
            let problem = format!("with its classes expanded, a model may nest at most {DEEPEST} deep");
            return Err(Problem::at(element.line, problem));
        }
        self.grow(1 + element.links.len(), element.line)?;
        let id = self.elements.len();
        self.elements[owner].children.insert((kind, element.name), id);
        self.elements.push(Element { parent: Some(owner), depth, ..element });
        Ok(id)
    }

    /// Counts new elements or links against the limit.
    fn grow(&mut self, count: usize, line: u32) -> Checked<()> {
        self.size += count;
        if self.size > MOST_ELEMENTS {
            return Err(Problem::at(
                line,
                format!("with its classes expanded, a model may have at most {MOST_ELEMENTS} elements"),
            ));
        }
        Ok(())
    }
}

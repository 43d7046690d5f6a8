//! What a MoML file declares, with each instance of a local class made a copy of it.

use std::ops::Index;

use indexmap::IndexMap;

use super::classes::{self, Class, Director};
use super::problems::{Checked, Problem, Problems};
use super::xml::{DEEPEST, Tag};

/// Entities, ports, relations, properties and links, in all.
const MOST_ELEMENTS: usize = 500_000;
const LONGEST_NAME: usize = 256;

pub type Id = usize;
pub const ROOT: Id = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sort {
    Entity,
    Class,
    Port,
    Relation,
    Property,
}

/// Its texts are borrowed, so that a copy costs the same whatever they hold.
#[derive(Clone, Default)]
pub struct Element<'a> {
    pub name: &'a str,
    pub class: &'a str,
    pub value: Option<&'a str>,
    /// Where it was last given a value, or else declared.
    pub line: u32,
    /// The file does not mention it.
    pub is_implied: bool,
    pub parent: Option<Id>,
    depth: usize,
    children: IndexMap<(Sort, &'a str), Id>,
    pub links: Vec<&'a Tag>,
}

pub struct Tree<'a> {
    elements: Vec<Element<'a>>,
    size: usize,
    /// It was saved before version 7.2, when a relation was 1 wide by default and a width of 0 meant "infer".
    pub has_old_widths: bool,
}

impl<'a> Index<Id> for Tree<'a> {
    type Output = Element<'a>;

    fn index(&self, id: Id) -> &Element<'a> {
        &self.elements[id]
    }
}

impl<'a> Tree<'a> {
    pub fn read(root: &'a Tag, problems: &mut Problems) -> Checked<Self> {
        if !["entity", "model", "class"].contains(&&*root.name) {
            return Err(Problem::at(
                root.line,
                format!("a MoML model is an `<entity>`, not a `<{:.40}>`", root.name),
            ));
        }
        let class = root.get("extends").map_or_else(|| root.require("class"), Ok)?;
        let model = Element { name: root.require("name")?, class, line: root.line, ..Element::default() };
        let version = root.children.iter().find(|tag| tag.get("name") == Some("_createdBy"));
        let has_old_widths = version.and_then(|tag| tag.get("value")).is_some_and(precedes_width_inference);
        let mut tree = Self { elements: vec![model], size: 0, has_old_widths };
        tree.read_contents(ROOT, root, problems).map(|()| tree)
    }

    pub fn child(&self, owner: Id, sort: Sort, name: &str) -> Option<Id> {
        // Through a shorter lifetime, so that any name can be looked up.
        let children: &IndexMap<(Sort, &str), Id> = &self[owner].children;
        children.get(&(sort, name)).copied()
    }

    pub fn children(&self, owner: Id, sort: Sort) -> impl Iterator<Item = Id> + Clone {
        self[owner].children.iter().filter(move |(key, _)| key.0 == sort).map(|(_, &id)| id)
    }

    pub fn property(&self, owner: Id, name: &str) -> Option<Id> {
        self.child(owner, Sort::Property, name)
    }

    /// Whether it has a mark such as `input`.
    pub fn is_marked(&self, owner: Id, mark: &str) -> bool {
        self.property(owner, mark)
            .is_some_and(|id| self[id].value.is_none_or(|value| value.trim() != "false"))
    }

    pub fn directors(&self, owner: Id) -> impl Iterator<Item = (Id, Director)> {
        self.children(owner, Sort::Property).filter_map(|id| Some((id, Director::named(self[id].class)?)))
    }

    /// It, and then what contains it.
    pub fn outward(&self, from: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(from), |&id| self[id].parent)
    }

    /// Without the model's name.
    pub fn path(&self, id: Id) -> String {
        let mut names: Vec<_> = self.outward(id).filter(|&id| id != ROOT).map(|id| self[id].name).collect();
        names.reverse();
        names.join(".")
    }

    /// The owner of what a dotted name ends in, and that last name.
    pub fn descend<'p>(&self, from: Id, path: &'p str) -> Option<(Id, &'p str)> {
        let absolute =
            path.strip_prefix('.').map(|path| path.strip_prefix(self[ROOT].name)?.strip_prefix('.'));
        let (from, path) = absolute.map_or(Some((from, path)), |path| Some((ROOT, path?)))?;
        let Some((owners, last)) = path.rsplit_once('.') else { return Some((from, path)) };
        let sorts = [Sort::Entity, Sort::Class, Sort::Property, Sort::Port, Sort::Relation];
        let step = |owner, name| sorts.into_iter().find_map(|sort| self.child(owner, sort, name));
        Some((owners.split('.').try_fold(from, step)?, last))
    }

    /// Gives a property a value, as if the file had.
    pub fn set(&mut self, owner: Id, name: &'a str, value: &'a str) -> Checked<()> {
        let new = Element { name, line: self[owner].line, ..Element::default() };
        let id = self.property(owner, name).map_or_else(|| self.add(owner, Sort::Property, new), Ok)?;
        (self.elements[id].value, self.elements[id].is_implied) = (Some(value), false);
        Ok(())
    }

    fn read_contents(&mut self, owner: Id, tag: &'a Tag, problems: &mut Problems) -> Checked<()> {
        for tag in &tag.children {
            let (name, class) = (tag.get("name").unwrap_or_default(), tag.get("class").unwrap_or_default());
            let sort = match &*tag.name {
                "vertex" | "doc" | "display" | "configure" | "location" | "rendition" => continue,
                "entity" if name == "state library" => continue,
                "property" if classes::is_decoration(name, class) => continue,
                "link" => {
                    self.grow(1, tag.line)?;
                    self.elements[owner].links.push(tag);
                    continue;
                }
                "group" if name.is_empty() => None,
                "property" if class.ends_with(".ScopeExtendingAttribute") => None,
                "entity" | "model" => Some(Sort::Entity),
                "class" => Some(Sort::Class),
                "port" => Some(Sort::Port),
                "relation" => Some(Sort::Relation),
                "property" | "director" => Some(Sort::Property),
                other => {
                    problems.note(
                        tag.line,
                        format!(
                            "the tag `<{other:.40}>` is not supported; save the whole model from Ptolemy II"
                        ),
                    );
                    continue;
                }
            };
            let inner = sort.map_or(Ok(owner), |sort| self.declare(owner, sort, tag))?;
            self.read_contents(inner, tag, problems)?;
        }
        Ok(())
    }

    /// A tag that names what exists already adds to it.
    fn declare(&mut self, owner: Id, sort: Sort, tag: &'a Tag) -> Checked<Id> {
        let refuse = |message: String| Problem::at(tag.line, message);
        let path =
            if tag.name == "director" { tag.get("name").unwrap_or("director") } else { tag.require("name")? };
        let class = tag.get("extends").or(tag.get("class")).unwrap_or_default();
        if path.len().max(class.len()) > LONGEST_NAME {
            return Err(refuse(format!("a name may have at most {LONGEST_NAME} bytes")));
        }
        let (owner, name) =
            self.descend(owner, path).ok_or_else(|| refuse(format!("`{path}` leads to nothing")))?;
        let base = self.local_class(owner, class).filter(|_| matches!(sort, Sort::Entity | Sort::Class));
        let (class, new) = (
            base.map_or(class, |base| self[base].class),
            Element { name, class, line: tag.line, ..Element::default() },
        );
        let id = match (self.child(owner, sort, name), base) {
            (Some(_), _) if sort == Sort::Class => {
                return Err(refuse(format!(
                    "changing the class `{name}` after its definition is not supported"
                )));
            }
            (Some(id), _) if sort == Sort::Entity && !class.is_empty() && class != self[id].class => {
                return Err(refuse(format!(
                    "`{name}` is declared at line {} too, with another class",
                    self[id].line
                )));
            }
            (Some(id), _) => id,
            (None, Some(base)) if self.outward(owner).any(|outer| outer == base) => {
                return Err(refuse(format!("the class `{}` contains itself", self[base].name)));
            }
            (None, Some(base)) => self.copy(base, owner, sort, Some(new))?,
            (None, None) if class.is_empty() && matches!(sort, Sort::Entity | Sort::Class) => {
                return Err(refuse(format!("`{name}` needs a `class`")));
            }
            (None, None) => self.add(owner, sort, new).and_then(|id| self.imply_parameters(id))?,
        };
        let element = &mut self.elements[id];
        if sort == Sort::Property && !class.is_empty() && element.class != classes::TEXT {
            element.class = class;
        }
        if let Some(value) = tag.get("value") {
            (element.value, element.line, element.is_implied) = (Some(value), tag.line, false);
        }
        Ok(id)
    }

    fn local_class(&self, owner: Id, class: &str) -> Option<Id> {
        self.outward(owner).find_map(|outer| {
            self.descend(outer, class).and_then(|(owner, name)| self.child(owner, Sort::Class, name))
        })
    }

    fn imply_parameters(&mut self, id: Id) -> Checked<Id> {
        let Some(known) = Class::named(self[id].class) else { return Ok(id) };
        for (parameters, class) in [(&known.defaults, ""), (&known.texts, classes::TEXT)] {
            for (name, value) in parameters {
                let (line, value) = (self[id].line, Some(&**value));
                self.add(
                    id,
                    Sort::Property,
                    Element { name, class, value, line, is_implied: true, ..Element::default() },
                )?;
            }
        }
        Ok(id)
    }

    fn copy(&mut self, original: Id, owner: Id, sort: Sort, instance: Option<Element<'a>>) -> Checked<Id> {
        let mut copy = self[original].clone();
        let children = std::mem::take(&mut copy.children);
        if let Some(instance) = instance {
            (copy.name, copy.line) = (instance.name, instance.line);
        }
        let id = self.add(owner, sort, copy)?;
        for ((sort, _), child) in children {
            self.copy(child, id, sort, None)?;
        }
        Ok(id)
    }

    fn add(&mut self, owner: Id, sort: Sort, element: Element<'a>) -> Checked<Id> {
        let (id, depth) = (self.elements.len(), self[owner].depth + 1);
        if depth > DEEPEST {
            return Err(Problem::at(
                element.line,
                format!("with its classes expanded, a model may nest at most {DEEPEST} deep"),
            ));
        }
        self.grow(1 + element.links.len(), element.line)?;
        self.elements[owner].children.insert((sort, element.name), id);
        self.elements.push(Element { parent: Some(owner), depth, ..element });
        Ok(id)
    }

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

/// Whether a version comes before `7.2.devel`. Ptolemy II compares a part that is no number as text.
fn precedes_width_inference(version: &str) -> bool {
    let mut parts = version.trim().split(['.', '-', '_']);
    let [major, minor] = [(); 2].map(|()| parts.next().unwrap_or("0").parse().unwrap_or(u32::MAX));
    (major, minor, parts.next().unwrap_or("0")) < (7, 2, "devel")
}

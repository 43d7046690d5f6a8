//! Parses XML into nested tags.
//!
//! A model file must not reach outside itself, so no DTD is read and only the entities that XML predefines
//! are expanded.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use tryst_formats::source::Source;

use crate::moml::problems::{Checked, Problem};

/// How deep tags may nest. Later stages recurse over them, so this bounds the stack.
pub const DEEPEST: usize = 100;
const MOST_TAGS: usize = 1_000_000;
const MOST_ATTRIBUTES: usize = 100;

/// An XML element without its text, which MoML uses only for documentation and layout.
#[derive(Default)]
pub struct Tag {
    pub name: String,
    pub line: u32,
    attributes: Vec<(String, String)>,
    pub children: Vec<Tag>,
}

impl Tag {
    /// Parses a file, and returns its outermost tag.
    pub fn parse(file: &Source) -> Checked<Self> {
        let mut reader = Reader::from_str(&file.text);
        reader.config_mut().expand_empty_elements = true;
        let line_at = |offset: u64| file.locate(offset as usize).line;
        // The tags that have been opened and not yet closed, outermost first.
        let mut open = Vec::<Self>::new();
        let mut outermost = Vec::new();
        let mut count = 0;
        loop {
            let start = reader.buffer_position();
            let refuse = |message: &str| Err(Problem::at(line_at(start), message));
            match reader.read_event().map_err(|error| ill_formed(line_at(reader.error_position()), error))? {
                Event::Start(_) if open.len() == DEEPEST => {
                    return refuse(&format!("tags may nest at most {DEEPEST} deep"));
                }
                Event::Start(_) if count == MOST_TAGS => {
                    return refuse(&format!("a file may have at most {MOST_TAGS} tags"));
                }
                Event::Start(tag) => {
                    count += 1;
                    open.push(Self::new(&tag, line_at(start))?);
                }
                Event::End(_) => {
                    let closed = open.pop();
                    match open.last_mut() {
                        Some(parent) => parent.children.extend(closed),
                        None => outermost.extend(closed),
                    }
                }
                Event::DocType(definition) if definition.contains("<!ENTITY") => {
                    return refuse("XML entities are not supported; write their text in their place");
                }
                Event::Eof => break,
                _ => {}
            }
        }
        if let Some(unclosed) = open.last() {
            let problem = format!("`<{}>` is never closed; is the file cut short?", unclosed.name);
            return Err(Problem::at(unclosed.line, problem));
        }
        let root = outermost
            .pop()
            .ok_or_else(|| Problem::at(1, "there is no tag; a MoML model is an `<entity>`"))?;
        if !outermost.is_empty() {
            return Err(Problem::at(root.line, "a file has one outermost tag, and this is another"));
        }
        Ok(root)
    }

    fn new(tag: &BytesStart, line: u32) -> Checked<Self> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|error| ill_formed(line, error.into()))?;
            let value = attribute
                .normalized_value(XmlVersion::Implicit1_0)
                .map_err(|error| ill_formed(line, error))?;
            if attributes.len() == MOST_ATTRIBUTES {
                return Err(Problem::at(
                    line,
                    format!("a tag may have at most {MOST_ATTRIBUTES} attributes"),
                ));
            }
            attributes.push((attribute.key.0.to_owned(), value.into_owned()));
        }
        Ok(Self { name: tag.name().0.to_owned(), line, attributes, children: Vec::new() })
    }

    pub fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name == attribute).map(|(_, value)| &**value)
    }

    pub fn require(&self, attribute: &str) -> Checked<&str> {
        self.get(attribute)
            .ok_or_else(|| Problem::at(self.line, format!("`<{}>` needs a `{attribute}`", self.name)))
    }
}

fn ill_formed(line: u32, error: quick_xml::Error) -> Problem {
    Problem::at(line, format!("this is not well-formed XML: {error}"))
}

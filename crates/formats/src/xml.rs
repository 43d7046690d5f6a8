//! Parses XML into nested tags.
//!
//! A model file must not reach outside itself, so no DTD is read and only the entities that XML predefines
//! are expanded.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::source::{Loaded, Mistake, Source};

/// How deep tags may nest. Later stages recurse over them, so this bounds the stack.
pub const DEEPEST: usize = 100;
const MOST_TAGS: usize = 1_000_000;
const MOST_ATTRIBUTES: usize = 100;

/// An XML element.
#[derive(Default)]
pub struct Tag {
    /// Its name, with any prefix.
    pub name: String,
    /// The line that it begins on.
    pub line: u32,
    attributes: Vec<(String, String)>,
    /// The text directly inside it, without any entities.
    pub text: String,
    /// The elements inside it.
    pub children: Vec<Tag>,
}

impl Tag {
    /// Parses a file, and returns its outermost tag.
    pub fn parse(file: &Source) -> Loaded<Self> {
        let mut reader = Reader::from_str(&file.text);
        reader.config_mut().expand_empty_elements = true;
        let line_at = |offset: u64| file.locate(offset as usize).line;
        let at = |line, message: &str| Mistake::at(&file.line(line), message);
        // The tags that have been opened and not yet closed, outermost first.
        let mut open = Vec::<Self>::new();
        let mut outermost = Vec::new();
        let mut count = 0;
        loop {
            let start = reader.buffer_position();
            let refuse = |message: &str| Err(at(line_at(start), message));
            match reader
                .read_event()
                .map_err(|error| ill_formed(file, line_at(reader.error_position()), error))?
            {
                Event::Start(_) if open.len() == DEEPEST => {
                    return refuse(&format!("tags may nest at most {DEEPEST} deep"));
                }
                Event::Start(_) if count == MOST_TAGS => {
                    return refuse(&format!("a file may have at most {MOST_TAGS} tags"));
                }
                Event::Start(tag) => {
                    count += 1;
                    open.push(Self::new(file, &tag, line_at(start))?);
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
                Event::Text(text) if let Some(parent) = open.last_mut() => parent.text += text.trim(),
                Event::Eof => break,
                _ => {}
            }
        }
        if let Some(unclosed) = open.last() {
            let problem = format!("`<{}>` is never closed; is the file cut short?", unclosed.name);
            return Err(at(unclosed.line, &problem));
        }
        let root = outermost.pop().ok_or_else(|| at(1, "there is no tag; is the file empty, or not XML?"))?;
        if !outermost.is_empty() {
            return Err(at(root.line, "a file has one outermost tag, and this is another"));
        }
        Ok(root)
    }

    fn new(file: &Source, tag: &BytesStart, line: u32) -> Loaded<Self> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|error| ill_formed(file, line, error.into()))?;
            let value = attribute
                .normalized_value(XmlVersion::Implicit1_0)
                .map_err(|error| ill_formed(file, line, error))?;
            if attributes.len() == MOST_ATTRIBUTES {
                return Err(Mistake::at(
                    &file.line(line),
                    format!("a tag may have at most {MOST_ATTRIBUTES} attributes"),
                ));
            }
            attributes.push((attribute.key.0.to_owned(), value.into_owned()));
        }
        Ok(Self {
            name: tag.name().0.to_owned(),
            line,
            attributes,
            text: String::new(),
            children: Vec::new(),
        })
    }

    /// The value of an attribute.
    pub fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name == attribute).map(|(_, value)| &**value)
    }

    /// The elements of this name that are directly inside it.
    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &Self> + Clone {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The first element of this name that is directly inside it.
    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }
}

fn ill_formed(file: &Source, line: u32, error: quick_xml::Error) -> Mistake {
    Mistake::at(&file.line(line), format!("this is not well-formed XML: {error}"))
}

//! An XML file's tags. No DTD is read, and no entity is expanded but those that XML predefines.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use tryst_formats::source::Source;

use super::problems::{Checked, Problem};

pub const DEEPEST: usize = 100;
const MOST_TAGS: usize = 1_000_000;
const MOST_ATTRIBUTES: usize = 100;

#[derive(Default)]
pub struct Tag {
    pub name: String,
    pub line: u32,
    attributes: Vec<(String, String)>,
    pub children: Vec<Tag>,
}

impl Tag {
    /// The file's outermost tag.
    pub fn parse(file: &Source) -> Checked<Self> {
        let (mut reader, mut open) = (Reader::from_str(&file.text), vec![Self::default()]);
        let (line_at, mut count) = (|offset: u64| file.locate(offset as usize).line, 0);
        reader.config_mut().expand_empty_elements = true;
        loop {
            let start = reader.buffer_position();
            let refuse = |message: &str| Err(Problem::at(line_at(start), message));
            let event = reader.read_event();
            match event.map_err(|error| {
                Problem::at(line_at(reader.error_position()), format!("this is not well-formed XML: {error}"))
            })? {
                Event::Start(_) if open.len() > DEEPEST => {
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
                    open.last_mut()
                        .into_iter()
                        .zip(closed)
                        .for_each(|(outer, closed)| outer.children.push(closed));
                }
                Event::DocType(definition) if definition.contains("<!ENTITY") => {
                    return refuse("XML entities are not supported; write their text in their place");
                }
                Event::Eof => break,
                _ => {}
            }
        }
        let mut last = open.pop().unwrap_or_default();
        match (open.is_empty(), last.children.pop(), last.children.is_empty()) {
            (false, ..) => Err(Problem::at(
                last.line,
                format!("`<{}>` is never closed; is the file cut short?", last.name),
            )),
            (_, None, _) => Err(Problem::at(1, "there is no tag; a MoML model is an `<entity>`")),
            (_, Some(second), false) => {
                Err(Problem::at(second.line, "a file has one outermost tag, and this is another"))
            }
            (_, Some(root), true) => Ok(root),
        }
    }

    fn new(tag: &BytesStart, line: u32) -> Checked<Self> {
        let attributes = tag.attributes().take(MOST_ATTRIBUTES + 1).map(|attribute| {
            let attribute = attribute?;
            Ok((
                attribute.key.0.to_owned(),
                attribute.normalized_value(XmlVersion::Implicit1_0)?.into_owned(),
            ))
        });
        let attributes = attributes.collect::<quick_xml::Result<Vec<_>>>();
        match attributes
            .map_err(|error| Problem::at(line, format!("this is not well-formed XML: {error}")))?
        {
            all if all.len() > MOST_ATTRIBUTES => {
                Err(Problem::at(line, format!("a tag may have at most {MOST_ATTRIBUTES} attributes")))
            }
            attributes => Ok(Self { name: tag.name().0.to_owned(), line, attributes, children: Vec::new() }),
        }
    }

    pub fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name == attribute).map(|(_, value)| &**value)
    }

    pub fn require(&self, attribute: &str) -> Checked<&str> {
        self.get(attribute)
            .ok_or_else(|| Problem::at(self.line, format!("`<{}>` needs a `{attribute}`", self.name)))
    }
}

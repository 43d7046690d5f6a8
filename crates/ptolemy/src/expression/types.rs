//! Ptolemy II's types, and the order in which one converts to another.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::Expression;

const MOST_PARTS: usize = 1000;
const DEEPEST: usize = 30;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Type {
    /// Nothing is known yet. It is below every other type.
    #[default]
    Unknown,
    Boolean,
    /// A whole number of 32 bits.
    Int,
    Long,
    Double,
    String,
    /// Booleans and numbers, each of which keeps its own type.
    Scalar,
    /// Any values, each of which keeps its own type.
    General,
    /// A value from outside Ptolemy II's rules, such as a script's. Its whole numbers have 64 bits and mix with doubles.
    Any,
    Array(Arc<Type>),
    Record(Arc<BTreeMap<String, Type>>),
}

const NAMES: [(&str, Type); 9] = [
    ("unknown", Type::Unknown),
    ("boolean", Type::Boolean),
    ("int", Type::Int),
    ("long", Type::Long),
    ("double", Type::Double),
    ("string", Type::String),
    ("scalar", Type::Scalar),
    ("general", Type::General),
    ("any", Type::Any),
];

impl Type {
    pub fn array(item: Self) -> Self {
        Self::Array(Arc::new(item))
    }

    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let fields: BTreeMap<_, _> =
            fields.into_iter().map(|(name, field)| (name.to_owned(), field)).collect();
        if fields.is_empty() { Self::General } else { Self::Record(Arc::new(fields)) }
    }

    /// Reads a type as Ptolemy II writes it, such as `double`, `arrayType(int)` or `{x = string}`.
    pub fn parse(text: &str) -> Result<Self> {
        match Expression::parse(text).ok().as_ref().and_then(Self::named_by) {
            Some(named) => named.bounded(),
            None => bail!("the type `{text:.40}` is not supported by tryst"),
        }
    }

    fn named_by(expression: &Expression) -> Option<Self> {
        match expression {
            Expression::Name(name) => {
                NAMES.into_iter().find(|(known, _)| known == name).map(|(_, named)| named)
            }
            Expression::Literal(sample) => Some(sample.ty.clone()),
            Expression::Call(name, arguments) if name == "arrayType" => {
                Self::named_by(arguments.first()?).map(Self::array)
            }
            Expression::Array(items) => {
                let items = items.iter().map(Self::named_by).collect::<Option<Vec<_>>>()?;
                Some(Self::array(Self::common(&items)))
            }
            Expression::Record(fields) => {
                let fields = fields.iter().map(|(name, field)| Some((&**name, Self::named_by(field)?)));
                fields.collect::<Option<Vec<_>>>().map(Self::record)
            }
            _ => None,
        }
    }

    /// The least type that both convert to.
    pub fn join(&self, other: &Self) -> Self {
        use Type::*;
        match (self, other) {
            _ if self == other => self.clone(),
            (Unknown, known) | (known, Unknown) => known.clone(),
            (Any, Double) | (Double, Any) => Double,
            (Any, _) | (_, Any) => Any,
            (General, _) | (_, General) => General,
            (Array(ours), Array(theirs)) => Self::array(ours.join(theirs)),
            (Record(ours), Record(theirs)) => Self::record(
                ours.iter().filter_map(|(name, field)| Some((&**name, field.join(theirs.get(name)?)))),
            ),
            (Array(item), single) | (single, Array(item)) => Self::array(item.join(single)),
            (Record(_), _) | (_, Record(_)) => General,
            (String, _) | (_, String) => String,
            (Int, wider @ (Long | Double)) | (wider @ (Long | Double), Int) => wider.clone(),
            _ => Scalar,
        }
    }

    pub fn common<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        all.into_iter().fold(Self::Unknown, |common, next| common.join(next))
    }

    pub fn converts_to(&self, target: &Self) -> bool {
        self.has(&Self::Any) || self.join(target) == *target
    }

    /// Whether it is that type, or is made of it in some part.
    pub fn has(&self, part: &Self) -> bool {
        match self {
            Self::Array(item) => item.has(part),
            Self::Record(fields) => fields.values().any(|field| field.has(part)),
            _ => self == part,
        }
    }

    /// Whether some part of it leaves each value its own type.
    pub fn is_mixed(&self) -> bool {
        self.has(&Self::General) || self.has(&Self::Scalar)
    }

    /// The type of an array's items.
    pub fn item(&self) -> Self {
        match self {
            Self::Array(item) => Self::clone(item),
            Self::Unknown | Self::Any => self.clone(),
            _ => Self::General,
        }
    }

    pub fn field(&self, name: &str) -> Self {
        match self {
            Self::Record(fields) => fields.get(name).cloned().unwrap_or(Self::General),
            Self::Unknown | Self::Any => self.clone(),
            _ => Self::General,
        }
    }

    /// Refuses a type that is too large. A loop that wraps its values would otherwise grow one for ever.
    pub fn bounded(self) -> Result<Self> {
        if !matches!(self, Self::Array(_) | Self::Record(_)) {
            return Ok(self);
        }
        let (mut unvisited, mut parts) = (vec![(&self, 0)], 0);
        while let Some((part, depth)) = unvisited.pop() {
            parts += 1;
            ensure!(
                parts <= MOST_PARTS && depth <= DEEPEST,
                "a type may have at most {MOST_PARTS} parts, and nest at most {DEEPEST} deep"
            );
            match part {
                Self::Array(item) => unvisited.push((item, depth + 1)),
                Self::Record(fields) => unvisited.extend(fields.values().map(|field| (field, depth + 1))),
                _ => {}
            }
        }
        Ok(self)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array(item) => write!(out, "arrayType({item})"),
            Self::Record(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, field)| format!("{name} = {field}")).collect();
                write!(out, "{{{}}}", fields.join(", "))
            }
            _ => {
                out.write_str(NAMES.into_iter().find(|(_, named)| named == self).map_or("", |(name, _)| name))
            }
        }
    }
}

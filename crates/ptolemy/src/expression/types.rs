//! Ptolemy II's types, and the lattice that says which converts to which.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// The limits that [`Type::bounded`] enforces.
const MOST_PARTS: usize = 1000;
const DEEPEST: usize = 30;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Type {
    /// Nothing is known yet. This is the bottom of the lattice, and converts to every other type.
    #[default]
    Unknown,
    Boolean,
    /// A whole number of 32 bits.
    Int,
    /// A whole number of 64 bits.
    Long,
    Double,
    String,
    /// Booleans and numbers, each of which keeps its own type.
    Scalar,
    /// Any values, each of which keeps its own type.
    General,
    /// A value from outside Ptolemy II's rules, such as a script's. Its whole numbers have 64 bits and mix
    /// with doubles.
    Any,
    Array(Arc<Type>),
    Record(Arc<BTreeMap<String, Type>>),
}

/// The types that are written as one word.
pub(super) const NAMES: [(&str, Type); 9] = [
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

    /// A record without fields says nothing of its values, so it is [`Type::General`].
    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let fields: BTreeMap<_, _> =
            fields.into_iter().map(|(name, field)| (name.to_owned(), field)).collect();
        if fields.is_empty() { Self::General } else { Self::Record(Arc::new(fields)) }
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

    /// The least type that all convert to.
    pub fn common<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        all.into_iter().fold(Self::Unknown, |common, next| common.join(next))
    }

    pub fn converts_to(&self, target: &Self) -> bool {
        self.contains(&Self::Any) || self.join(target) == *target
    }

    /// Whether this type is `part`, or has it as the type of an item or a field at any depth.
    pub fn contains(&self, part: &Self) -> bool {
        match self {
            Self::Array(item) => item.contains(part),
            Self::Record(fields) => fields.values().any(|field| field.contains(part)),
            _ => self == part,
        }
    }

    /// Whether values of this type can differ in their own types, as those of `scalar` and `general` can.
    pub fn is_mixed(&self) -> bool {
        self.contains(&Self::General) || self.contains(&Self::Scalar)
    }

    /// The type of an array's items.
    pub fn item(&self) -> Self {
        match self {
            Self::Array(item) => Self::clone(item),
            Self::Unknown | Self::Any => self.clone(),
            _ => Self::General,
        }
    }

    /// The type of a record's field.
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
        let mut unvisited = vec![(&self, 0)];
        let mut parts = 0;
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

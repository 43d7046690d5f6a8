//! The syntax tree of an expression.

use std::collections::BTreeSet;

use super::functions::{self, constant};
use super::operators::Operator;
use super::token::Token;
use super::types::Type;

#[derive(Clone, Debug)]
pub enum Expression {
    Literal(Token),
    /// A variable or a constant.
    Name(String),
    /// One of `-`, `!` and `~`, with its operand.
    Unary(char, Box<Self>),
    /// Binary operators, applied from the left. It is a list so that a long sum is not a deep tree.
    Chain(Box<Self>, Vec<(Operator, Self)>),
    /// The three parts of `condition ? first : second`.
    If(Box<[Self; 3]>),
    Array(Vec<Self>),
    Record(Vec<(String, Self)>),
    /// `name(arguments)`, which either calls a function or indexes the array of that name.
    Call(String, Vec<Self>),
    /// `receiver.name(arguments)`, or a record's field. The receiver is the first in the list.
    Method(String, Vec<Self>),
}

/// One action of a transition.
pub struct Assignment {
    /// The name of a port, or the path of a parameter.
    pub target: String,
    pub channel: Option<usize>,
    pub value: Expression,
}

/// A function that a model defines.
pub struct Function {
    /// Each argument's name, and its type if that is declared.
    pub arguments: Vec<(String, Option<Type>)>,
    pub body: Expression,
}

impl Expression {
    /// The expressions directly inside this one.
    pub fn operands_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Literal(_) | Self::Name(_) => Vec::new(),
            Self::Unary(_, operand) => vec![operand],
            Self::Chain(first, rest) => {
                std::iter::once(&mut **first).chain(rest.iter_mut().map(|(_, operand)| operand)).collect()
            }
            Self::If(parts) => parts.iter_mut().collect(),
            Self::Array(items) | Self::Call(_, items) | Self::Method(_, items) => items.iter_mut().collect(),
            Self::Record(fields) => fields.iter_mut().map(|(_, field)| field).collect(),
        }
    }

    /// Every name that could be a variable, each with whether a built-in function or constant also has that
    /// name.
    pub fn names(&self) -> BTreeSet<(&str, bool)> {
        let mut names = BTreeSet::new();
        let mut unvisited = vec![self];
        while let Some(expression) = unvisited.pop() {
            match expression {
                Self::Literal(_) => {}
                Self::Name(name) => {
                    names.insert((&**name, constant(name).is_some()));
                }
                Self::Unary(_, operand) => unvisited.push(operand),
                Self::Chain(first, rest) => {
                    unvisited.push(first);
                    unvisited.extend(rest.iter().map(|(_, operand)| operand));
                }
                Self::If(parts) => unvisited.extend(&**parts),
                Self::Array(items) | Self::Method(_, items) => unvisited.extend(items),
                Self::Record(fields) => unvisited.extend(fields.iter().map(|(_, field)| field)),
                Self::Call(name, arguments) => {
                    names.insert((name, functions::exists(name)));
                    unvisited.extend(arguments);
                }
            }
        }
        names
    }
}

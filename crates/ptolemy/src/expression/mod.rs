//! The commonly used part of Ptolemy II's expression language, evaluated on tryst's values.
//!
//! [`Expression::parse`] gives a syntax tree. An [`Evaluation`] computes its value as a [`Token`], and
//! [`Expression::infer`] finds its [`Type`] without computing it. Results match Ptolemy II's, overflow and
//! rounding included.

mod evaluation;
mod functions;
mod inference;
mod operators;
mod parser;
mod syntax;
#[cfg(test)]
mod tests;
mod token;
mod type_parser;
mod types;

pub use self::evaluation::Evaluation;
pub use self::functions::{round, sorted};
pub use self::operators::{Operator, order};
pub use self::syntax::Expression;
pub use self::token::{Token, has_float, to_floats};
pub use self::types::Type;

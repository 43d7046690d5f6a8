//! Runs models from Ptolemy II, with the results that Ptolemy II gives.
//!
//! The crate has two entry points, and the `tryst` crate installs both:
//!
//! - [`MOML`] imports a file of MoML, Ptolemy II's XML, as the tables of an ordinary tryst model. Start
//!   reading at the `moml` module, which lists the stages of that translation.
//! - [`kinds`] gives the actors of Ptolemy II's library that such a model uses. They are in the `actors`
//!   module. They are written against the public actor API, and a model in TOML may use them too.
//!
//! Both rest on the `expression` module, which has Ptolemy II's expression language and its types.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod actors;
mod expression;
mod moml;

pub use self::actors::kinds;
pub use self::moml::MOML;

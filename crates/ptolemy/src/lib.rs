//! Runs models from Ptolemy II, with the results that Ptolemy II gives.
//!
//! The crate has two entry points, and the `tryst` crate installs both:
//!
//! - [`MOML`] imports a file of MoML, Ptolemy II's XML, as the tables of an ordinary tryst model. Start
//!   reading at the `moml` module, which lists the stages of that translation.
//! - [`kinds`] gives the actors of Ptolemy II's library that such a model uses. They are in the `actors`
//!   module. They are written against the public actor API, and a model in TOML may use them too.
//!   It also gives two kinds that only the importer writes: one runs a composite under the inner directors of the
//!   `domains` module, and the other a SystemC program.
//!
//! Both rest on the `expression` module, which has Ptolemy II's expression language and its types, and on `classes`,
//! which says what Ptolemy II's class names mean.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod actors;
mod balance;
mod classes;
mod domains;
mod expression;
mod moml;
mod problem;
mod systemc;

use tryst_node::api::Kind;

pub use self::moml::MOML;

/// The kinds that come from Ptolemy II's library, such as `ramp`, and the two that only the importer writes.
pub fn kinds() -> impl Iterator<Item = Kind> {
    actors::kinds().chain([domains::kind(), systemc::kind()])
}

//! Ptolemy II's models: MoML, its expression language, and its actors.

mod actors;
mod expression;
mod moml;

pub use self::actors::kinds;
pub use self::moml::MOML;

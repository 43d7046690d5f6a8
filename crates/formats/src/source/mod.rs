//! The text of input files, and mistakes that point at a line of one.

mod files;
mod mistake;
mod text;

pub(crate) use self::files::ENCODED;
pub use self::files::Files;
pub use self::mistake::{Loaded, Mistake};
pub use self::text::Source;

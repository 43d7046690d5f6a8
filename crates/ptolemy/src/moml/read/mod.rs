//! The first stage: from the text of a file to a [`tree::Tree`] of what it declares.

pub mod overrides;
pub mod tree;

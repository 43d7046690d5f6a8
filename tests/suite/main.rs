//! One binary for all the tests that use tryst from outside.

mod network;
mod random;

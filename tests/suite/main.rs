//! One binary for all the tests that use tryst from outside.

mod command;
mod examples;
mod faults;
mod kinds;
mod manual;
mod mistakes;
mod network;
mod output;
mod random;
mod sandbox;
mod scripts;
mod support;

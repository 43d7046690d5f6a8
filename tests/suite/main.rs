//! One binary for all the tests that use tryst from outside.

mod architecture;
mod cluster_config;
mod command;
mod composites;
mod constraints;
mod desk;
mod examples;
mod faults;
mod firing;
mod kinds;
mod manual;
mod memory;
mod metrics;
mod mistakes;
mod multiway;
mod network;
mod output;
mod ptides;
mod ptolemy;
mod random;
mod sandbox;
mod scripts;
mod stepping;
mod support;
mod topology;

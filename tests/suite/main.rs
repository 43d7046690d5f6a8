//! One binary for all the tests that use tryst from outside.

mod architecture;
mod cluster_config;
mod comfort;
mod command;
mod composites;
mod constraints;
mod desk;
mod examples;
mod explore;
mod faults;
mod firing;
mod gallery;
mod kinds;
mod manual;
mod memory;
mod metrics;
mod mistakes;
mod modules;
mod multiway;
mod network;
mod output;
mod parallel;
mod ptides;
mod ptolemy;
mod random;
mod resources;
mod results;
mod sandbox;
mod scaling;
mod scripts;
mod simulation;
mod statistics;
mod stepping;
mod support;
mod sweep;
mod tasks;
mod topology;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

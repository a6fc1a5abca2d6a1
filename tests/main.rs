//! Tests of the `rpstar` command, as users run it.

mod allocation;
mod browser;
mod checking;
mod cluster;
mod deep_searches;
mod expectations;
mod explanations;
mod exploring;
mod findings;
mod library_example;
mod listing;
mod malformed_files;
mod own_protocol;
mod random_schedules;
mod replaying;
mod scenario_files;
mod settings;
mod simulating;
mod support;

//! Predicates on all CLs together.

use crate::family::Predicate;
use rpstar_properties::moulinette::{Procedures, Table};
use rpstar_protocol::moulinette::{Config, Moulinette};
use std::sync::Arc;

pub fn test_table(config: &Config, test: impl Fn(&Table) -> bool + Send + Sync + 'static) -> Predicate<Moulinette> {
    let config = config.clone();
    Predicate::on_stores(move |stores| test(&Table::new(&config, stores.iter().copied())))
}

pub fn test_procedures(
    config: &Config,
    test: impl Fn(&Procedures) -> bool + Send + Sync + 'static,
) -> Predicate<Moulinette> {
    let config = config.clone();
    Predicate::on_stores(move |stores| test(&Procedures::new(&config, stores)))
}

pub fn test_leader_count(test: impl Fn(usize) -> bool + Send + Sync + 'static) -> Predicate<Moulinette> {
    Predicate::<Moulinette>::ServerCount(|state| state.server()?.is_leader().then_some(&()), Arc::new(test))
}

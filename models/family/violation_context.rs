//! What is known of a violation when it is explained.

use rpstar_properties::{Event, Property};
use rpstar_protocol::{Key, Protocol};

/// A history event, and the number of the step that caused it.
pub type NumberedEvent = (u64, Event);

/// The state that violates a safety property, or a state that recurs for ever in a run that violates liveness.
pub struct ViolationContext<'a, P: Protocol> {
    /// The machines' configuration.
    pub config: &'a P::Config,
    /// The violated property.
    pub property: Property,
    /// The key for which it is violated, if it concerns one key.
    pub key: Option<&'a Key>,
    /// The number of the step that leads to this state. An initial state has 0.
    pub step: u64,
    /// The servers, by id. A lost server is `None`.
    pub servers: &'a [Option<&'a P::Server>],
    /// The events so far. A simulation at scale keeps only the recent ones, and those of requests for `key`.
    pub events: &'a [NumberedEvent],
    /// The value of `key` before the first step, if it had one.
    pub initial_value: Option<&'a rpstar_protocol::Value>,
}

impl<'a, P: Protocol> ViolationContext<'a, P> {
    /// The durable states of the servers that are not lost.
    pub fn list_stores(&self) -> impl Iterator<Item = &'a P::Store> + Clone + use<'a, P> {
        self.servers.iter().flatten().map(|server| P::store(server))
    }

    /// Such as "after step 3".
    pub fn format_time(&self) -> String {
        if self.step == 0 { "initially".to_owned() } else { format!("after step {}", self.step) }
    }
}

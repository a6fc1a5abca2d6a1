//! The state machine through which one recording is replayed.

use crate::family::Family;
use foldhash::HashSet;
use rpstar_models::{step_client, step_server};
use rpstar_properties::Event;
use rpstar_protocol::{Address, Effects, Input, Operation, Outcome, RequestId, ServerId};

/// The interval, in steps, at which a client's image is compared with its previous image.
const IMAGE_CHECK_INTERVAL: u64 = 256;

pub enum ReplayedMachine<F: Family> {
    /// A node before its `Started` entry.
    Unstarted,
    Server(ServerId, F::Server),
    Client {
        client: F::Client,
        /// The client at the last image check.
        previous: F::Client,
        pending_writes: HashSet<RequestId>,
    },
}

impl<F: Family> ReplayedMachine<F> {
    pub fn new(address: Address, config: &F::Config) -> Self {
        let Address::Client(id) = address else { return Self::Unstarted };
        let client = F::new_client(id, config);
        Self::Client { previous: client.clone(), client, pending_writes: HashSet::default() }
    }

    /// Returns the step's history events, or `None` if the machine has not started.
    pub fn replay_step(
        &mut self,
        config: &F::Config,
        input: &Input<F>,
        step_number: u64,
        effects: &mut Effects<F>,
    ) -> Option<Vec<Event>> {
        let (client, previous, pending_writes) = match self {
            Self::Unstarted => return None,
            Self::Server(id, server) => return Some(step_server(config, *id, server, input.clone(), effects)),
            Self::Client { client, previous, pending_writes } => (client, previous, pending_writes),
        };
        let writes = input.list_requests().filter(|(_, operation)| matches!(operation, Operation::Write(_)));
        pending_writes.extend(writes.map(|(id, _)| id));
        // An abandoned write may take effect at any later time, so it never completes in the history.
        let mut events = step_client(
            config,
            client,
            input.clone(),
            effects,
            |event| !matches!(event, Event::Completed(id, outcome) if pending_writes.remove(id) && *outcome == Outcome::Unknown),
        );
        if step_number.is_multiple_of(IMAGE_CHECK_INTERVAL) {
            events.extend(F::derive_client_state_events(&std::mem::replace(previous, client.clone()), client));
        }
        Some(events)
    }
}

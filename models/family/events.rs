//! Runs one step of a machine and derives its history events. The checker, the simulator and the audit all use this.

use super::definition::Family;
use rpstar_properties::Event;
use rpstar_protocol::{Effect, Effects, Input, Machine, ServerId};

/// Starts server `id` on `store`. `effects` must be empty, and receives the effects of recovery.
pub fn recover_server<F: Family>(
    config: &F::Config,
    id: ServerId,
    store: F::Store,
    effects: &mut Effects<F>,
) -> (F::Server, Vec<Event>) {
    let server = F::recover(id, store, config, effects);
    (server, F::derive_server_events(config, id, None, effects))
}

/// Steps server `id`. `effects` must be empty, and receives the effects of the step.
pub fn step_server<F: Family>(
    config: &F::Config,
    id: ServerId,
    server: &mut F::Server,
    input: Input<F>,
    effects: &mut Effects<F>,
) -> Vec<Event> {
    server.step(config, input.clone(), effects);
    F::derive_server_events(config, id, Some(&input), effects)
}

/// Steps a client. `effects` must be empty, and receives the effects of the step.
///
/// `is_recorded` filters the user-visible events: `Invoked`, `Received` and `Completed`. Events of the client's
/// cached state are left to [`Family::derive_client_state_events`], which long runs call only periodically.
pub fn step_client<F: Family>(
    config: &F::Config,
    client: &mut F::Client,
    input: Input<F>,
    effects: &mut Effects<F>,
    mut is_recorded: impl FnMut(&Event) -> bool,
) -> Vec<Event> {
    let invoked = Vec::from_iter(input.list_requests().map(|(id, operation)| Event::Invoked(id, operation.clone())));
    let mut events = F::step_client(client, config, input, effects);
    events.extend(invoked.into_iter().filter(&mut is_recorded));
    for effect in effects {
        match effect {
            Effect::Yield(id, records) => {
                let received = records.iter().map(|record| Event::Received(*id, record.clone()));
                events.extend(received.filter(&mut is_recorded));
            }
            Effect::Complete(id, outcome) => {
                events.extend(Some(Event::Completed(*id, outcome.clone())).filter(&mut is_recorded));
            }
            _ => {}
        }
    }
    events
}

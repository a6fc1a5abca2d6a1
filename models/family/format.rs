//! Formats addresses and machine inputs with a family's terms.

use super::definition::Family;
use crate::names::join_strings;
use rpstar_protocol::{Address, Input, ServerId};

/// Such as "bucket 0". `get_server` returns `None` for a lost server.
pub fn format_address<'a, F: Family>(
    address: Address,
    get_server: impl FnOnce(ServerId) -> Option<&'a F::Server>,
) -> String {
    match address {
        Address::Server(id) => format!("{} {id}", F::get_server_role(get_server(id))),
        Address::OPERATOR => "the operator".to_owned(),
        Address::Client(client) => format!("client {}", client.0),
    }
}

/// One line for the step in which `actor` takes `input`.
pub fn format_input<F: Family>(
    config: &F::Config,
    actor: Address,
    input: &Input<F>,
    format_name: impl Fn(Address) -> String,
) -> String {
    let name = format_name(actor);
    match input {
        Input::Message(from, message) => {
            format!("{} → {name}: {}", format_name(*from), F::format_message(config, message))
        }
        Input::Timer(timer) => format!("{name}: the {} fires", F::format_timer(timer)),
        Input::Request(_, operation) => format!("{name} begins: {operation}"),
        Input::Batch(_, operations) => {
            format!("{name} begins a batch: {}", join_strings(operations.iter().map(ToString::to_string), ", "))
        }
        Input::Choice(choice) => format!("{name} draws {} at random", format_name(Address::Server(*choice))),
    }
}

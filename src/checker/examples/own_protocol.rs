//! Checks a user-defined protocol: a client that sends a deposit until the bank acknowledges it.
//! With the argument `explore`, it serves a counterexample in the Explorer.

use rpstar_checker::faulty::{Faults, Faulty, Network, View};
use rpstar_checker::{Claim, Condition, Outcome, Search};
use stateright::actor::{Actor, Id, Out, model_timeout};
use std::borrow::Cow;
use std::time::Duration;

const BANK: usize = 0;
const CLIENT: usize = 1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Msg {
    Deposit,
    Ack,
}

enum Node {
    Bank { deduplicates: bool },
    Client { retries: bool },
}

impl Actor for Node {
    type Msg = Msg;
    type Timer = ();
    /// The bank's balance, or the acknowledgements that the client has counted.
    type State = u8;
    type Storage = ();
    type Random = ();

    fn on_start(&self, id: Id, _: &Option<()>, out: &mut Out<Self>) -> u8 {
        self.on_timeout(id, &mut Cow::Owned(0), &(), out);
        0
    }

    fn on_timeout(&self, _: Id, _: &mut Cow<u8>, _: &(), out: &mut Out<Self>) {
        if let Self::Client { retries } = *self {
            out.send(Id::from(BANK), Msg::Deposit);
            if retries {
                out.set_timer((), model_timeout());
            }
        }
    }

    fn on_msg(&self, _: Id, state: &mut Cow<u8>, from: Id, _: Msg, out: &mut Out<Self>) {
        if let Self::Bank { deduplicates } = *self {
            *state.to_mut() = if deduplicates { 1 } else { **state + 1 };
            out.send(from, Msg::Ack);
        } else {
            *state.to_mut() = 1;
            out.cancel_timer(());
        }
    }
}

fn on_actor(actor: usize, holds: fn(u8) -> bool) -> Condition<Faulty<Node>> {
    Condition::on_actors(vec![Id::from(actor)], move |view: View<Node, ()>| view.actors().all(|&state| holds(state)))
}

fn create_search(deduplicates: bool, retries: bool) -> Search<Faulty<Node>> {
    let faults = Faults { network: Network::Reordering, drops: 2, duplicates: 1, timeouts: 1, ..Faults::default() };
    let model = Faulty::new(vec![Node::Bank { deduplicates }, Node::Client { retries }], faults, ())
        .claim(Claim::always("paid at most once", on_actor(BANK, |balance| balance <= 1)))
        .claim(Claim::eventually("acknowledged", on_actor(CLIENT, |acks| acks > 0)));
    Search::new(model).max_states(1_000_000).max_time(Duration::from_secs(10))
}

/// Checks the protocol and two broken variants, or explores one of those.
pub fn main() {
    if std::env::args().any(|argument| argument == "explore") {
        let Err(error) = create_search(false, true).explore(0);
        panic!("cannot serve the Explorer: {error}");
    }
    create_search(true, true).run().assert_verified();

    let duplicating = create_search(false, true).run();
    assert_eq!(duplicating.verdict("paid at most once").map(|it| it.outcome), Some(Outcome::Violated));
    println!("A bank that does not deduplicate: {duplicating}");

    let without_retries = create_search(true, false).run();
    assert_eq!(without_retries.verdict("acknowledged").map(|it| it.outcome), Some(Outcome::Violated));
    println!("A client that does not retry: {without_retries}");
}

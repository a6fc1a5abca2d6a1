//! Two-phase commit: a coordinator and SIZE participants. It is an unmodified
//! stateright model. `ci/two_phase_commit.pml` is the same system for SPIN.

mod support;

use rpstar_checker::Reads;
use stateright::Expectation;
use stateright::actor::{Actor, ActorModel, Id, Network, Out, model_timeout};
use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Msg {
    Prepared,
    Commit,
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum State {
    /// The coordinator, with a bit for each participant that has prepared.
    Collecting(u32),
    Working,
    Prepared,
    Committed,
    Aborted,
}

enum Node {
    Coordinator { participants: Vec<Id> },
    Participant,
}

impl Actor for Node {
    type Msg = Msg;
    type Timer = ();
    type State = State;
    type Storage = ();
    /// Whether a participant's work succeeds.
    type Random = bool;

    fn on_start(&self, _: Id, _: &Option<()>, out: &mut Out<Self>) -> State {
        if let Self::Coordinator { .. } = self {
            out.set_timer((), model_timeout());
            return State::Collecting(0);
        }
        out.choose_random("work", vec![true, false]);
        State::Working
    }

    fn on_random(&self, _: Id, state: &mut Cow<State>, succeeds: &bool, out: &mut Out<Self>) {
        *state = Cow::Owned(if *succeeds { State::Prepared } else { State::Aborted });
        if *succeeds {
            out.send(Id::from(0), Msg::Prepared);
        }
    }

    fn on_timeout(&self, _: Id, state: &mut Cow<State>, _: &(), out: &mut Out<Self>) {
        if let Self::Coordinator { participants } = self {
            *state = Cow::Owned(State::Aborted);
            out.broadcast(participants, &Msg::Abort);
        }
    }

    fn on_msg(&self, _: Id, state: &mut Cow<State>, from: Id, message: Msg, out: &mut Out<Self>) {
        let next = match (self, **state, message) {
            (Self::Coordinator { participants }, State::Collecting(prepared), Msg::Prepared) => {
                let prepared = prepared | 1 << usize::from(from);
                if (prepared.count_ones() as usize) < participants.len() {
                    State::Collecting(prepared)
                } else {
                    out.cancel_timer(());
                    out.broadcast(participants, &Msg::Commit);
                    State::Committed
                }
            }
            (Self::Participant, State::Prepared, Msg::Commit) => State::Committed,
            (Self::Participant, State::Working | State::Prepared, Msg::Abort) => {
                out.remove_random("work");
                State::Aborted
            }
            _ => return,
        };
        *state = Cow::Owned(next);
    }
}

fn build_model(participants: usize) -> ActorModel<Node> {
    ActorModel::new((), ())
        .actor(Node::Coordinator { participants: Id::vec_from(1..=participants) })
        .actors((0..participants).map(|_| Node::Participant))
        .init_network(Network::new_unordered_nonduplicating([]))
        .property(Expectation::Always, "agreement", |_, state| {
            let has_state = |expected| state.actor_states.iter().any(|node| **node == expected);
            !(has_state(State::Committed) && has_state(State::Aborted))
        })
        .property(Expectation::Sometimes, "all commit", |_, state| {
            state.actor_states.iter().all(|node| **node == State::Committed)
        })
}

fn main() {
    support::run_example(3, build_model, |search| {
        search.reads("agreement", Reads::Actors).reads("all commit", Reads::Actors)
    });
}

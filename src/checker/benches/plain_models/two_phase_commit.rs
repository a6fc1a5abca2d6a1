//! Gray and Lamport's two-phase commit, as a TLA+ specification is usually translated: two `Vec`s and a `BTreeSet`.

use stateright::{Model, Property};
use std::collections::BTreeSet;

const PARTICIPANT_COUNT: usize = 9;

#[derive(Clone, Copy)]
pub struct TwoPhaseCommit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Decision {
    Commit,
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Phase {
    Working,
    Prepared,
    Decided(Decision),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Message {
    Prepared(usize),
    Decided(Decision),
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct State {
    phases: Vec<Phase>,
    votes: Vec<bool>,
    decision: Option<Decision>,
    sent: BTreeSet<Message>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Prepare(usize),
    AbortAlone(usize),
    ReceiveVote(usize),
    Decide(Decision),
    ReceiveDecision(usize, Decision),
}

impl Model for TwoPhaseCommit {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let phases = vec![Phase::Working; PARTICIPANT_COUNT];
        vec![State { phases, votes: vec![false; PARTICIPANT_COUNT], decision: None, sent: BTreeSet::new() }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if state.decision.is_none() {
            actions.extend(state.votes.iter().all(|&vote| vote).then_some(Action::Decide(Decision::Commit)));
            actions.push(Action::Decide(Decision::Abort));
        }
        for index in 0..PARTICIPANT_COUNT {
            if state.decision.is_none() && state.sent.contains(&Message::Prepared(index)) {
                actions.push(Action::ReceiveVote(index));
            }
            if state.phases[index] == Phase::Working {
                actions.extend([Action::Prepare(index), Action::AbortAlone(index)]);
            }
            actions.extend(state.decision.map(|decision| Action::ReceiveDecision(index, decision)));
        }
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut next = state.clone();
        match action {
            Action::Prepare(index) => {
                next.phases[index] = Phase::Prepared;
                next.sent.insert(Message::Prepared(index));
            }
            Action::AbortAlone(index) => next.phases[index] = Phase::Decided(Decision::Abort),
            Action::ReceiveVote(index) => next.votes[index] = true,
            Action::Decide(decision) => {
                next.decision = Some(decision);
                next.sent.insert(Message::Decided(decision));
            }
            Action::ReceiveDecision(index, decision) => next.phases[index] = Phase::Decided(decision),
        }
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("decisions agree", |_, state: &State| {
                ![Decision::Commit, Decision::Abort].iter().all(|&it| state.phases.contains(&Phase::Decided(it)))
            }),
            Property::sometimes("all commit", |_, state: &State| {
                state.phases.iter().all(|&phase| phase == Phase::Decided(Decision::Commit))
            }),
        ]
    }
}

impl super::Benchmark for TwoPhaseCommit {
    fn is_goal(&self, state: &State) -> bool {
        state.phases.iter().all(|phase| matches!(phase, Phase::Decided(_)))
    }
}

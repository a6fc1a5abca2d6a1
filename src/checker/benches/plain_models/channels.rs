//! A graph with many short cycles: bounded channels, each a `VecDeque`, that are written and read without end.

use stateright::{Model, Property};
use std::collections::VecDeque;

const CAPACITIES: [usize; 4] = [5, 5, 5, 4];

#[derive(Clone, Copy)]
pub struct Channels;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Message {
    Ping,
    Pong,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Send(usize, Message),
    Receive(usize),
}

type State = Vec<VecDeque<Message>>;

impl Model for Channels {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![vec![VecDeque::new(); CAPACITIES.len()]]
    }

    fn actions(&self, channels: &State, actions: &mut Vec<Action>) {
        for (index, channel) in channels.iter().enumerate() {
            if channel.len() < CAPACITIES[index] {
                actions.extend([Message::Ping, Message::Pong].map(|message| Action::Send(index, message)));
            }
            if !channel.is_empty() {
                actions.push(Action::Receive(index));
            }
        }
    }

    fn next_state(&self, channels: &State, action: Action) -> Option<State> {
        let mut next = channels.clone();
        match action {
            Action::Send(index, message) => next[index].push_back(message),
            Action::Receive(index) => drop(next[index].pop_front()),
        }
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("no overflow", |_, channels: &State| {
            channels.iter().zip(CAPACITIES).all(|(channel, capacity)| channel.len() <= capacity)
        })]
    }
}

impl super::Benchmark for Channels {
    fn is_goal(&self, channels: &State) -> bool {
        !channels[0].is_empty()
    }
}

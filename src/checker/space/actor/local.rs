//! The local state of one actor, and the effect of a handler on it.

use stateright::actor::{Actor, Command, Id, Out, is_no_op, is_no_op_with_timer};
use std::borrow::Cow;
use std::sync::Arc;

/// One actor's state, timers, open choices and storage.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Local<State, Timer, Random, Storage> {
    /// The actor's own state.
    pub state: Arc<State>,
    /// The timers that are set, in order.
    pub timers: Vec<Timer>,
    /// Each open choice's key and options, in order of key.
    pub choices: Vec<(String, Vec<Random>)>,
    /// What the actor last saved.
    pub storage: Option<Storage>,
    pub(crate) crashed: bool,
}

/// The [`Local`] of an actor.
pub type LocalOf<A> = Local<<A as Actor>::State, <A as Actor>::Timer, <A as Actor>::Random, <A as Actor>::Storage>;

/// An input to an actor.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Input<Msg, Timer, Random> {
    Message(Id, Msg),
    Timer(Timer),
    Choice(String, Random),
    /// Any option of a choice. It only identifies a fairness constraint.
    AnyOption(String),
    Crash,
    Loss,
    Start,
}

pub type InputOf<A> = Input<<A as Actor>::Msg, <A as Actor>::Timer, <A as Actor>::Random>;

pub struct Reaction<A: Actor> {
    pub local: LocalOf<A>,
    pub sends: Vec<(Id, A::Msg)>,
    /// The handler left the state borrowed and issued no new command.
    pub no_op: bool,
}

impl<A: Actor<Storage: PartialEq>> PartialEq for Reaction<A> {
    fn eq(&self, other: &Self) -> bool {
        (self.no_op, &self.sends, &self.local) == (other.no_op, &other.sends, &other.local)
    }
}

pub fn start<A: Actor<Timer: Ord>>(actor: &A, id: Id, storage: Option<A::Storage>) -> Reaction<A> {
    let mut out = Out::new();
    let state = Arc::new(actor.on_start(id, &storage, &mut out));
    apply_commands(Local { state, timers: Vec::new(), choices: Vec::new(), storage, crashed: false }, out, false)
}

pub fn react<A: Actor<Timer: Ord>>(actor: &A, id: Id, local: &LocalOf<A>, input: InputOf<A>) -> Reaction<A> {
    let mut state = Cow::Borrowed(&*local.state);
    let mut out = Out::new();
    let mut next = local.clone();
    let mut no_op = false;
    match input {
        Input::Message(source, message) => {
            actor.on_msg(id, &mut state, source, message, &mut out);
            no_op = is_no_op(&state, &out);
        }
        Input::Timer(timer) => {
            actor.on_timeout(id, &mut state, &timer, &mut out);
            no_op = is_no_op_with_timer(&state, &out, &timer);
            next.timers.retain(|set| *set != timer);
        }
        Input::Choice(key, option) => {
            actor.on_random(id, &mut state, &option, &mut out);
            next.choices.retain(|(open, _)| *open != key);
        }
        Input::AnyOption(_) => unreachable!("`AnyOption` names a fairness constraint, not a step"),
        Input::Loss => return start(actor, id, None),
        Input::Crash => (next.timers, next.choices, next.crashed) = (Vec::new(), Vec::new(), true),
        Input::Start => return start(actor, id, next.storage),
    }
    if let Cow::Owned(state) = state {
        next.state = Arc::new(state);
    }
    apply_commands(next, out, no_op)
}

fn apply_commands<A: Actor<Timer: Ord>>(mut local: LocalOf<A>, out: Out<A>, no_op: bool) -> Reaction<A> {
    let mut sends = Vec::new();
    for command in out {
        match command {
            Command::Send(recipient, message) => sends.push((recipient, message)),
            Command::SetTimer(timer, _) => {
                if let Err(index) = local.timers.binary_search(&timer) {
                    local.timers.insert(index, timer);
                }
            }
            Command::CancelTimer(timer) => local.timers.retain(|set| *set != timer),
            Command::ChooseRandom(key, options) => {
                local.choices.retain(|(open, _)| *open != key);
                if !options.is_empty() {
                    let index = local.choices.partition_point(|(open, _)| *open < key);
                    local.choices.insert(index, (key, options));
                }
            }
            Command::Save(storage) => local.storage = Some(storage),
        }
    }
    Reaction { local, sends, no_op }
}

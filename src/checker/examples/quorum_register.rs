//! Attiya, Bar-Noy and Dolev's register: two replicas, and SIZE clients that each put and then get.
//! It is an unmodified stateright model.

mod support;

use rpstar_checker::Reads;
use stateright::Expectation;
use stateright::actor::register::{RegisterActor, RegisterMsg};
use stateright::actor::{Actor, ActorModel, Id, Network, Out, majority, model_peers};
use stateright::semantics::LinearizabilityTester;
use stateright::semantics::register::Register;
use std::borrow::Cow;
use std::collections::BTreeSet;

const REPLICAS: usize = 2;

type Msg = RegisterMsg<u64, char, PeerMessage>;
type Tester = LinearizabilityTester<Id, Register<char>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Versioned {
    version: (u32, Id),
    value: char,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum PeerMessage {
    Read(u64),
    ReadReply(u64, Versioned),
    Write(u64, Versioned),
    WriteAck(u64),
}

/// A client's request, which first reads a majority and then writes one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Operation {
    client: Id,
    request: u64,
    to_write: Option<char>,
    newest: Versioned,
    is_writing: bool,
    responders: BTreeSet<Id>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct State {
    stored: Versioned,
    operation: Option<Operation>,
}

struct Replica {
    peers: Vec<Id>,
}

impl Replica {
    fn begin_operation(
        &self,
        id: Id,
        state: &mut State,
        client: Id,
        request: u64,
        to_write: Option<char>,
        out: &mut Out<Self>,
    ) {
        state.operation = Some(Operation {
            client,
            request,
            to_write,
            newest: state.stored,
            is_writing: false,
            responders: [id].into(),
        });
        out.broadcast(&self.peers, &RegisterMsg::Internal(PeerMessage::Read(request)));
    }

    fn handle_reply(&self, id: Id, state: &mut State, from: Id, stored: Versioned, out: &mut Out<Self>) {
        let Some(operation) = &mut state.operation else { return };
        operation.responders.insert(from);
        operation.newest = operation.newest.max(stored);
        if operation.responders.len() < majority(REPLICAS) {
            return;
        }
        if operation.is_writing {
            let read = RegisterMsg::GetOk(operation.request, operation.newest.value);
            out.send(operation.client, operation.to_write.map_or(read, |_| RegisterMsg::PutOk(operation.request)));
            state.operation = None;
        } else {
            if let Some(value) = operation.to_write {
                operation.newest = Versioned { version: (operation.newest.version.0 + 1, id), value };
            }
            operation.is_writing = true;
            operation.responders = [id].into();
            state.stored = state.stored.max(operation.newest);
            out.broadcast(&self.peers, &RegisterMsg::Internal(PeerMessage::Write(operation.request, operation.newest)));
        }
    }
}

impl Actor for Replica {
    type Msg = Msg;
    type Timer = ();
    type State = State;
    type Storage = ();
    type Random = ();

    fn on_start(&self, _: Id, _: &Option<()>, _: &mut Out<Self>) -> State {
        State::default()
    }

    fn on_msg(&self, id: Id, state: &mut Cow<State>, from: Id, message: Msg, out: &mut Out<Self>) {
        use RegisterMsg::{Get, Internal, Put};
        match (message, state.operation.as_ref().map(|operation| (operation.request, operation.is_writing))) {
            (Put(request, value), None) => self.begin_operation(id, state.to_mut(), from, request, Some(value), out),
            (Get(request), None) => self.begin_operation(id, state.to_mut(), from, request, None, out),
            (Internal(PeerMessage::Read(request)), _) => {
                out.send(from, Internal(PeerMessage::ReadReply(request, state.stored)))
            }
            (Internal(PeerMessage::Write(request, new)), _) => {
                state.to_mut().stored = state.stored.max(new);
                out.send(from, Internal(PeerMessage::WriteAck(request)));
            }
            (Internal(PeerMessage::ReadReply(request, stored)), operation) if operation == Some((request, false)) => {
                self.handle_reply(id, state.to_mut(), from, stored, out);
            }
            (Internal(PeerMessage::WriteAck(request)), operation) if operation == Some((request, true)) => {
                self.handle_reply(id, state.to_mut(), from, Versioned::default(), out);
            }
            _ => {}
        }
    }
}

fn build_model(clients: usize) -> ActorModel<RegisterActor<Replica>, (), Tester> {
    ActorModel::new((), Tester::new(Register(char::default())))
        .actors((0..REPLICAS).map(|id| RegisterActor::Server(Replica { peers: model_peers(id, REPLICAS) })))
        .actors((0..clients).map(|_| RegisterActor::Client { put_count: 1, server_count: REPLICAS }))
        .init_network(Network::new_unordered_nonduplicating([]))
        .record_msg_out(RegisterMsg::record_invocations)
        .record_msg_in(RegisterMsg::record_returns)
        .property(Expectation::Always, "linearizable", |_, state| state.history.serialized_history().is_some())
}

fn main() {
    support::run_example(2, build_model, |search| search.reads("linearizable", Reads::History));
}

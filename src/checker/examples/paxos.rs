//! Single-decree Paxos as a write-once register: three servers, and SIZE clients that each put and
//! then get. It is an unmodified stateright model.

mod support;

use rpstar_checker::Reads;
use stateright::Expectation;
use stateright::actor::register::{RegisterActor, RegisterMsg};
use stateright::actor::{Actor, ActorModel, Id, Network, Out, majority, model_peers};
use stateright::semantics::LinearizabilityTester;
use stateright::semantics::register::Register;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

const SERVERS: usize = 3;

type Ballot = (u32, Id);
type Msg = RegisterMsg<u64, char, PeerMessage>;
type Tester = LinearizabilityTester<Id, Register<char>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Proposal {
    client: Id,
    request: u64,
    value: char,
}

type Vote = Option<(Ballot, Proposal)>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum PeerMessage {
    Prepare(Ballot),
    Promise(Ballot, Vote),
    Accept(Ballot, Proposal),
    Accepted(Ballot),
    Chosen(Ballot, Proposal),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct State {
    promised: Ballot,
    vote: Vote,
    chosen: bool,
    proposal: Option<Proposal>,
    promises: BTreeMap<Id, Vote>,
    acceptors: BTreeSet<Id>,
}

struct Server {
    peers: Vec<Id>,
}

impl Server {
    fn broadcast_to_peers(&self, message: PeerMessage, out: &mut Out<Self>) {
        out.broadcast(&self.peers, &RegisterMsg::Internal(message));
    }

    fn handle_peer_message(&self, id: Id, state: &mut Cow<State>, from: Id, message: PeerMessage, out: &mut Out<Self>) {
        match message {
            PeerMessage::Prepare(ballot) if ballot > state.promised => {
                state.to_mut().promised = ballot;
                out.send(from, RegisterMsg::Internal(PeerMessage::Promise(ballot, state.vote)));
            }
            PeerMessage::Promise(ballot, vote) if ballot == state.promised => {
                let state = state.to_mut();
                state.promises.insert(from, vote);
                let latest = state.promises.values().flatten().max().map(|&(_, proposal)| proposal);
                if let Some(proposal) = latest.or(state.proposal).filter(|_| state.promises.len() == majority(SERVERS))
                {
                    state.proposal = Some(proposal);
                    state.vote = Some((ballot, proposal));
                    state.acceptors.insert(id);
                    self.broadcast_to_peers(PeerMessage::Accept(ballot, proposal), out);
                }
            }
            PeerMessage::Accept(ballot, proposal) if ballot >= state.promised => {
                let state = state.to_mut();
                state.promised = ballot;
                state.vote = Some((ballot, proposal));
                out.send(from, RegisterMsg::Internal(PeerMessage::Accepted(ballot)));
            }
            PeerMessage::Accepted(ballot) if ballot == state.promised => {
                let state = state.to_mut();
                state.acceptors.insert(from);
                if let Some(proposal) = state.proposal.filter(|_| state.acceptors.len() == majority(SERVERS)) {
                    state.chosen = true;
                    self.broadcast_to_peers(PeerMessage::Chosen(ballot, proposal), out);
                    out.send(proposal.client, RegisterMsg::PutOk(proposal.request));
                }
            }
            PeerMessage::Chosen(ballot, proposal) => {
                let state = state.to_mut();
                state.promised = ballot;
                state.vote = Some((ballot, proposal));
                state.chosen = true;
            }
            _ => {}
        }
    }
}

impl Actor for Server {
    type Msg = Msg;
    type Timer = ();
    type State = State;
    type Storage = ();
    type Random = ();

    fn on_start(&self, _: Id, _: &Option<()>, _: &mut Out<Self>) -> State {
        State::default()
    }

    fn on_msg(&self, id: Id, state: &mut Cow<State>, from: Id, message: Msg, out: &mut Out<Self>) {
        match (message, state.vote.filter(|_| state.chosen)) {
            (RegisterMsg::Get(request), Some((_, chosen))) => out.send(from, RegisterMsg::GetOk(request, chosen.value)),
            (RegisterMsg::Put(request, value), None) if state.proposal.is_none() => {
                let state = state.to_mut();
                state.promised = (state.promised.0 + 1, id);
                state.proposal = Some(Proposal { client: from, request, value });
                state.promises = [(id, state.vote)].into();
                self.broadcast_to_peers(PeerMessage::Prepare(state.promised), out);
            }
            (RegisterMsg::Internal(message), None) => self.handle_peer_message(id, state, from, message, out),
            _ => {}
        }
    }
}

fn build_model(clients: usize) -> ActorModel<RegisterActor<Server>, (), Tester> {
    ActorModel::new((), Tester::new(Register(char::default())))
        .actors((0..SERVERS).map(|id| RegisterActor::Server(Server { peers: model_peers(id, SERVERS) })))
        .actors((0..clients).map(|_| RegisterActor::Client { put_count: 1, server_count: SERVERS }))
        .init_network(Network::new_unordered_nonduplicating([]))
        .record_msg_out(RegisterMsg::record_invocations)
        .record_msg_in(RegisterMsg::record_returns)
        .property(Expectation::Always, "linearizable", |_, state| state.history.serialized_history().is_some())
        .property(Expectation::Sometimes, "a value is read", |_, state| {
            state.network.iter_deliverable().any(|envelope| matches!(envelope.msg, RegisterMsg::GetOk(..)))
        })
}

fn main() {
    support::run_example(2, build_model, |search| search.reads("linearizable", Reads::History));
}

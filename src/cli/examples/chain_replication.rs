//! Chain replication (van Renesse and Schneider, 2004), with every `rpstar` command.
//!
//! Writes enter at the head, which is server 0, and pass down the chain. The tail acknowledges them, and serves reads.
//! The chain is fixed: a server that crashes restarts from its log, and no master removes it. Because UDP loses and
//! reorders messages, each server resends an update until the tail has it.
//!
//! The protocol `chain-early-ack` has a bug: its head acknowledges a write before the tail has it.

use rpstar::{
    Address, CallerId, ClientContext, Input, Key, KeyValueProtocol, Operation, Outcome, Program, Record, RequestId,
    Sequence, ServerContext, ServerId, Value, Write, WriteKind,
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::process::ExitCode;

fn main() -> ExitCode {
    Program::default().register::<Chain>().run()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Chain;

const HEAD: ServerId = ServerId(0);

/// A write that the head has evaluated. Even a refused one passes down the chain, to be ordered with the reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Update {
    /// Counts the updates from 1.
    number: u64,
    request: RequestId,
    client: Address,
    key: Key,
    /// The key's value after the write.
    value: Option<Value>,
    outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Message {
    Request(RequestId, Operation),
    Reply(RequestId, Outcome, Vec<Record>),
    Update(Update),
    /// The tail has every update through this number.
    Ack(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Timer {
    ResendUpdates,
    RetryRequest(CallerId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Change {
    Apply(Update),
    Acknowledge(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Store {
    records: BTreeMap<Key, Value>,
    /// Each caller's last write, so that a retry does not run it again. No caller is ever evicted.
    last_writes: BTreeMap<CallerId, (Sequence, Outcome)>,
    applied_count: u64,
    /// The updates that the tail has not acknowledged, in order.
    pending: VecDeque<Update>,
}

impl KeyValueProtocol for Chain {
    const NAMES: &[&str] = &["chain", "chain-early-ack"];

    type Message = Message;
    type Timer = Timer;
    type Change = Change;
    type Store = Store;
    type Volatile = ();
    /// Each caller's open request.
    type Client = BTreeMap<CallerId, (RequestId, Operation)>;

    fn apply(store: &mut Store, change: &Change) {
        match change {
            Change::Apply(update) => {
                match &update.value {
                    Some(value) => store.records.insert(update.key.clone(), value.clone()),
                    None => store.records.remove(&update.key),
                };
                store.last_writes.insert(update.request.caller, (update.request.sequence, update.outcome.clone()));
                store.applied_count = update.number;
                store.pending.push_back(update.clone());
            }
            Change::Acknowledge(number) => store.pending.retain(|update| update.number > *number),
        }
    }

    fn start_server(server: &mut ServerContext<Self>) {
        resend_updates(server);
    }

    fn step_server(server: &mut ServerContext<Self>, input: Input<Self>) {
        match input {
            Input::Message(client, Message::Request(id, operation)) => serve_request(server, client, id, operation),
            Input::Message(_, Message::Update(update)) => match update.number {
                number if number == server.store().applied_count + 1 => accept_update(server, update),
                number if number <= server.store().applied_count => send_ack(server),
                // An earlier update is missing, and the predecessor will resend both.
                _ => {}
            },
            Input::Message(_, Message::Ack(number)) => acknowledge_updates(server, number),
            Input::Timer(Timer::ResendUpdates) => resend_updates(server),
            _ => {}
        }
    }

    fn step_client(client: &mut ClientContext<Self>, input: Input<Self>) {
        match input {
            Input::Request(id, operation) => {
                client.state.insert(id.caller, (id, operation));
                send_request(client, id.caller);
            }
            Input::Timer(Timer::RetryRequest(caller)) => send_request(client, caller),
            Input::Message(_, Message::Reply(id, outcome, records))
                if client.state.get(&id.caller).is_some_and(|(open, _)| *open == id) =>
            {
                client.state.remove(&id.caller);
                client.cancel_timer(Timer::RetryRequest(id.caller));
                client.complete_request(id, outcome, records);
            }
            _ => {}
        }
    }

    fn get_value(store: &Store, key: &Key) -> Option<Value> {
        store.records.get(key).cloned()
    }

    fn list_records(store: &Store) -> impl Iterator<Item = Record> {
        store.records.iter().map(|(key, value)| (key.clone(), value.clone()))
    }

    fn get_request_id(message: &Message) -> Option<RequestId> {
        match message {
            Message::Request(id, _) | Message::Reply(id, ..) | Message::Update(Update { request: id, .. }) => Some(*id),
            Message::Ack(_) => None,
        }
    }

    fn format_message(message: &Message) -> String {
        match message {
            Message::Request(_, operation) => operation.to_string(),
            Message::Reply(_, outcome, records) if records.is_empty() => outcome.to_string(),
            Message::Reply(_, _, records) => format!("{records:?}"),
            Message::Update(Update { number, key, value, .. }) => format!("update {number}: {key} = {value:?}"),
            Message::Ack(number) => format!("ack {number}"),
        }
    }

    fn format_store(store: &Store) -> String {
        format!("{:?}, {} pending", store.records, store.pending.len())
    }
}

fn send_request(client: &mut ClientContext<Chain>, caller: CallerId) {
    let Some((id, operation)) = client.state.get(&caller).cloned() else { return };
    let tail = ServerId(client.config.server_count - 1);
    let server = if matches!(operation, Operation::Write(_)) { HEAD } else { tail };
    client.send(server, Message::Request(id, operation));
    client.set_timer(Timer::RetryRequest(caller));
}

fn serve_request(server: &mut ServerContext<Chain>, client: Address, id: RequestId, operation: Operation) {
    let store = server.store();
    let (outcome, records) = match operation {
        Operation::Get(key) => (store.records.get(&key).cloned().map_or(Outcome::Absent, Outcome::Found), Vec::new()),
        Operation::Scan(range, _) => {
            (Outcome::Done, range.of(&store.records).map(|(key, value)| (key.clone(), value.clone())).collect())
        }
        Operation::Write(write) => match store.last_writes.get(&id.caller) {
            Some((sequence, _)) if *sequence > id.sequence => return,
            // A retry gets the saved outcome, but only once the tail has the write.
            Some((sequence, outcome)) if *sequence == id.sequence => {
                if store.pending.iter().any(|update| update.request == id) {
                    return;
                }
                (outcome.clone(), Vec::new())
            }
            _ => return accept_update(server, evaluate_write(store, client, id, write)),
        },
    };
    server.send(client, Message::Reply(id, outcome, records));
}

fn evaluate_write(store: &Store, client: Address, request: RequestId, Write { key, kind }: Write) -> Update {
    let (value, outcome) = match (kind, store.records.get(&key)) {
        (WriteKind::Insert(_), Some(current)) => (Some(current.clone()), Outcome::Present),
        (WriteKind::Update(_) | WriteKind::Delete, None) => (None, Outcome::Absent),
        (WriteKind::Delete, Some(_)) => (None, Outcome::Done),
        (WriteKind::Put(value) | WriteKind::Insert(value) | WriteKind::Update(value), _) => {
            (Some(value), Outcome::Done)
        }
    };
    Update { number: store.applied_count + 1, request, client, key, value, outcome }
}

fn get_successor(server: &ServerContext<Chain>) -> Option<Address> {
    (server.id.0 + 1 < server.config.server_count).then_some(Address::Server(ServerId(server.id.0 + 1)))
}

fn accept_update(server: &mut ServerContext<Chain>, update: Update) {
    server.persist(Change::Apply(update.clone()));
    let successor = get_successor(server);
    let acknowledges_early = server.id == HEAD && server.config.protocol.name() == "chain-early-ack";
    if successor.is_none() || acknowledges_early {
        server.send(update.client, Message::Reply(update.request, update.outcome.clone(), Vec::new()));
    }
    let Some(successor) = successor else { return acknowledge_updates(server, update.number) };
    server.send(successor, Message::Update(update));
    if server.store().pending.len() == 1 {
        server.set_timer(Timer::ResendUpdates);
    }
}

fn acknowledge_updates(server: &mut ServerContext<Chain>, number: u64) {
    if server.store().pending.front().is_none_or(|oldest| oldest.number > number) {
        return;
    }
    server.persist(Change::Acknowledge(number));
    send_ack(server);
    if server.store().pending.is_empty() {
        server.cancel_timer(Timer::ResendUpdates);
    }
}

fn send_ack(server: &mut ServerContext<Chain>) {
    let acknowledged_count = server.store().applied_count - server.store().pending.len() as u64;
    if server.id != HEAD && acknowledged_count > 0 {
        server.send(Address::Server(ServerId(server.id.0 - 1)), Message::Ack(acknowledged_count));
    }
}

fn resend_updates(server: &mut ServerContext<Chain>) {
    let Some(successor) = get_successor(server).filter(|_| !server.store().pending.is_empty()) else { return };
    for update in server.store().pending.clone() {
        server.send(successor, Message::Update(update));
    }
    server.set_timer(Timer::ResendUpdates);
}

//! Single steps of the Moulinette's machines, and the scenario keys of its life cycle.

use rpstar_models::Registry;
use rpstar_protocol::moulinette::{
    Change, Client, Command, Config, Content, Counter, Entry, Epoch, Leadership, Message, Moulinette, ReplacementToken,
    Round, Server, Store, Timer, Version,
};
use rpstar_protocol::{
    Address, CallerId, ClientId, Effect, Input, Machine, Operation, Outcome, Protocol, Range, RequestId, Sequence,
    ServerId, Termination, Write, WriteKind,
};
use std::collections::VecDeque;

/// What one request costs.
#[derive(Debug, Default, PartialEq)]
struct Traffic {
    report_count: usize,
    reported_value_count: usize,
}

/// Runs a request with no fault, and delivers every message.
fn run_request(config: &Config, servers: &mut [Server], sequence: u64, operation: Operation) -> (Outcome, Traffic) {
    let mut client = Client::default();
    let mut inputs =
        VecDeque::from([Input::Request(RequestId { caller: CallerId(0), sequence: Sequence(sequence) }, operation)]);
    let mut traffic = Traffic::default();
    let mut result = None;
    while let Some(input) = inputs.pop_front() {
        let mut effects = Vec::new();
        client.step(config, input, &mut effects);
        let mut requests = Vec::new();
        for effect in effects {
            match effect {
                Effect::Send(Address::Server(id), message) => requests.push((id, message)),
                Effect::Multicast(message) => {
                    requests.extend((0..config.servers).map(|id| (ServerId(id), message.clone())))
                }
                Effect::Complete(_, outcome) => result = Some(outcome),
                _ => {}
            }
        }
        for (id, request) in requests {
            let mut effects = Vec::new();
            servers[id.index()].step(config, Input::Message(Address::Client(ClientId(0)), request), &mut effects);
            let Some(Effect::Send(_, reply)) = effects.pop() else { panic!("CL {id} does not reply") };
            if let Message::Report(_, report) = &reply {
                traffic.report_count += 1;
                traffic.reported_value_count +=
                    report.page.decode().items.iter().filter_map(|(_, entry)| entry.value()).count();
            }
            inputs.push_back(Input::Message(Address::Server(id), reply));
        }
    }
    (result.unwrap(), traffic)
}

#[test]
fn a_narrow_read_asks_only_a_quorum_and_moves_each_value_once() {
    let config = Config { narrow_reads: true, ..Config::new(5, 3) };
    let start_server = |id| Moulinette::recover(ServerId(id), Store::default(), &config, &mut Vec::new());
    let mut servers = Vec::from_iter((0..5).map(start_server));
    let keys = ["a", "b", "c", "d"];
    for (key, sequence) in keys.into_iter().cycle().zip(0..8) {
        let put = Operation::Write(Write { key: key.into(), kind: WriteKind::Put("1".into()) });
        let put_traffic = Traffic { report_count: 3, reported_value_count: 0 };
        assert_eq!(run_request(&config, &mut servers, sequence, put), (Outcome::Done, put_traffic));
        let get_result = run_request(&config, &mut servers, sequence, Operation::Get(key.into()));
        assert_eq!(get_result, (Outcome::Found("1".into()), Traffic { report_count: 3, reported_value_count: 1 }));
    }
    let scan_result = run_request(&config, &mut servers, 8, Operation::Scan(Range::ALL, Termination::Deterministic));
    assert_eq!(scan_result, (Outcome::Done, Traffic { report_count: 5, reported_value_count: keys.len() }));
}

#[test]
fn a_late_duplicate_of_accept_loss_does_not_accept_a_later_loss() {
    let config = Config::new(3, 2);
    let mut server =
        Moulinette::recover(ServerId(0), Store::replacement(ReplacementToken(50)), &config, &mut Vec::new());
    for (token, is_accepted) in [(7, false), (server.store().boots(), true)] {
        let command = Message::Command(Command::AcceptLoss(ReplacementToken(token)));
        server.step(&config, Input::Message(Address::OPERATOR, command), &mut Vec::new());
        assert_eq!(server.is_loss_accepted(), is_accepted);
    }
}

/// The configuration of a lone CL that runs `round` once, and a store with three pages of entries that have `content`.
fn create_lone_cl(round: Round, page_len: usize, content: Content) -> (Config, Store) {
    let leadership = Leadership::Appointed { leaders: vec![ServerId(0)], repeat: false };
    let config = Config { leadership, rounds: vec![round], ..Config::new(1, 1) };
    let mut store = Store::default();
    let entry = Entry { version: Version { number: 1, writer: None }, content };
    for number in 0..3 * page_len {
        Moulinette::apply(&mut store, &Change::Set(number.to_string().as_str().into(), entry.clone()));
    }
    (config, store)
}

/// Restarts a lone CL, and runs its round. Returns the CL, and the number of steps that the round took.
fn run_lone_round(config: &Config, store: Store) -> (Server, usize) {
    let mut effects = Vec::new();
    let mut server = Moulinette::recover(ServerId(0), store, config, &mut effects);
    let mut step_count = 1;
    while effects.drain(..).any(|effect| matches!(effect, Effect::SetTimer(Timer::NextPage))) {
        server.step(config, Input::Timer(Timer::NextPage), &mut effects);
        step_count += 1;
    }
    assert!(!server.is_leader());
    (server, step_count)
}

#[test]
fn a_lone_cl_lists_a_page_in_each_step_and_only_if_a_counter_needs_a_correction() {
    let page_len = Config::new(1, 1).limits.page.items;
    let (config, mut store) = create_lone_cl(Round::Redundancy, page_len, Content::Value("1".into()));
    assert_eq!(run_lone_round(&config, store.clone()).1, 1);
    Moulinette::apply(&mut store, &Change::Count("999".into(), Counter(2)));
    let (server, step_count) = run_lone_round(&config, store);
    assert!(server.store().doubled().is_empty());
    assert!(step_count >= 3, "{step_count}");
}

#[test]
fn a_lone_cl_collects_a_page_of_tombstones_in_each_step() {
    let page_len = 4 * Config::new(1, 1).limits.page.items;
    let (config, mut store) = create_lone_cl(Round::Collect, page_len, Content::Tombstone);
    Moulinette::apply(&mut store, &Change::Epoch(Epoch { horizon: 1, ..Epoch::default() }));
    let (server, step_count) = run_lone_round(&config, store);
    assert!(server.store().tombstones().is_empty());
    assert!(step_count >= 3, "{step_count}");
}

#[test]
fn an_impossible_life_cycle_is_refused_with_its_cause() {
    let cases = [
        ("add_nodes = 2", "add_nodes"),
        ("remove_nodes = [0, 1]", "leaves 1 CLs, but `redundancy` is 2"),
        ("remove_nodes = [3]", "remove_nodes"),
        ("add_nodes = 1\ncopies = { a = [1, 1, 1] }", "CL 2 is added"),
        ("copies = { a = [1, 1, 0] }\nrevoked = { a = [0] }", "needs 2 CLs"),
        ("copies = { a = [1, 1, 0] }\nstubs = { a = [0] }", "both a copy and a stub"),
        ("stubs = { a = [0] }", "the entry in `[copies]`"),
    ];
    for (settings, expected) in cases {
        let source = format!("protocol = 'moulinette'\nservers = 3\n{settings}");
        let error = Registry::built_in().parse_scenario("test", "test", &source).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

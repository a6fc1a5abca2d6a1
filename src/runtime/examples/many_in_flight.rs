//! Starts a cluster in a temporary directory, and writes to it with many requests in flight.

use rpstar_runtime::{Client, Cluster, Event, Metrics, Node, Operation, ProtocolName, Range, Settings};
use rpstar_runtime::{Termination, Write, WriteKind};
use std::net::UdpSocket;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A program would instead open the directory of a cluster that runs: `Cluster::open("rpstar-cluster")`.
    let directory = tempfile::tempdir()?;
    let address = UdpSocket::bind("127.0.0.1:0")?.local_addr()?;
    let cluster = Cluster::init(&directory, Settings::new(ProtocolName::RpC, vec![address]))?;
    let _node = Node::open(&cluster, rpstar_runtime::ServerId(0))?.start(&Metrics::default())?;

    let mut client = Client::connect(cluster)?;
    let mut writes = (0..10_000)
        .map(|number| Write { key: format!("user:{number:05}").as_str().into(), kind: WriteKind::Put("guest".into()) });
    loop {
        for write in writes.by_ref().take(256 - client.in_flight()) {
            client.submit(Operation::Write(write))?;
        }
        match client.next_event()? {
            Some(Event::Done(_, result)) => drop(result?),
            Some(Event::Records(..)) => {}
            None => break,
        }
    }

    client.put("user:00042", "admin")?;
    assert_eq!(client.get("user:00042")?, Some("admin".into()));
    let found =
        client.scan(Range::with_prefix(b"user:0004"), Termination::Deterministic)?.collect::<Result<Vec<_>, _>>()?;
    assert_eq!(found.len(), 10);
    found.iter().for_each(|(key, value)| println!("{key} {value}"));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

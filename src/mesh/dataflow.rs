//! The all-to-all exchange of a search, as a timely dataflow with one worker in each process.

use crate::connect::{Connector, JOIN_TIMEOUT, JoinError};
use crate::key::SharedKey;
use rpstar_checker::Mesh;
use serde_bytes::ByteBuf;
use std::cell::RefCell;
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, Once, PoisonError};
use std::time::Duration;
use timely::WorkerConfig;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks};
use timely::dataflow::operators::{Exchange, Input, Inspect, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;

/// How long `drop` waits for the last messages to reach the other processes.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// One payload for, or from, each process.
type Payloads = Vec<Vec<u8>>;

/// The round, the sender's rank, the recipient's rank and the payload.
type Envelope = (u64, usize, usize, ByteBuf);

/// A [`Mesh`]. Drop it before the process exits, or the other processes report this one as lost.
pub struct Dataflow {
    hosts: Vec<SocketAddr>,
    rank: usize,
    /// To and from timely's worker. `None` once a process is lost.
    channels: Mutex<Option<(Sender<Payloads>, Receiver<Payloads>)>>,
    /// Disconnects when timely has shut down.
    shutdown: Mutex<Receiver<()>>,
}

/// Silences panics in timely's threads. They are how it reports a lost process, which `exchange` returns as `None`.
fn install_panic_hook() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            if !std::thread::current().name().is_some_and(|name| name.starts_with("timely:")) {
                previous_hook(info);
            }
        }));
    });
}

/// Each round is one timestamp: envelopes are routed by recipient, and the probe signals that all have arrived.
fn run_rounds(worker: &mut Worker, outgoing: &Receiver<Payloads>, incoming: &Sender<Payloads>) {
    let mut input = InputHandle::new();
    let probe = ProbeHandle::new();
    let rank = worker.index();
    let inbox = Rc::new(RefCell::new(Vec::new()));
    worker.dataflow::<u64, _, _>(|scope| {
        let inbox = inbox.clone();
        let envelopes = scope.input_from(&mut input).container::<Vec<Envelope>>();
        let delivered = envelopes.exchange(|&(_, _, recipient, _)| recipient as u64);
        delivered.inspect(move |envelope| inbox.borrow_mut().push(envelope.clone())).probe_with(&probe);
    });
    for (round, payloads) in (0..).zip(outgoing) {
        for (recipient, payload) in payloads.into_iter().enumerate() {
            input.send((round, rank, recipient, ByteBuf::from(payload)));
        }
        input.advance_to(round + 1);
        worker.step_or_park_while(None, || probe.less_than(input.time()));
        let mut received = vec![None; worker.peers()];
        // A faster process may have sent its envelope of the next round already.
        for (_, sender, _, payload) in inbox.borrow_mut().extract_if(.., |envelope| envelope.0 == round) {
            received[sender] = Some(payload.into_vec());
        }
        // A process that has shut down sends no envelope.
        if received.into_iter().collect::<Option<_>>().is_none_or(|received| incoming.send(received).is_err()) {
            return;
        }
    }
}

impl Dataflow {
    /// Waits at most a minute for the other `hosts`. `listener` is bound to `hosts[rank]`. A
    /// connection from a process without `key` is closed and ignored.
    pub fn join(listener: &TcpListener, hosts: &[SocketAddr], rank: usize, key: &SharedKey) -> Result<Self, JoinError> {
        install_panic_hook();
        let streams = Connector { hosts, rank, key, timeout: JOIN_TIMEOUT }.connect_all(listener)?;
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), hooks.spill.clone());
        let (builders, io_threads) = initialize_networking_from_sockets(local, streams, rank, 1, hooks)?;
        let (to_worker, outgoing) = channel();
        let (incoming, from_worker) = channel();
        let (shutdown_sender, shutdown) = channel::<()>();
        let worker_channels = Mutex::new(Some((outgoing, incoming)));
        let run_worker = move |worker: &mut Worker| {
            let channels = worker_channels.lock().unwrap_or_else(PoisonError::into_inner).take();
            channels.iter().for_each(|(outgoing, incoming)| run_rounds(worker, outgoing, incoming));
        };
        let builders = builders.into_iter().map(AllocatorBuilder::Tcp).collect();
        let workers = timely::execute::execute_from(builders, Box::new(()), WorkerConfig::default(), run_worker);
        let workers = workers.map_err(std::io::Error::other)?;
        std::thread::Builder::new().name("timely:shutdown".to_owned()).spawn(move || {
            // After a worker's panic, joining the I/O threads would only panic again.
            if workers.join().iter().all(Result::is_ok) {
                drop(io_threads)
            } else {
                std::mem::forget(io_threads)
            }
            drop(shutdown_sender);
        })?;
        Ok(Self {
            hosts: hosts.to_vec(),
            rank,
            channels: Mutex::new(Some((to_worker, from_worker))),
            shutdown: Mutex::new(shutdown),
        })
    }
}

impl Mesh for Dataflow {
    fn size(&self) -> usize {
        self.hosts.len()
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn local_process_count(&self) -> usize {
        self.hosts.iter().filter(|host| host.ip() == self.hosts[self.rank].ip()).count()
    }

    fn exchange(&self, outgoing: Payloads) -> Option<Payloads> {
        self.exchange_within(outgoing, Duration::MAX)
    }

    fn exchange_within(&self, outgoing: Payloads, timeout: Duration) -> Option<Payloads> {
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        let incoming = channels.as_ref().and_then(|(to_worker, from_worker)| {
            to_worker.send(outgoing).ok()?;
            from_worker.recv_timeout(timeout).ok()
        });
        channels.take_if(|_| incoming.is_none());
        incoming
    }
}

impl Drop for Dataflow {
    fn drop(&mut self) {
        if self.channels.get_mut().unwrap_or_else(PoisonError::into_inner).take().is_some() {
            let _ = self.shutdown.get_mut().unwrap_or_else(PoisonError::into_inner).recv_timeout(SHUTDOWN_TIMEOUT);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_does_not_answer_within_the_timeout_is_lost() {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let hosts = listeners.each_ref().map(|listener| listener.local_addr().unwrap());
        let key = SharedKey::generate().unwrap();
        let join_and_exchange = |rank: usize| {
            let mesh = Dataflow::join(&listeners[rank], &hosts, rank, &key).unwrap();
            assert_eq!(mesh.exchange(vec![vec![rank as u8]; 2]), Some(vec![vec![0], vec![1]]));
            mesh
        };
        let (waiting, _silent) = std::thread::scope(|scope| {
            let silent = scope.spawn(|| join_and_exchange(1));
            (join_and_exchange(0), silent.join().unwrap())
        });
        assert_eq!(waiting.exchange_within(vec![Vec::new(); 2], Duration::from_millis(20)), None);
        assert_eq!(waiting.exchange(vec![Vec::new(); 2]), None);
    }
}

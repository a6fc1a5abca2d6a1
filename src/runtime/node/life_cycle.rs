//! A node's phases: recover the store, confirm it, serve, and start over on a replacement if it was rolled back.

use super::driver::Driver;
use super::metrics::{Metrics, SharedNodeMetrics};
use super::rollback::RollbackDetector;
use super::startup::{LocalCheck, Startup};
use super::stepper::Stepper;
use crate::common::generate_random_u64;
use crate::config::Cluster;
use crate::error::{Error, StoreError};
use crate::family::Family;
use crate::recording::{Entry, Recorder};
use crate::storage::{
    Batch, CommitQueue, Directory, DirectoryLock, Identity, Log, MetadataChange, PositionFile, RecoveredStore, RunId,
    replace_store, run_writer,
};
use crate::transport::Endpoint;
use mio::Waker;
use rpstar_protocol::{Address, ServerId};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A store that is recovered and not yet confirmed.
struct OpenStore<F: Family> {
    log: Log,
    store: F::Store,
    detector: RollbackDetector,
    local_check: LocalCheck,
}

impl<F: Family> OpenStore<F> {
    fn open(cluster: &Cluster, id: ServerId) -> Result<Self, Error> {
        let identity = Identity::new(cluster, id);
        let result = Log::open::<F>(Directory(cluster.get_node_directory(id)), &identity);
        let (mut log, RecoveredStore { metadata, mut store, is_migrated }) =
            result.map_err(|error| cluster.wrap_store_error(id, error))?;

        // A node that has not run since `add-node` has no record of it but the new node's files.
        let listed = identity.node_count;
        let next_id = ServerId(listed as u32);
        let has_unlisted_node = cluster.settings().is_replicated()
            && PositionFile::read(&cluster.get_position_file(next_id), &identity.cluster_id).is_some();
        let known = metadata.identity.node_count.max(listed + usize::from(has_unlisted_node));
        if known > listed {
            return Err(Error::OutdatedSettings { listed, known });
        }

        // An unused replacement store may be a copy of one that has run, so it gets a new token.
        if metadata.is_unused_replacement()
            && let Some(replacement) = F::new_replacement_store(cluster.settings(), generate_random_u64()?)
        {
            log.rewrite::<F>(&metadata, &replacement).map_err(|error| cluster.wrap_store_error(id, error.into()))?;
            store = replacement;
        }

        let mut detector = RollbackDetector::new(metadata, RunId(generate_random_u64()?));
        detector.retired = cluster.settings().retired.clone();
        if detector.metadata().identity.node_count < listed {
            detector.apply(MetadataChange::NodeCount(listed));
        }
        let local_check = match PositionFile::read(&cluster.get_position_file(id), &identity.cluster_id) {
            Some(recorded) => {
                detector.verify(recorded, None).map_or_else(LocalCheck::RolledBack, |()| LocalCheck::Current)
            }
            None if is_migrated => LocalCheck::Current,
            None => LocalCheck::Unknown,
        };
        match local_check {
            // A replaceable store waits for a witness, whose record shows that the other nodes are ahead of it.
            LocalCheck::RolledBack(error) if cluster.settings().redundancy() == 1 => {
                Err(cluster.wrap_store_error(id, error))
            }
            local_check => Ok(Self { log, store, detector, local_check }),
        }
    }

    fn serve(
        self,
        id: ServerId,
        endpoint: &mut Endpoint,
        waker: &Waker,
        stop: &AtomicBool,
        metrics: &SharedNodeMetrics,
    ) -> Result<(), Error> {
        let Self { mut log, store, mut detector, local_check } = self;
        if !(Startup { id, endpoint, log: &mut log, detector: &mut detector }).confirm_store(local_check, stop)? {
            return Ok(());
        }
        let cluster = endpoint.cluster().clone();
        let position_path = cluster.get_position_file(id);
        let position_file = PositionFile::create(&position_path, &cluster.key().cluster_id, detector.position());
        if let Err(error) = &position_file {
            tracing::warn!(node = id.0, %error, "cannot write {position_path:?}, so the next start needs another node to be up");
        }
        let recorder = Recorder::create(Address::Server(id), &cluster)?;
        let on_sync = |batch: &Batch, latency| {
            if let (Ok(file), Some(position)) = (&position_file, batch.get_position()) {
                // A position file that lags detects less, and is otherwise harmless.
                let _ = file.write(position);
            }
            if !batch.changes.is_empty() {
                metrics.lock().sync_latency.observe(latency, 1);
                recorder.record(|| Entry::<F>::Synced(None, batch.changes.len()));
            }
        };
        // After a failed wake-up the network thread only waits for its next timer.
        let wake = || drop(waker.wake());
        tracing::info!(node = id.0, address = %cluster.settings().nodes[id.index()], "serving");
        std::thread::scope(|scope| {
            let (queue, jobs) = CommitQueue::new();
            let writer = std::thread::Builder::new().name(format!("log {id}"));
            let writer = writer.spawn_scoped(scope, || run_writer(&mut log, jobs, on_sync, wake))?;
            let stepper = Stepper::<F>::recover(id, store, cluster.settings(), recorder.clone());
            let mut driver = Driver::new(id, stepper, endpoint, detector, queue, metrics);
            let serve_result = driver.serve(|| stop.load(Relaxed) || writer.is_finished());
            driver.close_queue();
            let write_result = writer.join().map_err(|_| io::Error::other("the log writer thread panicked"))?;
            if serve_result.is_ok() {
                driver.send_released();
            }
            write_result.map_err(|error| cluster.wrap_store_error(id, error.into()))?;
            serve_result
        })
    }
}

pub struct OpenNode<F: Family> {
    pub endpoint: Endpoint,
    id: ServerId,
    store: OpenStore<F>,
}

impl<F: Family> OpenNode<F> {
    pub fn open(cluster: &Cluster, id: ServerId) -> Result<Self, Error> {
        let store = OpenStore::open(cluster, id)?;
        Ok(Self { endpoint: Endpoint::bind_node(cluster.clone(), id)?, id, store })
    }

    pub fn run(self, waker: &Waker, stop: &AtomicBool, metrics: &Metrics) -> Result<(), Error> {
        let Self { mut endpoint, id, mut store } = self;
        let metrics = metrics.register_node(id);
        loop {
            let result = store.serve(id, &mut endpoint, waker, stop, &metrics);
            let cluster = endpoint.cluster();
            if let Err(Error::Store { source: StoreError::RolledBack { sequence, witness: Some(witness) }, .. }) =
                result
                && cluster.settings().redundancy() > 1
                && let Some(replacement) = F::new_replacement_store(cluster.settings(), generate_random_u64()?)
            {
                tracing::warn!(
                    node = id.0,
                    "the store is an old copy: it lacks commit {sequence}, which node {witness} has recorded; setting it aside and catching up"
                );
                let directory = Directory(cluster.get_node_directory(id));
                DirectoryLock::acquire(&directory.0)
                    .and_then(|_lock| Ok(replace_store::<F>(&directory, Identity::new(cluster, id), &replacement)?))
                    .map_err(|error| cluster.wrap_store_error(id, error))?;
                store = OpenStore::open(cluster, id)?;
            } else {
                tracing::info!(node = id.0, "stopped");
                return result;
            }
        }
    }
}

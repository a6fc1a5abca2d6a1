//! The public handles of a node, which erase its family.

use super::life_cycle::OpenNode;
use super::metrics::Metrics;
use crate::config::Cluster;
use crate::error::Error;
use crate::family::Family;
use mio::Waker;
use rpstar_protocol::ServerId;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

type RunNode = Box<dyn FnOnce(&AtomicBool, &Metrics) -> Result<(), Error> + Send>;

/// A node that has recovered its store and bound its address, and does not serve yet.
pub struct Node {
    id: ServerId,
    address: SocketAddr,
    run: RunNode,
    waker: Arc<Waker>,
}

impl Node {
    pub(crate) fn open_family<F: Family>(cluster: &Cluster, id: ServerId) -> Result<Self, Error> {
        let node = OpenNode::<F>::open(cluster, id)?;
        let address = node.endpoint.local_address()?;
        let waker = Arc::new(node.endpoint.create_waker()?);
        let writer_waker = waker.clone();
        Ok(Self { id, address, run: Box::new(move |stop, metrics| node.run(&writer_waker, stop, metrics)), waker })
    }

    /// The address that it has bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves on threads of its own, and reports to `metrics`.
    pub fn start(self, metrics: &Metrics) -> Result<RunningNode, Error> {
        let Self { id, run, waker, .. } = self;
        let stop = Arc::new(AtomicBool::new(false));
        let thread = std::thread::Builder::new().name(format!("node {id}")).spawn({
            let stop = stop.clone();
            let metrics = metrics.clone();
            move || run(&stop, &metrics)
        })?;
        Ok(RunningNode { thread: Some(thread), stop, waker })
    }
}

/// A node that serves until it is stopped or dropped, or until it fails.
#[must_use = "a node stops when this is dropped"]
pub struct RunningNode {
    thread: Option<JoinHandle<Result<(), Error>>>,
    stop: Arc<AtomicBool>,
    waker: Arc<Waker>,
}

impl RunningNode {
    /// Whether it has stopped by itself. [`Self::stop`] then returns the error.
    pub fn has_failed(&self) -> bool {
        self.thread.as_ref().is_some_and(JoinHandle::is_finished)
    }

    /// Lets it commit and acknowledge its pending writes, and releases its store.
    pub fn stop(mut self) -> Result<(), Error> {
        self.join()
    }

    fn join(&mut self) -> Result<(), Error> {
        self.stop.store(true, Relaxed);
        self.waker.wake()?;
        let report_panic = |_| Err(std::io::Error::other("the node's thread panicked").into());
        self.thread.take().map_or(Ok(()), |thread| thread.join().unwrap_or_else(report_panic))
    }
}

impl Drop for RunningNode {
    fn drop(&mut self) {
        // A caller that needs the error calls `stop`.
        let _ = self.join();
    }
}

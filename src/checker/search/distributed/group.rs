//! One process's endpoint in a distributed search.
//!
//! A hash of a state's content determines its owner. All processes run the same code in the same order and base
//! every decision on exchanged data, so all produce the same report.

use super::batches::{ReceivedBatches, StateBatch};
use super::partitioner::Partitioner;
use crate::failure::Cause;
use crate::limits::Limit;
use crate::limits::monitor::Deadline;
use crate::search::abort::Abort;
use crate::search::identity::SearchIdentity;
use crate::space::translation::{CodeTranslator, ExportOffset, Translation};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;

/// The processes of a distributed search, and the transport between them.
pub trait Mesh: Send + Sync {
    /// The number of processes.
    fn size(&self) -> usize;
    /// The index of this process, from 0.
    fn rank(&self) -> usize;
    /// The number of processes on this machine, including this one.
    fn local_process_count(&self) -> usize {
        1
    }
    /// Sends `outgoing[rank]` to each process and waits for each one's bytes. Returns `None` once a process is
    /// lost.
    fn exchange(&self, outgoing: Vec<Vec<u8>>) -> Option<Vec<Vec<u8>>>;
    /// As [`Self::exchange`], but a process that has not answered after `timeout` counts as lost. A search with a time
    /// limit calls this instead. The default waits without a timeout.
    fn exchange_within(&self, outgoing: Vec<Vec<u8>>, _timeout: Duration) -> Option<Vec<Vec<u8>>> {
        self.exchange(outgoing)
    }
}

/// How long an exchange still waits for a slower process after the deadline.
const LAG_TOLERANCE: Duration = Duration::from_millis(500);

fn exchange_bytes(mesh: &dyn Mesh, outgoing: Vec<Vec<u8>>, deadline: Option<Deadline>) -> Result<Vec<Vec<u8>>, Limit> {
    let Some(deadline) = deadline else { return mesh.exchange(outgoing).ok_or(Limit::ProcessLost) };
    let incoming = mesh.exchange_within(outgoing, deadline.get_remaining_time() + LAG_TOLERANCE);
    incoming.ok_or_else(|| deadline.check().err().unwrap_or(Limit::ProcessLost))
}

/// Fails in all processes if any has reached a `limit`, so that their later exchanges still match.
pub fn share_limit(mesh: &dyn Mesh, limit: Option<Limit>, deadline: Option<Deadline>) -> Result<(), Abort> {
    let own = postcard::to_stdvec(&limit).expect("a limit has only numbers");
    for remote in exchange_bytes(mesh, vec![own; mesh.size()], deadline)? {
        let limit: Option<Limit> = postcard::from_bytes(&remote).map_err(|_| Cause::ProcessesDiffer)?;
        limit.map_or(Ok(()), Err)?;
    }
    Ok(())
}

pub struct ProcessGroup {
    mesh: Arc<dyn Mesh>,
    deadline: Option<Deadline>,
    pub translator: Arc<dyn CodeTranslator>,
    offset: ExportOffset,
    /// The translation of each process's codes. This process's own entry is unused.
    pub translations: Vec<Translation>,
    /// The outgoing batches for each process.
    pub batches: Vec<Vec<StateBatch>>,
}

impl ProcessGroup {
    pub fn join(
        mesh: Arc<dyn Mesh>,
        identity: SearchIdentity,
        translator: Arc<dyn CodeTranslator>,
        deadline: Option<Deadline>,
    ) -> Result<Self, Abort> {
        let (translations, batches) = (0..mesh.size()).map(|_| Default::default()).unzip();
        let group = Self { mesh, deadline, translator, offset: ExportOffset::default(), translations, batches };
        let own = postcard::to_stdvec(&identity).expect("two numbers");
        let all = exchange_bytes(&*group.mesh, vec![own.clone(); group.mesh.size()], deadline)?;
        if all.iter().all(|remote| *remote == own) { Ok(group) } else { Err(Cause::ProcessesDiffer.into()) }
    }

    pub fn rank(&self) -> usize {
        self.mesh.rank()
    }

    pub fn create_partitioner(&self) -> Partitioner {
        Partitioner::new(self.translator.clone(), self.mesh.size())
    }

    /// Sends each process its value, with the definitions of all codes that the value may contain.
    pub fn exchange<T: Serialize + DeserializeOwned>(&mut self, values: Vec<T>) -> Result<Vec<T>, Abort> {
        let definitions = self.translator.export(&mut self.offset);
        let own = self.rank();
        let encode = |(rank, value)| {
            let definitions = if rank == own { &[] } else { &definitions[..] };
            postcard::to_stdvec(&(definitions, value)).expect("every list knows its length")
        };
        let outgoing = values.into_iter().enumerate().map(encode).collect();
        let incoming = exchange_bytes(&*self.mesh, outgoing, self.deadline)?;
        let decode = |(rank, (bytes, translation)): (usize, (Vec<u8>, &mut Translation))| {
            let (definitions, value): (&[u8], T) = postcard::from_bytes(&bytes).ok()?;
            if rank == own { Some(value) } else { self.translator.import(definitions, translation).map(|()| value) }
        };
        let values = incoming.into_iter().zip(&mut self.translations).enumerate().map(decode);
        Ok(values.collect::<Option<_>>().ok_or(Cause::ProcessesDiffer)?)
    }

    /// Sends the batches to their owners, and returns those for this process.
    pub fn exchange_batches(&mut self) -> Result<ReceivedBatches, Abort> {
        let mut outgoing = Vec::from_iter(self.batches.iter_mut().map(std::mem::take));
        let own = std::mem::take(&mut outgoing[self.rank()]);
        let mut incoming = self.exchange(outgoing)?;
        incoming[self.rank()] = own;
        Ok(ReceivedBatches(incoming))
    }

    /// All-gather: returns the `value` of every process.
    pub fn gather<T: Clone + Serialize + DeserializeOwned>(&mut self, value: T) -> Result<Vec<T>, Abort> {
        self.exchange(vec![value; self.mesh.size()])
    }
}

//! The tasks of a server that wait for other servers.

use super::Server;
use crate::rp::Config;
use crate::status::{PendingTask, Task};
use alloc::vec;
use alloc::vec::Vec;

impl Server {
    pub(in crate::rp) fn list_pending_tasks(&self, config: &Config) -> Vec<PendingTask> {
        let build_task = |task, peer, progress| PendingTask { task, awaited: vec![peer], progress };
        let node = self.store.node();
        let received_count = self.incoming.as_ref().map_or(0, |incoming| incoming.items.len());
        let incoming = self.store.reservation().map(|id| build_task(Task::HandOver, id.source, received_count as u64));
        let is_split = node.is_some_and(|node| node.outbox.is_some() || node.is_overfull(&config.limits));
        let outgoing = self.store.outbox().map(|outbox| outbox.to).or(self.search.asked).map(|receiver| {
            build_task(
                if is_split { Task::Split } else { Task::Merge },
                receiver,
                node.map_or(0, |node| node.attempt.0),
            )
        });
        let parent = node.filter(|node| node.registering).and_then(|node| node.header.parent);
        let registration =
            parent.map(|parent| build_task(Task::Registration, parent, node.map_or(0, |node| node.version.0)));
        [incoming, outgoing, registration].into_iter().flatten().collect()
    }
}

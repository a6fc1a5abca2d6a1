//! The tasks of a CL that wait for other CLs.

use super::Server;
use crate::moulinette::view::Members;
use crate::moulinette::{Config, Purpose};
use crate::status::{PendingTask, Task};
use crate::types::ServerId;
use alloc::vec::Vec;

impl Server {
    pub(in crate::moulinette) fn list_pending_tasks(&self, config: &Config) -> Vec<PendingTask> {
        let members = Members::new(config, &self.store.view().epoch.membership);
        let list_silent = |has_answered: &dyn Fn(ServerId) -> bool| {
            members.list_all().filter(|&peer| peer != self.id && !has_answered(peer)).collect()
        };
        let catch_up = self.catch_up.iter().map(|catch_up| PendingTask {
            task: if self.store.is_catching_up() { Task::CatchUp } else { Task::Join },
            awaited: list_silent(&|peer| catch_up.has_reply_from(peer)),
            progress: self.store.entries().len() as u64,
        });
        let hand_over = self.hand_over.iter().map(|hand_over| PendingTask {
            task: Task::Removal,
            awaited: list_silent(&|peer| hand_over.responders.contains(&peer)),
            progress: hand_over.nonce.count,
        });
        let scrub = self.scrub.iter().map(|scrub| PendingTask {
            task: Task::Scrub,
            awaited: list_silent(&|peer| scrub.responders.contains_key(&peer)),
            progress: scrub.nonce.count,
        });
        let census = self.leader.iter().filter_map(|leader| leader.census.as_ref()).map(|census| PendingTask {
            task: Task::Census,
            awaited: census.awaited.clone(),
            progress: census.nonce.count,
        });
        let transfers = self.transfers.iter().filter(|(_, transfer)| transfer.amount > 0).map(|(purpose, transfer)| {
            let (task, remaining) = match purpose {
                Purpose::Dedup => (Task::Dedup, self.store.doubled().len()),
                Purpose::Balance => (Task::Balance, self.store.load()),
            };
            PendingTask { task, awaited: transfer.partners[..1].to_vec(), progress: remaining as u64 }
        });
        catch_up.chain(hand_over).chain(scrub).chain(census).chain(transfers).collect()
    }
}

//! Injects randomly chosen faults into a running cluster, one at a time.

use super::operator::{Activity, Operator};
use crate::error::Error;
use crate::family::FaultKind;
use crate::harness::{EndpointIndex, NetworkFaults, OperationLog, Proxy};
use std::sync::Mutex;
use std::time::Duration;

const ACTIVITY_TIMEOUT: Duration = Duration::from_millis(50);

pub struct FaultInjector<'a> {
    pub operator: Operator<'a>,
    proxy: &'a Proxy,
    /// Each cycle injects all of these, in a random order.
    cycle: Vec<FaultKind>,
    remaining_faults: Vec<FaultKind>,
}

impl<'a> FaultInjector<'a> {
    pub fn new(operator: Operator<'a>, proxy: &'a Proxy, cycle: Vec<FaultKind>) -> Self {
        Self { operator, proxy, cycle, remaining_faults: Vec::new() }
    }

    fn sleep_randomly(&mut self, max_millis: u64) {
        std::thread::sleep(Duration::from_millis(self.operator.rng.u64(max_millis / 10..max_millis)));
    }

    /// Chooses new network fault probabilities, waits, injects one fault, waits, and heals it.
    pub fn inject_next_fault(&mut self, log: &Mutex<OperationLog>) -> Result<(), Error> {
        let mut choose_probability = |max: f64| max * self.operator.rng.f64().powi(2);
        self.proxy.lock_routes().faults = NetworkFaults {
            loss_probability: choose_probability(0.1),
            duplication_probability: choose_probability(0.2),
            delay_probability: choose_probability(0.3),
            partitioned: Vec::new(),
        };
        self.sleep_randomly(500);
        if self.operator.activity == Activity::default() {
            self.operator.observe_activity(ACTIVITY_TIMEOUT)?;
        }
        if self.remaining_faults.is_empty() {
            self.remaining_faults = self.cycle.clone();
            self.operator.rng.shuffle(&mut self.remaining_faults);
        }
        if let Some(kind) = self.remaining_faults.pop() {
            self.inject_fault(kind, log)?;
        }
        self.sleep_randomly(250);
        self.proxy.lock_routes().faults.partitioned.clear();
        self.operator.nodes.start_all()
    }

    fn inject_fault(&mut self, kind: FaultKind, log: &Mutex<OperationLog>) -> Result<(), Error> {
        let operator = &mut self.operator;
        let target = operator.choose_node();
        match kind {
            FaultKind::Kill => operator.nodes.kill_node(target),
            FaultKind::KillAll => operator.nodes.kill_all(),
            FaultKind::Pause => {
                operator.nodes.pause_node(target)?;
                operator.counts.pauses += 1;
            }
            FaultKind::Partition => {
                let others = (0..self.proxy.addresses.len()).filter(|_| operator.rng.u8(..4) == 0);
                self.proxy.lock_routes().faults.partitioned =
                    others.chain([target.index()]).map(EndpointIndex).collect();
                operator.counts.partitions += 1;
            }
            FaultKind::DamagedTail => operator.damage_store_tail()?,
            FaultKind::Rollback => operator.roll_back_store()?,
            FaultKind::FullDisk => operator.fill_disk()?,
            FaultKind::FailedSync => operator.fail_sync()?,
            FaultKind::FailedInit => operator.retry_failed_init()?,
            FaultKind::FailedAddNode => operator.retry_failed_add_node(self.proxy)?,
            FaultKind::DiskLoss => _ = operator.replace_disk(target)?,
            FaultKind::RollingReplace => operator.replace_every_disk()?,
            FaultKind::StaleSettings => operator.start_with_stale_settings()?,
            FaultKind::Backup => operator.back_up_and_restore(self.proxy, log)?,
            FaultKind::AddNode => operator.add_node(self.proxy)?,
            FaultKind::RemoveNode => operator.remove_node(target)?,
            FaultKind::Recover => {}
        }
        Ok(())
    }
}

//! Injects partitions, crashes and disk losses.

use super::network::Partition;
use super::state::{InjectedFault, SimulationEvent, Simulator};
use crate::family::Family;
use crate::workload::{Failure, FaultPlan, VirtualTime};
use fastrand::Rng;
use rpstar_protocol::{Address, ServerId};
use std::iter::repeat_n;

const MAX_OUTAGE: VirtualTime = VirtualTime::from_millis(500);
/// The longest time from a fault's triggering request to the fault.
const MAX_TRIGGER_DELAY: VirtualTime = VirtualTime::from_millis(10);

/// Assigns each fault of `plan` to one of the first `request_count` requests. The result is in descending order.
pub fn schedule_faults(plan: &FaultPlan, request_count: u64, rng: &mut Rng) -> Vec<(u64, InjectedFault)> {
    let counts = [
        (InjectedFault::Partition, plan.partitions),
        (InjectedFault::Crash, plan.crashes),
        (InjectedFault::LostDisk, plan.lost_disks),
    ];
    let faults = counts.into_iter().flat_map(|(fault, count)| repeat_n(fault, count as usize));
    let mut schedule = Vec::from_iter(faults.map(|fault| (rng.u64(..request_count), fault)));
    schedule.sort_by(|left, right| right.cmp(left));
    schedule
}

impl<F: Family> Simulator<'_, F> {
    pub(super) fn trigger_faults(&mut self) {
        while let Some((_, fault)) = self.pending_faults.pop_if(|(request, _)| *request < self.counters.requests) {
            self.queue.schedule_event(MAX_TRIGGER_DELAY.sample_fraction(&mut self.rng), SimulationEvent::Fault(fault));
        }
    }

    pub(super) fn inject_fault(&mut self, fault: InjectedFault) -> Result<(), Failure> {
        // A server that has just logged a change is the likeliest to be in the middle of a protocol step.
        let random_server = ServerId(self.rng.u32(..self.servers.len() as u32));
        let target = if self.rng.bool() { self.last_changed_server } else { random_server };
        let outage = MAX_OUTAGE.sample_fraction(&mut self.rng);
        match fault {
            _ if self.have_faults_ended => {}
            InjectedFault::Partition => {
                self.network.fault_counts.partitions += 1;
                self.network.partition = Some(Partition { seed: self.rng.u64(..), end: self.queue.now() + outage });
                self.record_fault_step(|_| format!("the network is partitioned for {} µs", outage.0));
            }
            InjectedFault::Crash => {
                self.network.fault_counts.crashes += 1;
                self.record_fault_step(|it| format!("{} crashes", it.format_name(Address::Server(target))));
                self.stop_server(target);
                self.queue.schedule_event(outage, SimulationEvent::Restart(target));
            }
            InjectedFault::LostDisk => {
                let lost = F::store(&self.servers[target.index()]);
                let Some(replacement) = F::create_replacement(&self.config, target, lost) else { return Ok(()) };
                let events = F::derive_loss_events(lost);
                self.network.fault_counts.lost_disks += 1;
                self.record_fault_step(|it| format!("{} loses its disk", it.format_name(Address::Server(target))));
                self.stop_server(target);
                self.record_events(&events, None)?;
                self.start_server(target, replacement)?;
            }
        }
        Ok(())
    }

    fn stop_server(&mut self, id: ServerId) {
        self.is_down[id.index()] = true;
        self.timers.retain(|(owner, _), _| *owner != Address::Server(id));
    }

    pub(super) fn restart_server(&mut self, id: ServerId) -> Result<(), Failure> {
        if !self.is_down[id.index()] {
            return Ok(());
        }
        self.record_fault_step(|it| format!("{} restarts", it.format_name(Address::Server(id))));
        self.start_server(id, F::store(&self.servers[id.index()]).clone())
    }
}

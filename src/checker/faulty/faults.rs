//! Network types and fault budgets.

use crate::space::actor::system::{NetworkKind, StepKind};

/// The delivery semantics of the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Network {
    /// Messages between two actors arrive in the order sent.
    Fifo,
    /// Messages arrive in any order.
    #[default]
    Reordering,
    /// Every message ever sent may arrive any number of times or never, and timers fire at will.
    /// At some moment the network heals: it loses all that is in flight, and from then on is
    /// `Reordering` with no faults.
    Unreliable,
}

/// A network type and the remaining budget of each kind of fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Faults {
    /// The network.
    pub network: Network,
    /// Messages lost.
    pub drops: u8,
    /// Messages delivered and yet left in flight.
    pub duplicates: u8,
    /// Timers that fire while a message is in flight or a choice is open.
    pub timeouts: u8,
    /// Actors that crash and restart from their storage.
    pub crashes: u8,
    /// Actors that lose their storage: see [`Faulty::after_loss`](super::Faulty::after_loss).
    pub losses: u8,
    /// Firings, at any moment, of the timers that
    /// [`Faulty::is_budgeted_timer`](super::Faulty::is_budgeted_timer) selects. These timers fire in no other
    /// way.
    pub budgeted_timeouts: u8,
}

impl Faults {
    pub(crate) fn get_network_kind(self) -> NetworkKind {
        match self.network {
            Network::Fifo => NetworkKind::Queues,
            Network::Reordering => NetworkKind::Bag,
            Network::Unreliable => NetworkKind::Set,
        }
    }

    /// How much more work to spend on these faults than on the unreliable network. Each kind of message fault
    /// multiplies the states here and not there, while FIFO order excludes most of what that network allows.
    pub(crate) fn estimate_work_ratio(self) -> u64 {
        let unused_kinds = [self.drops, self.duplicates, self.timeouts].into_iter().filter(|&budget| budget == 0);
        (if self.network == Network::Fifo { 32 } else { 1 }) << unused_kinds.count()
    }

    /// Whether the network is the same, and no budget is lower than in `other`.
    pub(crate) fn covers(self, other: Self) -> bool {
        let list_budgets = |Self { drops, duplicates, timeouts, crashes, losses, budgeted_timeouts, network: _ }| {
            [drops, duplicates, timeouts, crashes, losses, budgeted_timeouts]
        };
        self.network == other.network && list_budgets(self).into_iter().zip(list_budgets(other)).all(|(a, b)| a >= b)
    }

    /// The remaining budgets after a step of `kind`, or `None` if it is not enabled.
    pub(crate) fn apply_step(mut self, kind: StepKind, idle: bool) -> Option<Self> {
        let unreliable = self.network == Network::Unreliable;
        let budget = match kind {
            StepKind::Deliver | StepKind::Choose => return Some(self),
            StepKind::Timeout => return (idle && !unreliable).then_some(self),
            StepKind::EarlyTimeout if unreliable => return Some(self),
            StepKind::Heal => return unreliable.then(Self::default),
            StepKind::Crash => &mut self.crashes,
            StepKind::Lose => &mut self.losses,
            StepKind::BudgetedTimeout => &mut self.budgeted_timeouts,
            StepKind::Drop if !unreliable => &mut self.drops,
            StepKind::Duplicate if !unreliable => &mut self.duplicates,
            StepKind::EarlyTimeout if !idle => &mut self.timeouts,
            StepKind::Drop | StepKind::Duplicate | StepKind::EarlyTimeout | StepKind::Recover => return None,
        };
        *budget = budget.checked_sub(1)?;
        Some(self)
    }
}

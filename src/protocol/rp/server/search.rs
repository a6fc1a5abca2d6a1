//! Decides whether a node needs a hand-over, and searches for the server that receives it.

use super::{Change, Node, Step};
use crate::machine::Effect;
use crate::rp::{MergeOffer, Message, Timer};
use crate::safeguard::Safeguard;
use crate::types::{Bound, ServerId};
use alloc::collections::BTreeSet;

/// The hand-over that a node needs. Keys move left in a merge, so a node's λ never changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Its upper half goes to a spare.
    Split,
    /// All of it goes to a spare.
    Move,
    /// All of it goes to its left neighbour.
    Merge,
    /// All of its right neighbour comes to it.
    Absorb,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Phase {
    #[default]
    First,
    /// Every server has refused to be a spare.
    Exhausted,
    /// It asks them all again. Meanwhile the file counts as full.
    Repeated,
}

/// The volatile state of the search.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Search {
    /// The server whose answer it awaits.
    pub asked: Option<ServerId>,
    /// The servers that have refused to be its spare.
    refusers: BTreeSet<ServerId>,
    phase: Phase,
}

impl Search {
    /// Ends the search, because a receiver is found.
    pub fn finish(&mut self) {
        self.asked = None;
        self.phase = Phase::First;
    }
}

impl Step<'_> {
    pub(super) fn is_leaving(&self) -> bool {
        self.server.store.is_leaving
    }

    pub(super) fn on_leave(&mut self) {
        if !self.is_leaving() {
            self.log(Change::Leave);
            self.reset_search();
            self.start_hand_over_if_needed();
        }
    }

    /// Whether its range must stay as it is, for a merge.
    pub(super) fn holds_range(&self, node: &Node) -> bool {
        node.absorbing.is_some() && self.config.has(Safeguard::HoldRange)
    }

    pub(super) fn get_goal(&self) -> Option<Goal> {
        let node = self.node().filter(|node| node.outbox.is_none() && !self.holds_range(node))?;
        let is_leftmost = node.header.range.low == Bound::Bottom;
        if self.is_leaving() {
            Some(if is_leftmost { Goal::Move } else { Goal::Merge })
        } else if node.is_overfull(&self.config.limits) {
            Some(Goal::Split)
        } else if node.is_drained() && self.config.has(Safeguard::MergeEmpty) {
            Some(if is_leftmost { Goal::Absorb } else { Goal::Merge })
        } else {
            None
        }
    }

    pub(super) fn start_hand_over_if_needed(&mut self) {
        if self.server.search.asked.is_none() {
            self.ask_next_candidate(true);
        }
    }

    fn splits_while_leaving(&self, node: &Node) -> bool {
        node.is_overfull(&self.config.limits) && self.config.has(Safeguard::SplitWhileLeaving)
    }

    /// Whether a hand-over may soon make room in `node`.
    pub(super) fn may_split(&self, node: &Node) -> bool {
        // A refusal of a merge does not show whether its sender is a spare, so this search may go on for ever.
        if self.get_goal() == Some(Goal::Merge) && self.splits_while_leaving(node) {
            return false;
        }
        let search = &self.server.search;
        let mut candidates = self.list_servers_to_ask(node, Goal::Split).filter(|it| !search.refusers.contains(it));
        let may_find_spare = search.phase != Phase::Repeated && candidates.next().is_some();
        node.is_overfull(&self.config.limits) && (node.absorbing.is_some() || may_find_spare)
    }

    /// The servers that may be the receiver for `goal`, in the order in which one round asks them.
    fn list_servers_to_ask(&self, node: &Node, goal: Goal) -> impl Iterator<Item = ServerId> + Clone {
        let id = self.server.id;
        let splitter = node.origin.map(|origin| origin.source);
        let is_for_spare = matches!(goal, Goal::Split | Goal::Move);
        // In a file that grows evenly no two nodes have the same first choice of a spare, so few are refused.
        let doubling = u64::from(u32::BITS - id.0.leading_zeros()).saturating_add(node.attempt.0).min(62);
        // A node's splitter was its first left neighbour.
        let first = if is_for_spare { u64::from(id.0) + (1 << doubling) } else { splitter.map_or(0, |it| it.0.into()) };
        // Server 0 gives up its bucket only to leave.
        let excluded = [Some(id), node.header.right, is_for_spare.then_some(ServerId(0))];
        let servers = self.config.list_servers_from(first).filter(move |server| !excluded.contains(&Some(*server)));
        let is_unlikely =
            move |server: &ServerId| is_for_spare && [splitter, node.header.parent].contains(&Some(*server));
        let asks_unlikely = self.config.has(Safeguard::ReuseSpares);
        servers
            .clone()
            .filter(move |it| !is_unlikely(it))
            .chain(servers.filter(move |it| asks_unlikely && is_unlikely(it)))
    }

    /// A new round begins only if `may_wrap`. Replies alone then cannot keep a search going for ever.
    pub(super) fn ask_next_candidate(&mut self, may_wrap: bool) {
        let Some((goal, node)) = self.get_goal().zip(self.node()) else { return self.cancel_search() };
        let message = match (goal, node.header.right) {
            (Goal::Absorb, Some(right)) if may_wrap => return self.ask(right, Message::Invite),
            (Goal::Absorb, _) => return,
            (Goal::Merge, _) => build_merge_offer(node, false),
            (Goal::Split | Goal::Move, _) => Message::Offer(node.attempt),
        };
        let Search { asked, refusers, .. } = &self.server.search;
        let is_candidate = |server: &ServerId| goal == Goal::Merge || !refusers.contains(server);
        let servers = self.list_servers_to_ask(node, goal);
        let first = servers.clone().find(is_candidate);
        let next =
            asked.and_then(move |asked| servers.skip_while(|&server| server != asked).skip(1).find(is_candidate));
        match next.or(first.filter(|_| may_wrap)) {
            Some(server) => {
                // Whichever of a neighbour and a spare pulls first uses the attempt up.
                if goal == Goal::Merge && self.splits_while_leaving(node) {
                    self.send(server, Message::Offer(node.attempt));
                }
                self.ask(server, message);
            }
            None if first.is_some() => {}
            None => self.await_vacancy(goal),
        }
    }

    fn ask(&mut self, server: ServerId, message: Message) {
        self.server.search.asked = Some(server);
        self.send(server, message);
        self.set_timer_under(Safeguard::ResendHandOver, Timer::Offer);
    }

    fn await_vacancy(&mut self, goal: Goal) {
        self.cancel_search();
        let search = &mut self.server.search;
        // Even where no server has refused, the operator may add a spare.
        let may_change = matches!(goal, Goal::Split | Goal::Move) || !search.refusers.is_empty();
        if may_change && search.phase != Phase::Exhausted && self.config.has(Safeguard::ReuseSpares) {
            search.phase = Phase::Exhausted;
            self.effects.push(Effect::SetTimer(Timer::Search));
            // Absorbing its neighbour frees a server to move to.
            if let Some(right) = self.node().and_then(|node| node.header.right).filter(|_| goal == Goal::Move) {
                self.send(right, Message::Invite);
            }
        }
    }

    pub(super) fn cancel_search(&mut self) {
        if self.server.search.asked.take().is_some() {
            self.cancel_timer(Timer::Offer);
        }
    }

    pub(super) fn on_in_use(&mut self, server: ServerId) {
        if self.server.search.asked == Some(server) {
            if self.get_goal() != Some(Goal::Merge) {
                self.server.search.refusers.insert(server);
            }
            // With no server freed again, every round is shorter than the last.
            self.ask_next_candidate(!self.config.has(Safeguard::ReuseSpares));
        }
    }

    /// A server that has refused may have become a spare since. A write repeats the search, and so does a timer.
    pub(super) fn repeat_search(&mut self) {
        if self.server.search.phase == Phase::Exhausted {
            self.server.search.phase = if self.get_goal().is_some() { Phase::Repeated } else { Phase::First };
            self.server.search.refusers.clear();
            self.cancel_timer(Timer::Search);
            self.start_hand_over_if_needed();
        }
    }

    /// Forgets the search, because the node has changed or is gone.
    pub(super) fn reset_search(&mut self) {
        if self.server.search.phase == Phase::Exhausted {
            self.cancel_timer(Timer::Search);
        }
        self.cancel_search();
        self.server.search = Search::default();
    }

    pub(super) fn on_invite(&mut self, neighbour: ServerId) {
        if let Some(node) = self.node().filter(|node| node.is_idle()) {
            self.send(neighbour, build_merge_offer(node, true));
        }
    }
}

fn build_merge_offer(node: &Node, is_invited: bool) -> Message {
    let header = &node.header;
    let low = header.range.low.clone();
    Message::OfferMerge(MergeOffer {
        attempt: node.attempt,
        level: header.level,
        low,
        size: node.get_size(),
        is_invited,
    })
}

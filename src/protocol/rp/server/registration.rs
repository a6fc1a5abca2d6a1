//! How the range of an RP\*S node gets into the index, when the node is new or has grown.

use super::routing::{Hop, climb};
use super::{Change, Content, Node, Step};
use crate::rp::{CheckedRegistration, Iam, Listing, Message, Registration, RouteDirection, Timer};
use crate::safeguard::Safeguard;
use crate::types::{Range, RangeVersion, ServerId};

impl Step<'_> {
    pub(super) fn send_registration(&mut self) {
        let id = self.server.id;
        let Some(node) = self.node().filter(|node| node.registering) else { return };
        let Some(parent) = node.header.parent else { return };
        let splitter = node.origin.map_or(id, |origin| origin.source);
        let checked = CheckedRegistration {
            registration: Registration { node: node.build_iam(id), splitter },
            level: node.header.level,
            listed_through: node.header.range.low.clone(),
            parent: None,
            direction: RouteDirection::Up,
        };
        self.pass_registration(checked, climb(self.config, id, parent));
        self.set_timer_under(Safeguard::ResendRegistration, Timer::Register);
    }

    fn pass_registration(&mut self, checked: CheckedRegistration, hop: Option<Hop>) {
        let Some((Some(to), direction)) = hop else { return };
        let message = match self.config.has(Safeguard::CheckHints) {
            true => Message::RegisterChecked(CheckedRegistration { direction, ..checked }.into()),
            false => Message::Register(checked.registration),
        };
        self.send(to, message);
    }

    /// Any index node takes an unchecked registration for one of its children's level.
    pub(super) fn on_register(&mut self, registration: Registration) {
        let Some(Node { header, content: Content::Index(_), .. }) = self.node() else { return };
        let listed_through = (&registration.node.range.low).max(&header.range.low).clone();
        let level = header.level.below();
        self.on_checked_register(CheckedRegistration {
            registration,
            level,
            listed_through,
            parent: None,
            direction: RouteDirection::Up,
        });
    }

    pub(super) fn on_checked_register(&mut self, mut checked: CheckedRegistration) {
        let is_on_route = |node: &&Node| {
            node.header.level == checked.level.above() && node.header.range.low <= checked.listed_through
        };
        let Some(header) = self.node().filter(is_on_route).map(|node| node.header.clone()) else {
            let hop = self.find_stray_hop(checked.direction);
            return self.pass_registration(checked, hop);
        };
        let right_hop = header.right.map(|right| (Some(right), RouteDirection::Down));
        let has_moved_right = checked.listed_through >= header.range.high;
        if has_moved_right && right_hop.is_some() && self.config.has(Safeguard::PassRegistrationRight) {
            return self.pass_registration(checked, right_hop);
        }
        self.list_node(&checked.registration, &header.range);
        let parent = *checked.parent.get_or_insert(self.server.id);
        let Iam { address, range, version } = checked.registration.node.clone();
        // A range of the initial version has since shrunk to fit its parent's.
        if version != RangeVersion::INITIAL && range.high > header.range.high {
            self.pass_registration(CheckedRegistration { listed_through: header.range.high, ..checked }, right_hop);
        } else if self.config.has(Safeguard::CheckHints) {
            self.send(address, Message::Listed(Listing { level: checked.level, low: range.low, version, parent }));
        } else {
            self.send(address, Message::Registered);
        }
        self.start_hand_over_if_needed();
    }

    fn list_node(&mut self, Registration { node, splitter }: &Registration, own_range: &Range) {
        let Some(Node { content: Content::Index(entries), .. }) = self.node() else { return };
        // Slide 29 enters a split as a triplet (splitter, Cm, new node), which may be out of date.
        let left =
            entries.find_entry_before(&node.range.low).filter(|_| !self.config.has(Safeguard::OrderFreeRegistration));
        if let Some(left) = left {
            self.log(Change::List(Iam::new(*splitter, Range::new(&left.range.low, &node.range.low))));
        }
        let clipped = node.range.intersection(own_range).filter(|_| node.version == RangeVersion::INITIAL);
        self.log(Change::List(clipped.map_or_else(|| node.clone(), |range| Iam::new(node.address, range))));
    }

    /// A late acknowledgement may be for an earlier range, or for a former node of this server.
    pub(super) fn on_listed(&mut self, Listing { level, low, version, parent }: Listing) {
        if self
            .node()
            .is_some_and(|node| (node.header.level, &node.header.range.low, node.version) == (level, &low, version))
        {
            self.on_registered(parent);
        }
    }

    pub(super) fn on_registered(&mut self, parent: ServerId) {
        if self.node().is_some_and(|node| node.registering) {
            self.log(Change::Registered(parent));
            self.cancel_timer(Timer::Register);
        }
    }
}

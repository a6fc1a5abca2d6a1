//! Forwards a request, or the part of one, that lies outside a server's range.

use super::{Content, Node, Step};
use crate::machine::Effect;
use crate::rp::directory::Location;
use crate::rp::{Answer, BatchAnswer, Config, Message, PathNode, Query, Reply, Request, RouteDirection, Rp, Variant};
use crate::safeguard::Safeguard;
use crate::types::{Address, ServerId, Value};
use alloc::vec::Vec;

/// The next hop of a message. With no server it is a multicast.
pub(super) type Hop = (Option<ServerId>, RouteDirection);

const MULTICAST: Hop = (None, RouteDirection::Multicast);

/// The hop from `id` of a message that visits each server in turn, unless it has visited all since `start`.
pub(super) fn continue_seek(config: &Config, id: ServerId, start: ServerId) -> Option<Hop> {
    let distance = |server: ServerId| server.0.wrapping_sub(start.0);
    let next = config.list_servers_from(u64::from(id.0) + 1).next().filter(|&next| distance(next) > distance(id))?;
    Some((Some(next), RouteDirection::Seek(start)))
}

/// The hop from `id` to its parent hint.
pub(super) fn climb(config: &Config, id: ServerId, parent: ServerId) -> Option<Hop> {
    if config.retired.contains(&parent) {
        continue_seek(config, id, id)
    } else {
        Some((Some(parent), RouteDirection::Up))
    }
}

impl Step<'_> {
    pub(super) fn on_request(&mut self, request: Request) {
        let id = self.server.id;
        let config = self.config;
        let Some(node) = self.server.store.node().filter(|node| !self.has_followed_stale_hint(&request, node)) else {
            return self.forward_stray_request(request);
        };
        let is_bucket = matches!(node.content, Content::Bucket(_));
        let is_all_own = is_bucket && request.query.lies_in(&node.header.range);
        if !is_all_own && request.direction != RouteDirection::Multicast && request.hops < config.hop_limit() {
            forward_request(&request, id, node, config, &mut |query, hop| {
                let path = extend_path(&request, id, node, config);
                self.effects.push(build_forward_effect(Request { query, path, ..request }, hop));
            });
        }
        if !is_bucket || !is_all_own && !request.query.overlaps(&node.header.range) {
            return;
        }
        let path = extend_path(&request, id, node, config);
        let own = if is_all_own { Some(request.query) } else { request.query.within(&node.header.range) };
        if let Some(mut answer) = own.and_then(|query| self.serve(request.id, query)) {
            let mut send = |answer, path| {
                let reply = Message::Reply(Reply { id: request.id, answer, path });
                self.effects.push(Effect::Send(Address::Client(request.client), reply));
            };
            while let Answer::Batch(batch) = &mut answer
                && let Some(page) = take_full_page(batch, config)
            {
                send(Answer::Batch(page), path.clone());
            }
            send(answer, path);
        }
        self.start_hand_over_if_needed();
    }

    /// Whether `request` was meant for a former node of this server. Accepting it could send it round a cycle.
    fn has_followed_stale_hint(&self, request: &Request, node: &Node) -> bool {
        let is_checked = self.server.store.has_vacated() && self.config.has(Safeguard::CheckHints);
        let Some(sender) = request.path.last().filter(|_| is_checked) else { return false };
        let header = &node.header;
        match request.direction {
            RouteDirection::Up => header.level <= sender.level,
            RouteDirection::Down => {
                let is_right_sibling = header.level == sender.level && header.range.low >= sender.node.range.high;
                let [below, _] = header.range.outside();
                request.query.overlaps(&below) || !(header.level < sender.level || is_right_sibling)
            }
            RouteDirection::Multicast | RouteDirection::Seek(_) => false,
        }
    }

    /// The next hop of a message for a node that this server does not have. One on its way down is dropped, since the
    /// stale entry that it has followed is being replaced.
    pub(super) fn find_stray_hop(&self, direction: RouteDirection) -> Option<Hop> {
        let id = self.server.id;
        let is_former_node = self.server.store.has_vacated() && self.config.has(Safeguard::ForwardStrays);
        match (direction, self.config.variant) {
            (RouteDirection::Seek(start), _) => continue_seek(self.config, id, start),
            (RouteDirection::Up, Variant::C) if is_former_node => Some(MULTICAST),
            (RouteDirection::Up, Variant::S) if is_former_node => continue_seek(self.config, id, id),
            _ => None,
        }
    }

    fn forward_stray_request(&mut self, request: Request) {
        if let Some(hop) = self.find_stray_hop(request.direction).filter(|_| request.hops < self.config.hop_limit()) {
            self.effects.push(build_forward_effect(request, hop));
        }
    }
}

fn build_forward_effect(request: Request, (to, direction): Hop) -> Effect<Rp> {
    let message = Message::Request(Request { direction, hops: request.hops + 1, ..request });
    match to {
        Some(to) => Effect::Send(Address::Server(to), message),
        None => Effect::Multicast(message),
    }
}

/// Removes the first values of `answer`, if they do not all fit one page.
fn take_full_page(answer: &mut BatchAnswer, config: &Config) -> Option<BatchAnswer> {
    let get_size = |(_, value): &(_, Option<Value>)| value.as_ref().map_or(0, |value| value.bytes().len());
    let count = config.limits.page.count_fitting(answer.values.iter().map(get_size));
    (count < answer.values.len())
        .then(|| BatchAnswer { values: answer.values.drain(..count).collect(), ..BatchAnswer::default() })
}

/// Slide 17 for RP\*C; slides 31 to 36 for RP\*S.
fn forward_request(
    request: &Request,
    id: ServerId,
    node: &Node,
    config: &Config,
    forward: &mut impl FnMut(Query, Hop),
) {
    let header = &node.header;
    let goes_right = request.direction == RouteDirection::Down && config.has(Safeguard::SiblingLinks);
    let [below, above] = header.range.outside();
    for (side, sibling) in [(below, None), (above, header.right.filter(|_| goes_right))] {
        let Some(misrouted) = request.query.within(&side) else { continue };
        let hop = match (config.variant, request.direction) {
            (Variant::N, _) => None,
            (Variant::C, _) => Some(MULTICAST),
            (Variant::S, RouteDirection::Seek(start)) => continue_seek(config, id, start),
            (Variant::S, _) if sibling.is_some() => Some((sibling, RouteDirection::Down)),
            (Variant::S, _) => header.parent.and_then(|parent| climb(config, id, parent)),
        };
        if let Some(hop) = hop {
            forward(misrouted, hop);
        }
    }
    if let (Content::Index(entries), Some(covered)) = (&node.content, request.query.within(&header.range)) {
        // A gap belongs to a node that has yet to register, which its left sibling leads to.
        entries.locate(covered, &mut |part, location| {
            if let Location::Listed(child) | Location::After(Some(child)) = location {
                forward(part, (Some(child), RouteDirection::Down));
            }
        });
    }
}

/// Adds a node to a request's IA-tree, and drops the first nodes if it grows too large.
fn extend_path(request: &Request, id: ServerId, node: &Node, config: &Config) -> Vec<PathNode> {
    let limit = config.limits.iams;
    let entries = match &node.content {
        Content::Bucket(_) => Vec::new(),
        Content::Index(entries) => entries.list_entries_around(&request.query.get_first_bound(), limit / 2).collect(),
    };
    let mut path: Vec<PathNode> = request.path.iter().filter(|old| old.node.address != id).cloned().collect();
    path.push(PathNode { level: node.header.level, node: node.build_iam(id), entries });
    while path.iter().map(|path_node| 1 + path_node.entries.len()).sum::<usize>() > limit {
        path.remove(0);
    }
    path
}

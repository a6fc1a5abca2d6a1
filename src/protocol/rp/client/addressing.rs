//! Where a client sends a request.

use super::{Client, Step};
use crate::machine::Effect;
use crate::rp::{Config, Message, Query, Request, RouteDirection, Rp, Variant};
use crate::types::{Address, ClientId, RequestId, ServerId};
use alloc::vec::Vec;

impl Step<'_> {
    /// Slides 10, 16, 31 and 34: by unicast where the image has an address, or else by multicast.
    pub(super) fn send(&mut self, id: RequestId, query: Query) {
        let Client { id: client, image, .. } = &self.client;
        image.address(query, &mut |part, server| {
            self.effects.push(build_send_effect(self.config, id, *client, part, server));
        });
    }

    /// Slides 11 and 34: a range query starts as one multicast, except in RP\*S.
    pub(super) fn send_range(&mut self, id: RequestId, query: Query) {
        if self.config.variant != Variant::S || self.config.multicast_ranges {
            self.effects.push(build_send_effect(self.config, id, self.client.id, query, None));
        } else {
            self.send(id, query);
        }
    }
}

fn build_send_effect(
    config: &Config,
    id: RequestId,
    client: ClientId,
    query: Query,
    server: Option<ServerId>,
) -> Effect<Rp> {
    let hop = server.and_then(|server| match config.variant {
        _ if !config.retired.contains(&server) => Some((server, RouteDirection::Up)),
        Variant::S => config.list_servers_from(server.0.into()).next().map(|next| (next, RouteDirection::Seek(next))),
        Variant::N | Variant::C => None,
    });
    let direction = hop.map_or(RouteDirection::Multicast, |(_, direction)| direction);
    let request = Message::Request(Request { id, client, query, direction, hops: 0, path: Vec::new() });
    match hop {
        Some((server, _)) => Effect::Send(Address::Server(server), request),
        None => Effect::Multicast(request),
    }
}

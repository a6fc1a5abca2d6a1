//! Reconstructs the sequence of states that leads to a node, silent states included.

use super::engine::{AntichainSearch, Discovery};
use super::store::NodeId;
use crate::space::traits::RouteTarget;
use crate::storage::interner::Code;

/// Consecutive states are one step of the reduced system apart. The first is an initial state.
pub type Route = Vec<Vec<Code>>;

impl AntichainSearch {
    /// Returns `None` if an expansion does not reproduce its successor.
    pub(super) fn find_route(&mut self, last: NodeId) -> Option<Route> {
        let get_parent = |&node: &NodeId| Some(self.store.get_info(node).parent).filter(|&it| it != NodeId::NONE);
        let mut nodes = Vec::from_iter(std::iter::successors(Some(last), get_parent));
        nodes.reverse();
        let expander = &mut self.workers[0].expander;
        let mut route = vec![self.store.get_state(nodes[0]).to_vec()];
        for pair in nodes.windows(2) {
            let target = self.store.get_state(pair[1]);
            let mut successors = Vec::new();
            expander.expand(self.store.get_state(pair[0]), &mut successors, None).ok()?;
            let index = successors.chunks_exact(target.len()).position(|successor| successor == target)?;
            route.extend(expander.get_silent_route(RouteTarget::Successor(index)));
            route.push(target.to_vec());
        }
        Some(route)
    }

    pub fn find_route_to_discovery(&mut self, Discovery { node, is_healed }: Discovery) -> Option<Route> {
        let mut route = self.find_route(node)?;
        if is_healed {
            let mut healed = self.store.get_state(node).to_vec();
            self.workers[0].expander.heal(&mut healed);
            route.push(healed);
        }
        Some(route)
    }

    /// The route to the state, in the silent closure of `node`, in which the model fails.
    pub fn find_route_to_error(&mut self, node: NodeId, is_in_step: bool) -> Option<Route> {
        let mut route = self.find_route(node)?;
        let expander = &mut self.workers[0].expander;
        if is_in_step && expander.expand(self.store.get_state(node), &mut Vec::new(), None).is_err() {
            route.extend(expander.get_silent_route(RouteTarget::Error));
        }
        Some(route)
    }
}

//! Enumerates the states that healing can lead to, which are the initial states of the liveness pass.
//!
//! # Soundness
//!
//! If healing is fair, every fair run heals, and only its suffix from there decides whether a goal is reached.
//! Healing empties the network and resets the budgets, so its result depends only on the actor states and the
//! history. Those are exactly the combinations of each maximal node's actor states under silent steps. A goal may
//! have become pending before healing, so the liveness pass assumes that it is pending in every healed state, and
//! confirms a violation by replaying it on the model.

use super::engine::{AntichainSearch, JOB_LEN};
use super::routes::Route;
use super::store::NodeId;
use crate::failure::Cause;
use crate::limits::monitor::Poller;
use crate::search::abort::Abort;
use crate::space::traits::{MonotoneExpander, RouteTarget};
use crate::storage::interner::{Code, Interner};
use crate::storage::mutex::lock;
use crate::storage::parallel;
use crate::storage::products::{Product, expand_products};
use hashbrown::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Mutex;

impl AntichainSearch {
    fn list_maximal_nodes(&self) -> Vec<NodeId> {
        let is_root = |&id: &NodeId| self.store.get_info(id).is_maximal && !self.store.get_info(id).is_outside;
        (0..self.store.id_bound().0).map(NodeId).filter(is_root).collect()
    }

    /// The distinct healed states. The code in `erased_slot` is replaced by 0.
    pub fn list_healed_states(&mut self, erased_slot: Option<usize>, poller: &Poller) -> Result<Vec<Vec<Code>>, Abort> {
        let code_sets = Interner::<Box<[Code]>>::default();
        let products = self.collect_products(erased_slot, &code_sets, poller)?;
        Ok(expand_products(products, &code_sets, self.goals.max_states, poller)?)
    }

    fn collect_products(
        &mut self,
        erased_slot: Option<usize>,
        code_sets: &Interner<Box<[Code]>>,
        poller: &Poller,
    ) -> Result<HashSet<Product>, Abort> {
        let nodes = self.list_maximal_nodes();
        let state_count = self.count_states();
        let depth = self.get_depth();
        let monitor = poller.monitor;
        let store = &self.store;
        let products = Mutex::new(HashSet::new());
        let mut workers =
            Vec::from_iter(self.workers.iter_mut().map(|worker| (worker, HashMap::<Vec<Code>, Code>::new())));
        let jobs = Vec::from_iter(nodes.chunks(JOB_LEN));
        let unfinished = parallel::until_break(&mut workers, &jobs, |(worker, set_ids), job| {
            let mut silent_states = Vec::new();
            let mut codes = Vec::new();
            for &node in *job {
                let mut product = Product::from(store.get_state(node));
                worker.successors.clear();
                let is_stopped = monitor.poll(|| state_count, depth).is_err();
                if is_stopped || worker.expander.expand(&product, &mut worker.successors, None).is_err() {
                    return ControlFlow::Break(());
                }
                silent_states.clear();
                worker.expander.list_silent_states(&mut silent_states);
                worker.expander.heal(&mut product);
                erased_slot.inspect(|&slot| product[slot] = Code(0));
                for (slot, code) in product.iter_mut().enumerate() {
                    codes.clear();
                    codes.extend(
                        silent_states.iter().filter(|state| state.0 == slot).map(|state| state.1).chain([*code]),
                    );
                    codes.sort_unstable();
                    *code = *set_ids.entry_ref(&codes[..]).or_insert_with(|| code_sets.intern_ref(&codes[..]));
                }
                lock(&products).insert(product);
            }
            ControlFlow::Continue(())
        });
        if !unfinished.is_empty() {
            poller.poll()?;
            return Err(Cause::DoesNotReplay.into());
        }
        Ok(std::mem::take(&mut lock(&products)))
    }

    /// A route to a state whose healed successor is `healed`, except in `erased_slot`.
    pub fn find_route_before_healing(
        &mut self,
        healed: &[Code],
        erased_slot: Option<usize>,
        poller: &Poller,
    ) -> Option<Route> {
        let mut key_slots = self.workers[0].expander.list_key_slots();
        key_slots.retain(|&slot| Some(slot) != erased_slot);
        let mut silent_states = Vec::new();
        for node in self.list_maximal_nodes() {
            poller.tick().ok()?;
            let mut state = self.store.get_state(node).to_vec();
            let differing = Vec::from_iter(key_slots.iter().copied().filter(|&slot| state[slot] != healed[slot]));
            let mut find_silent_state = |expander: &mut dyn MonotoneExpander, state: &[Code], slots: &[usize]| {
                expander.expand(state, &mut Vec::new(), None).ok()?;
                silent_states.clear();
                expander.list_silent_states(&mut silent_states);
                let find = |&slot: &usize| silent_states.iter().position(|&it| it == (slot, healed[slot]));
                slots.iter().map(find).collect::<Option<Vec<_>>>()
            };
            if find_silent_state(&mut *self.workers[0].expander, &state, &differing).is_none() {
                continue;
            }
            let mut route = self.find_route(node)?;
            let expander = &mut *self.workers[0].expander;
            for slot in differing {
                let index = find_silent_state(expander, &state, &[slot])?[0];
                route.extend(expander.get_silent_route(RouteTarget::SilentState(index)));
                state.clone_from(route.last()?);
            }
            return Some(route);
        }
        None
    }
}

//! All shortest paths from some nodes to others, in a graph given by its successor function.

use crate::limits::Limit;
use crate::limits::monitor::Poller;
use fixedbitset::FixedBitSet;

/// For each step, in ascending order, the nodes below `len` that lie there on a shortest path from
/// `starts` to a goal.
pub fn find_shortest_paths<I: Iterator<Item = usize>>(
    len: usize,
    starts: impl Iterator<Item = usize>,
    successors: impl Fn(usize) -> I,
    is_goal: impl Fn(usize) -> bool,
    poller: &Poller,
) -> Result<Option<Vec<Vec<usize>>>, Limit> {
    let mut seen = FixedBitSet::with_capacity(len);
    let mut layers = Vec::new();
    let mut layer: Vec<usize> = starts.filter(|&node| !seen.put(node)).collect();
    while !layer.iter().any(|&node| is_goal(node)) {
        let mut next = Vec::new();
        for &node in &layer {
            poller.tick()?;
            next.extend(successors(node).filter(|&successor| !seen.put(successor)));
        }
        if next.is_empty() {
            return Ok(None);
        }
        layers.push(std::mem::replace(&mut layer, next));
    }
    layer.retain(|&node| is_goal(node));
    layers.push(layer);

    let mut on_path = seen;
    on_path.clear();
    for depth in (0..layers.len()).rev() {
        poller.poll()?;
        if depth + 1 < layers.len() {
            layers[depth].retain(|&node| successors(node).any(|next| on_path[next]));
        }
        on_path.extend(layers[depth].iter().copied());
        layers[depth].sort_unstable();
    }
    Ok(Some(layers))
}

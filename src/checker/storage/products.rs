//! Enumerates the states of a union of Cartesian products.

use super::interner::{Code, Interner};
use crate::limits::Limit;
use crate::limits::monitor::Poller;
use hashbrown::HashSet;

/// A set of states: for each slot, the id of a set of codes.
pub type Product = Box<[Code]>;

/// The distinct states of `products`, sorted so that neighbours are similar.
pub fn expand_products(
    mut products: HashSet<Product>,
    code_sets: &Interner<Box<[Code]>>,
    max_states: usize,
    poller: &Poller,
) -> Result<Vec<Vec<Code>>, Limit> {
    // Expanding one slot at a time removes duplicates before they multiply.
    for slot in 0..products.iter().next().map_or(0, |product| product.len()) {
        let mut expanded = HashSet::with_capacity(products.len());
        for mut product in products {
            for &code in code_sets.get(product[slot]) {
                poller.tick()?;
                product[slot] = code;
                expanded.get_or_insert_with(&*product, |product| Product::from(product));
            }
            if expanded.len() > max_states {
                return Err(Limit::States(max_states as u64));
            }
        }
        products = expanded;
    }
    let mut states = Vec::from_iter(products.into_iter().map(Vec::from));
    states.sort_unstable();
    Ok(states)
}

//! Enforces `reads` hints: a condition that reads any other part of the state fails the search.
//!
//! # Soundness
//!
//! A deterministic condition that reads only the hinted part of one state does the same in every state that has this
//! value of the part. The barrier watches each evaluation, and every reachable value is evaluated.

use super::system::ActorSystem;
use crate::property::proposition::Reads;
use crate::storage::page_guard;
use crate::storage::read_barrier::ReadBarrier;

fn is_named(part: &Option<Reads>, reads: &Reads) -> bool {
    match reads {
        Reads::Several(all) => all.iter().any(|reads| is_named(part, reads)),
        Reads::Actor(_) => *part == Some(Reads::Actors),
        _ => part.as_ref() == Some(reads),
    }
}

/// The least hint that includes `reads` and that a barrier can enforce, which needs its fields to be adjacent in memory.
pub fn widen_hint<S: ActorSystem>(reads: &Reads) -> Option<Reads> {
    let fields = S::list_fields();
    let mut widened = reads.clone();
    // A part has several fields, so adding one can extend the range.
    loop {
        let (_, parts) = fields.enclose(|part| is_named(part, &widened));
        let is_closed = parts.iter().all(|part| is_named(part, &widened));
        let mut parts = parts.into_iter().cloned().collect::<Option<Vec<_>>>()?;
        parts.dedup();
        widened = Reads::Several(parts);
        if is_closed {
            return page_guard::IS_SUPPORTED.then_some(widened);
        }
    }
}

/// `reads` is a result of [`widen_hint`].
pub fn create_barrier<S: ActorSystem>(reads: &Reads, template: &S::State) -> std::io::Result<ReadBarrier<S::State>> {
    ReadBarrier::new(template, S::list_fields().enclose(|part| is_named(part, reads)).0)
}

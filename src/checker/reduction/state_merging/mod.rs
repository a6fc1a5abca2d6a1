//! State merging (`state-merging`): proves properties on a Cartesian abstraction of the unreliable network.
//!
//! An actor's states fall into *classes*, by the model's merge key or else by what safety and reachability conditions read.
//! A merged state has a history, fault budgets, and a *summary* for each actor: a set of its states of one class, and
//! a set of messages to it. It stands for every combination of those states, with any subsets of those messages.
//! Merged states with the same classes and history are united, so what the classes omit adds up instead of multiplying.
//! They stay apart if each has a `Separate` message that the other lacks. With an `Undo` message, a summary also has the
//! states that it leads to, and takes their class.
//!
//! # Soundness
//!
//! A summary is closed under the steps that keep its class and record nothing, and each recipient's summary has what
//! those steps send. Every other step leads to a successor that includes its result. Uniting only adds states. So at
//! the fixpoint every reachable state of the unreliable network is within some merged state, whatever the hints are,
//! and by [`crate::api`]'s over-approximation so is every state of a network with budgets. The conditions are
//! evaluated on every combination of a merged state that they can distinguish. Each of their tests of the network is
//! tried both ways, unless no message that was ever sent satisfies it.
//!
//! Only "holds" transfers. A merged state may include combinations that no run reaches, so at a violation or a failure
//! the proof is abandoned, and the model's own search decides.
//!
//! A message that is hinted dead in every state of a summary is dropped; [`validation`] justifies that afterwards.
//! [`cycle_roots`] has the argument for liveness.

mod column;
mod cycle_roots;
mod images;
mod space;
mod steps;
mod summaries;
mod validation;

pub use space::SummarySpace;

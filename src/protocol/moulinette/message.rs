//! The messages of the Moulinette.

use super::digest::{Digests, Shard};
use super::entry::{CopyMetadata, Counter, Incarnation, Incarnations, Item, Page, Version};
use super::entry_page::EntryPage;
use super::store::ReplacementToken;
use super::view::{Epoch, PurgeCount, View};
use crate::types::{Bound, Key, Range, RequestId, ServerId};
use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// A number that its CL never uses twice for one kind of task. An election's, with its initiator, is a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Nonce {
    /// The CL's incarnation.
    pub incarnation: Incarnation,
    /// The boot count of that incarnation.
    pub boot: u64,
    /// The nonces of its kind used since that boot.
    pub count: u64,
}

/// What a census asks. Every answer gives the load.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CensusQuery {
    /// Only the load.
    Load,
    /// How many entries are doubled.
    Doubled,
    /// The digests.
    Digests,
    /// The copies after a bound: in these shards, or in all.
    List(Bound, Option<BTreeSet<Shard>>),
    /// The tombstones after a bound that have been retained long enough.
    Tombstones(Bound),
    /// Store these tombstones, and report the known incarnations.
    Mark(Page<Version>),
    /// Remove these tombstones, which every CL has stored.
    Purge(Page<Version>),
}

/// A CL's answer to a census. What was not asked for is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Answer {
    /// How many entries it holds a copy of.
    pub load: usize,
    /// How many of them have a counter above 1.
    pub doubled: usize,
    /// Its digests.
    pub digests: Digests,
    /// A page of its copies.
    pub listing: Page<CopyMetadata>,
    /// The incarnations that it knows.
    pub incarnations: Incarnations,
    /// It has tombstones. Every answer says so.
    pub has_tombstones: bool,
    /// Its epoch, in every answer.
    pub epoch: Epoch,
}

/// A redundancy round's instruction for one copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Correction {
    /// Release it.
    Release,
    /// Set its counter.
    SetCounter(Counter),
    /// As published: count one more.
    AddOne,
    /// As published: count one less.
    RemoveOne,
}

/// A leader's instruction to a CL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Order {
    /// Offer the doubled entries to these partners, in turn.
    Spread(Vec<ServerId>),
    /// Move this number of entries to a partner.
    Shed(ServerId, usize),
    /// Correct these copies, if they still have these versions.
    Correct(Vec<(Key, Version, Correction)>),
}

/// Why entries are offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Purpose {
    /// They are doubled.
    Dedup,
    /// Their holder is overloaded.
    Balance,
}

/// What a client reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Span {
    /// One key.
    Key(Key),
    /// The first page of a range.
    Range(Range),
    /// The first page of these keys, which are in order.
    Keys(Vec<Key>),
}

/// Which values a report includes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Detail {
    /// All of them.
    Values,
    /// All but those of the keys for which the CL is from second to R-th on the ring. So of any R holders at least one
    /// sends the value, and of those that a put has chosen only one does.
    PrimaryValues,
    /// None.
    Versions,
}

/// A CL's entries in a span.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Report {
    /// The span.
    pub span: Span,
    /// Its copies and stubs there.
    pub page: EntryPage,
    /// Its view.
    pub view: View,
}

/// A request that reads again what it has read before ignores the replies to its earlier attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attempt {
    /// The request.
    pub request: RequestId,
    /// The number of earlier attempts.
    pub number: u32,
}

impl From<RequestId> for Attempt {
    fn from(request: RequestId) -> Self {
        Self { request, number: 0 }
    }
}

/// For which quorums a reply to a replacement or to an added CL counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Readiness {
    /// Its sender is catching up, so it shows only that the sender has logged the request.
    CatchingUp,
    /// Its sender is catching up, and the operator has accepted the loss of its disk.
    LossAccepted,
    /// Its sender is joining, and so has never acknowledged anything.
    Joining,
    /// Its sender knows all that it has acknowledged.
    Serving,
}

/// A scrub asks every CL twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Pass {
    /// The CL starts to watch the keys of which it has no copy.
    Watch,
    /// It confirms that it has had no copy since.
    Confirm,
}

/// An operator's instruction to one CL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Command {
    /// Hand every copy over, and retire.
    Leave,
    /// Catch up from whatever the other CLs have. The token keeps a late duplicate from accepting a later loss.
    AcceptLoss(ReplacementToken),
    /// Delete these keys, if they are known to be lost.
    Clear(Vec<Key>),
}

/// A Moulinette message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Message {
    /// An initiator asks a neighbour to lead.
    Elect(Nonce),
    /// The neighbour accepts, and names the nonce of its next census.
    Volunteer(Nonce, Option<Nonce>),
    /// The initiator appoints the first neighbour that accepted, which leads only if that is still its next census.
    Appoint(Nonce, Option<Nonce>),
    /// A leader's census, with its epoch.
    Ask(Nonce, CensusQuery, Epoch),
    /// A CL's answer.
    Answer(Nonce, Box<Answer>),
    /// A leader's order. With a nonce, its recipient executes it at most once, and never after a later one.
    Order(Option<Nonce>, Order),
    /// Copies for a partner.
    Offer(Nonce, Purpose, Vec<Item>, PurgeCount),
    /// The offered copies that the partner lacked, and now holds.
    Taken(Nonce, Purpose, Vec<(Key, Version)>),
    /// A CL that would drop these copies asks who else holds them.
    Probe(Nonce, Vec<(Key, Version)>),
    /// A peer holds these, and is not releasing them.
    Vouch(Nonce, Vec<Key>, View),
    /// A replacement announces its incarnation, and requests the entries of a range.
    CatchUp(Incarnation, Range),
    /// A peer has logged the incarnation, and answers.
    Supply(Report, Readiness),
    /// From a client, with its epoch if some CL lacks that.
    Read(Attempt, Span, Detail, Option<Box<Epoch>>),
    /// The answer to a read.
    Report(Attempt, Report),
    /// From a client: a put, a revocation or a write-back.
    Write(Attempt, Vec<Item>, PurgeCount),
    /// The CL knows those versions of these keys, or newer ones.
    Written(Attempt, Vec<Key>, Incarnations),
    /// A replacement or an added CL asks its peers to log an incarnation of its id, and to report the highest that
    /// they have.
    Announce(Nonce, Incarnation),
    /// A peer has logged that incarnation or a higher one, and that its CL is a member.
    Announced(Nonce, View, Readiness),
    /// The CL has stored nothing of a write: it is leaving, or the write was read before a purge.
    Refused(Attempt, Epoch),
    /// The recipient's epoch is behind this one.
    Gossip(Epoch),
    /// A CL that is leaving asks who else holds these copies. A peer answers even if it vouches for none.
    HandOver(Nonce, Vec<(Key, Version)>, View),
    /// A CL asks who has a copy of these stubs.
    Inspect(Nonce, Pass, Vec<(Key, Version)>),
    /// The answer to an inspection.
    Inspected {
        /// The nonce of the inspection.
        nonce: Nonce,
        /// Its pass.
        pass: Pass,
        /// The keys of which the peer has had no copy since it began to watch them.
        missing: Vec<Key>,
        /// The peer's boot count. A restart ends a watch.
        boot: u64,
        /// The peer's epoch.
        epoch: Epoch,
    },
    /// From the operator.
    Command(Command),
}

//! The named repairs to the published protocols.

macro_rules! safeguards {
    ($($variant:ident $name:literal $summary:literal)*) => {
        /// A repair to a published protocol. With all of them off, a machine follows the source.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Safeguard {
            $(#[doc = $summary] $variant,)*
        }

        impl Safeguard {
            /// Every safeguard.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name used in commands and files.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What it does, in a sentence.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }
        }
    };
}

safeguards! {
    CutBeforeCopy "cut-before-copy" "A splitting node stops serving its upper half before it sends it."
    ReserveSpare "reserve-spare" "A spare durably reserves itself for one split, and takes part in no other."
    OneSparePerSplit "one-spare-per-split" "Only the first spare to answer an offer gets the hand-over."
    InstallOnce "install-once" "A server that has installed a hand-over ignores it when it comes again."
    RecheckOverfull "recheck-overfull" "A split is abandoned if deletes have left the bucket no longer overfull."
    FreeSpares "free-spares" "A spare that asks about a split that has ended gets an abort, and is free again."
    ResendHandOver "resend-hand-over" "Both sides of a split ask again until it ends."
    RetryRequests "retry-requests" "A client asks again until it has an answer."
    ExactlyOnce "exactly-once" "A bucket keeps each caller's last result, and answers a retry with it."
    CopyCallers "copy-callers" "A split hands over the whole table of callers."
    SaveRefusals "save-refusals" "A refused write is a saved result too, so a late copy of it cannot succeed."
    Tickets "tickets" "A write that is older than the last evicted caller is not run."
    ClipPages "clip-pages" "A range query accepts records only for what it has not covered yet."
    MergeIams "merge-iams" "An RP*C image keeps each bucket's smallest range, whatever the order of IAMs."
    MergeIaTrees "merge-ia-trees" "An RP*S image keeps each node's smallest range, level by level."
    SiblingLinks "sibling-links" "A request on its way down that misses goes right, never up again."
    PassRegistrationRight "pass-registration-right" "An index node passes on a registration that it no longer covers."
    OrderFreeRegistration "order-free-registration" "A registration speaks only for the new node, not for its splitter."
    ResendRegistration "resend-registration" "A new node registers again until the index answers."
    ReleaseCopies "release-copies" "A CL deletes a copy only once R other CLs have vouched that they hold it."
    EnoughVouchers "enough-vouchers" "A releasing CL does not count its own copy among the R."
    CancelOnVouch "cancel-on-vouch" "A CL that vouches for an entry ends its own release of it."
    YieldToLower "yield-to-lower" "Of two CLs that release one entry, only the higher yields."
    ReleaseNonces "release-nonces" "A vouch counts only for the attempt that asked for it."
    ReleaseVersions "release-versions" "A stale copy vouches for nothing, and a newer version ends a release."
    DurableNonces "durable-nonces" "Terms and nonces never repeat, even after a restart."
    LeadAlone "lead-alone" "A CL whose election nobody answers leads itself."
    CountHolders "count-holders" "Redundancy counts the holders of the newest version, and sets counters outright."
    WholeCensus "whole-census" "Samples of n CLs follow each other until every CL has been asked."
    CapAtLive "cap-at-live" "With fewer than R live CLs, redundancy aims at one copy on each."
    RotatePartners "rotate-partners" "Dedup tries every partner in turn, not one at random."
    HalveDifference "halve-difference" "Balance moves half the difference, rounded down."
    UniqueVersions "unique-versions" "A version names its put, so no two puts write the same."
    KeepVersion "keep-version" "A put that is retried keeps the version that it chose."
    WriteBack "write-back" "A read returns a version only once R CLs know it."
    FixedQuorums "fixed-quorums" "A read needs N − R + 1 CLs, however long the others are silent."
    Tombstones "tombstones" "A revocation is an entry, which is kept and copied like any other."
    Stubs "stubs" "A release leaves the entry's version behind, for reads and late offers to meet."
    CatchUp "catch-up" "A replaced CL answers nothing until it has read the table from N − R + 1 others."
    Incarnations "incarnations" "A client discards the replies that a CL sent before it was replaced."
    CopyRareVersions "copy-rare-versions" "A replacement keeps a copy, not a stub, of a version that fewer than R CLs know."
    RestoreCopies "restore-copies" "A replacement fetches every entry that has fewer than R copies before it serves."
    VoucherIncarnations "voucher-incarnations" "A release does not count the vouch of a CL that has since been replaced."
    LoggedIncarnations "logged-incarnations" "A replacement derives its incarnation from its peers' logs, not from a clock."
    TargetedRetries "targeted-retries" "A write is resent to the same CLs, and then to one more at a time, not to all."
    OrdersOnce "orders-once" "A CL acts on an order or an appointment once, and on an order only until the next census of its round."
    CheckEveryTicket "check-every-ticket" "A write that is older than the last evicted caller is not run, even if its caller is in the table again."
    MergeEmpty "merge-empty" "An empty node merges with a neighbour, which frees a server."
    HoldRange "hold-range" "A node that is reserved to absorb its right neighbour does not split until it has."
    RememberHandOvers "remember-hand-overs" "A server remembers the hand-overs that it has installed, even after it becomes a spare again."
    RangeVersions "range-versions" "A merge raises the range's version, so that images and the index accept the wider range."
    ReuseSpares "reuse-spares" "A node that has found no spare searches again."
    ForwardStrays "forward-strays" "A server that has given up its node passes on the requests that stale images send it."
    CheckHints "check-hints" "A request or registration that follows a stale pointer of the RP*S index is not accepted at the wrong level."
    SplitWhileLeaving "split-while-leaving" "An overfull node that is leaving still splits, since its neighbour may have no room for all of it."
    AnnounceJoin "announce-join" "An added CL accepts nothing until R others have logged that it is a member."
    SameEpoch "same-epoch" "A quorum counts only replies that know the same members and purges."
    FreezeLeaver "freeze-leaver" "A CL that is leaving acknowledges no write."
    HandOverCopies "hand-over-copies" "A CL retires only once R others have vouched for each of its copies."
    CollectTombstones "collect-tombstones" "Leaders purge tombstones, with the stubs and stale copies of their keys."
    MarkEverywhere "mark-everywhere" "A tombstone is purged only once every CL has logged it."
    PinTombstones "pin-tombstones" "A tombstone whose collection may have begun is never replaced by a stub."
    PurgeFence "purge-fence" "A CL refuses an old version that was read before its last purge."
    VersionFloor "version-floor" "A new version outranks every tombstone that may have been purged."
    ScrubStubs "scrub-stubs" "A CL looks for a copy of each stub that may have none, and `status` reports those that it cannot find."
    WatchCopies "watch-copies" "A key is declared lost only if no CL gains a copy of it between two passes."
    AskLeavers "ask-leavers" "A collection round also asks the CLs that are leaving, and so learns that they have retired."
    RecountPeers "recount-peers" "A replacement stops waiting for a quorum once its last peer has retired."
    ScrubBeforeLeaving "scrub-before-leaving" "A CL that may be the only one to know of a lost key does not leave."
}

/// The safeguards that are on. The default is all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Safeguards {
    off: u128,
}

impl Safeguards {
    /// The hardened protocols.
    pub const ALL: Self = Self { off: 0 };
    /// The protocols that wrote format 1 traces and recordings: every later safeguard is off.
    pub const FORMAT_1: Self = Self { off: Self::NONE.off & !((2 << Safeguard::CopyRareVersions as u32) - 1) };
    /// The published protocols.
    pub const NONE: Self = Self { off: (1 << Safeguard::ALL.len()) - 1 };

    /// This set, with `safeguard` turned off.
    #[must_use]
    pub fn without(self, safeguard: Safeguard) -> Self {
        Self { off: self.off | 1 << safeguard as u32 }
    }

    /// Whether `safeguard` is on.
    pub fn has(self, safeguard: Safeguard) -> bool {
        self.off & 1 << safeguard as u32 == 0
    }

    /// The safeguards that are off.
    pub fn disabled(self) -> impl Iterator<Item = Safeguard> {
        Safeguard::ALL.iter().copied().filter(move |&safeguard| !self.has(safeguard))
    }
}

//! Every property's name and statement.

/// The three kinds of property.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Holds in every state.
    Safety,
    /// Holds of every fair run, once faults stop.
    Liveness,
    /// Holds in some state: the scenario does what it is for.
    Reachability,
}

impl Kind {
    /// The kind, as a word.
    pub fn name(self) -> &'static str {
        match self {
            Self::Safety => "safety",
            Self::Liveness => "liveness",
            Self::Reachability => "reachability",
        }
    }
}

/// A property that is not built in.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CustomProperty {
    /// The name used in commands and files.
    pub name: &'static str,
    /// Its kind.
    pub kind: Kind,
    /// Its statement.
    pub statement: &'static str,
}

macro_rules! properties {
    ($($kind:ident { $($variant:ident $name:literal $statement:literal)* })*) => {
        /// Something that a check decides.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Property {
            $($(#[doc = $statement] $variant,)*)*
            /// One that a scenario file defines.
            Custom(&'static CustomProperty),
        }

        impl Property {
            /// Every built-in property.
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            /// The name used in commands and files.
            pub fn name(self) -> &'static str {
                match self { $($(Self::$variant => $name,)*)* Self::Custom(it) => it.name }
            }

            /// Its statement, in a sentence.
            pub fn statement(self) -> &'static str {
                match self { $($(Self::$variant => $statement,)*)* Self::Custom(it) => it.statement }
            }

            /// Its kind.
            pub fn kind(self) -> Kind {
                match self { $($(Self::$variant)|* => Kind::$kind,)* Self::Custom(it) => it.kind }
            }
        }
    };
}

properties! {
    Safety {
        OneOwner "one-owner" "Every key belongs to exactly one active bucket or one hand-over, and no range is empty."
        RecordsInRange "records-in-range" "Every record lies in its bucket's range."
        NoLostWrite "no-lost-write" "No acknowledged write is lost."
        WritesRunOnce "writes-run-once" "No write takes effect twice."
        Linearizable "linearizable" "Single-key requests are linearizable."
        ExpectedResults "expected-results" "Every request has one of the results that the scenario lists for it."
        ImageNamesHolders "image-names-holders" "An image never names a node that never held the key."
        ImageNeverRegresses "image-never-regresses" "An image never replaces an entry with an older one, repeats a bound or loses +∞."
        ScanNoRepeats "scan-no-repeats" "A range query returns each key at most once."
        ScanValuesReal "scan-values-real" "A range query returns only values that their keys had during the query."
        ScanComplete "scan-complete" "A deterministic range query returns every key that was present throughout."
        PagesBounded "pages-bounded" "No reply, and no chunk of a hand-over, exceeds the limits on its size."
        IndexCovers "index-covers" "Each level of the index covers the keys with no gap or overlap, counting registrations under way."
        RoutesBounded "routes-bounded" "Every route ends in fewer hops than twice the number of servers."
        NoMulticast "no-multicast" "RP*S sends no multicast, unless multicast ranges are asked for."
        OneLeaderPerTerm "one-leader-per-term" "A term has at most one leader."
        CopiesKept "copies-kept" "No round takes an entry below min(R, the copies that it had)."
        EntrySurvives "entry-survives" "No round deletes the last copy of an entry."
        Durability "durability" "Every acknowledged write and every preloaded entry has a copy on a live disk."
        StatusTruthful "status-truthful" "If `status` says that every key is served and k disks can be lost, every acknowledged write is still read after any k losses."
        CommandsTruthful "commands-truthful" "`remove-node` is done once the node has retired and no sooner, and refuses exactly when no server has room for its node, or fewer than R CLs would serve. When `recover` is done, no CL is catching up, and every key has a copy. `status` reports no problem in a healthy table, and does not understate the disks that it can lose."
        LossIsLoud "loss-is-loud" "However many disks are lost, a key is read correctly or not at all, until the operator accepts the loss of R of its copies."
        DeletesAreFinal "deletes-are-final" "Once a tombstone is purged, no CL has an older value of its key."
        CopiesBounded "copies-bounded" "No entry is ever on more than `max_copies` CLs."
    }
    Liveness {
        RequestsAnswered "requests-answered" "Every single-key request is answered."
        ScansEnd "scans-end" "Every range query terminates."
        SplitsEnd "splits-end" "Every split and merge ends, and leaves no server reserved."
        ServersReclaimed "servers-reclaimed" "In the end every empty node has merged with its neighbour, and every server that leaves is a free spare."
        NodesRegistered "nodes-registered" "Every new bucket and index node is registered in the index."
        ImageConverges "image-converges" "A client that keeps asking stops making addressing errors."
        LeaderElected "leader-elected" "Whenever no CL leads, one is elected."
        CopiesConverge "copies-converge" "Each entry ends on min(R, live) CLs, with equal versions and counters of 1."
        LoadsEven "loads-even" "The loads of the live CLs end up differing by at most 1."
        TableRests "table-rests" "In the end no order is given, and no copy moves."
        ReplacementServes "replacement-serves" "A replaced CL catches up, and answers again."
        MembershipSettles "membership-settles" "An added CL joins, and one that the operator removes retires."
        RecoveryEnds "recovery-ends" "Once the operator accepts every loss, `recover` ends, and `status` says that every key is served."
        TombstonesCollected "tombstones-collected" "In the end no CL has an entry for a deleted key."
    }
    Reachability {
        Split "split" "A bucket splits."
        Redirect "redirect" "A server passes a request on."
        Retry "retry" "A client waits with nothing in flight, and so has to retry."
        RequestDuringSplit "request-during-split" "A single-key request is in flight during a hand-over."
        ScanDuringSplit "scan-during-split" "A range query is in flight during a hand-over."
        ConcurrentSplits "concurrent-splits" "Two nodes are overfull or handing over at once."
        SplitAborted "split-aborted" "A reserved spare gets an abort, because it is not needed."
        SecondWindow "second-window" "A hand-over takes more than one window of chunks."
        TruncatedPage "truncated-page" "A bucket's share of a range takes more than one page."
        Eviction "eviction" "A bucket forgets a caller."
        OutcomeUnknown "outcome-unknown" "A write is answered with \"outcome unknown\"."
        FileFull "file-full" "A write is refused because no spare is left."
        ScanMissesKey "scan-misses-key" "A probabilistic range query misses a key that was present throughout."
        IndexSplit "index-split" "An index node splits."
        NewRoot "new-root" "A root makes itself a parent."
        SiblingHop "sibling-hop" "A request reaches a bucket through its left sibling."
        RegistrationMoves "registration-moves" "A registration reaches an index node that no longer covers it."
        RequestToIndex "request-to-index" "A client sends a request straight to an index node."
        Merge "merge" "A bucket merges into its left neighbour."
        IndexMerge "index-merge" "An index node merges into its left neighbour."
        ServerReused "server-reused" "A server that has given up a node gets another."
        Seek "seek" "A request goes from server to server, because its pointer was stale."
        TwoLeaders "two-leaders" "Two CLs lead at once."
        Release "release" "A CL vouches for a copy that another would drop."
        SurplusCopy "surplus-copy" "An entry's counters add up to more than R."
        SecondPage "second-page" "A census takes more than one page."
        NarrowedCensus "narrowed-census" "A census lists only the shards whose digests have changed."
        StubRead "stub-read" "A CL answers a read with a stub."
        ReadWritesBack "read-writes-back" "A read writes back a version that fewer than R CLs know."
    }
}

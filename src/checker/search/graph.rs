//! The state graph, stored in the edge logs of the search's threads.

use crate::limits::Limit;
use crate::limits::monitor::Poller;
use crate::property::proposition::{PropositionSet, PropositionTest};
use crate::space::traits::Label;
use crate::storage::store::{Span, StateId};

/// The flags and labels of a state.
#[derive(Clone, Copy)]
pub struct Node {
    /// The out-degree, below three flag bits.
    head: u32,
    /// Two bits for each claim: its trigger holds, its goal holds.
    marks: u32,
}

impl Node {
    const OPEN: u32 = 1 << 31;
    const MAY_STUTTER: u32 = 1 << 30;
    const MUST_LEAVE: u32 = 1 << 29;
    const UNEXPANDED: Self = Self { head: Self::OPEN, marks: 0 };

    /// `holding` is `None` for an unexpanded state. `steps` excludes self-loops.
    #[inline]
    pub fn new(
        holding: Option<PropositionSet>,
        claims: &[(PropositionTest, PropositionTest)],
        steps: &[Label],
    ) -> Self {
        let Some(holding) = holding else { return Self::UNEXPANDED };
        let mark = |marks: u32, (trigger, goal): &(PropositionTest, PropositionTest)| {
            marks << 2 | u32::from(trigger.passes(holding)) << 1 | u32::from(goal.passes(holding))
        };
        let may_stutter = !steps.iter().any(|label| label.is_binding());
        let must_leave = steps.iter().any(|label| label.forces_leaving());
        Self {
            head: steps.len() as u32
                | (u32::from(may_stutter) * Self::MAY_STUTTER)
                | (u32::from(must_leave) * Self::MUST_LEAVE),
            marks: claims.iter().rev().fold(0, mark),
        }
    }

    /// `marks` has, for each claim, whether its trigger and its goal hold.
    pub fn from_marks(marks: impl DoubleEndedIterator<Item = [bool; 2]>, degree: usize, may_stutter: bool) -> Self {
        let push = |bits: u32, [trigger, goal]: [bool; 2]| bits << 2 | u32::from(trigger) << 1 | u32::from(goal);
        Self { head: degree as u32 | (u32::from(may_stutter) * Self::MAY_STUTTER), marks: marks.rev().fold(0, push) }
    }

    fn degree(self) -> usize {
        (self.head % Self::MUST_LEAVE) as usize
    }

    /// The state was not expanded.
    pub fn is_open(self) -> bool {
        self.head & Self::OPEN != 0
    }

    /// No single step forces a fair run to leave the state.
    pub fn may_stutter(self) -> bool {
        self.head & Self::MAY_STUTTER != 0
    }

    /// Every fair run leaves the state's strongly connected component.
    pub fn must_leave(self) -> bool {
        self.head & Self::MUST_LEAVE != 0
    }

    pub fn meets_goal(self, claim: usize) -> bool {
        self.marks >> (2 * claim) & 1 != 0
    }

    pub fn is_triggered(self, claim: usize) -> bool {
        self.marks >> (2 * claim) & 2 != 0
    }
}

/// One thread's log: for each state, its node in two words and then its targets.
#[derive(Default)]
pub struct EdgeLog {
    pub words: Vec<u32>,
    pub spans: Vec<Span>,
}

impl EdgeLog {
    pub fn append(&mut self, span: Span, nodes: &[Node], mut targets: &[StateId]) {
        self.spans.push(span);
        for node in nodes {
            let own;
            (own, targets) = targets.split_at(node.degree());
            self.words.extend([node.head, node.marks]);
            self.words.extend(own.iter().map(|id| id.0));
        }
    }
}

pub struct Graph {
    logs: Vec<Vec<u32>>,
    /// Each state's log index and offset. Zero refers to an unexpanded node.
    offsets: Vec<u64>,
    all_marks: u32,
}

const OFFSET_BITS: u32 = 48;

impl Graph {
    pub fn new(logs: Vec<EdgeLog>, id_bound: usize, poller: &Poller) -> Result<Self, Limit> {
        let unexpanded = vec![Node::UNEXPANDED.head, Node::UNEXPANDED.marks];
        let mut graph = Self { logs: vec![unexpanded], offsets: vec![0; id_bound], all_marks: 0 };
        for log in logs {
            let mut offset = 0;
            for id in log.spans.iter().flat_map(|span| span.ids()) {
                poller.tick()?;
                graph.offsets[id.index()] = (graph.logs.len() as u64) << OFFSET_BITS | offset as u64;
                let node = Node { head: log.words[offset], marks: log.words[offset + 1] };
                graph.all_marks |= node.marks;
                offset += 2 + node.degree();
            }
            graph.logs.push(log.words);
        }
        Ok(graph)
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    #[inline]
    fn record(&self, id: StateId) -> &[u32] {
        let packed = self.offsets[id.index()];
        &self.logs[(packed >> OFFSET_BITS) as usize][(packed % (1 << OFFSET_BITS)) as usize..]
    }

    #[inline]
    pub fn node(&self, id: StateId) -> Node {
        let record = self.record(id);
        Node { head: record[0], marks: record[1] }
    }

    /// The successors of `id`, other than itself.
    #[inline]
    pub fn targets(&self, id: StateId) -> &[u32] {
        &self.record(id)[2..][..self.node(id).degree()]
    }

    pub fn is_ever_triggered(&self, claim: usize) -> bool {
        Node { head: 0, marks: self.all_marks }.is_triggered(claim)
    }
}

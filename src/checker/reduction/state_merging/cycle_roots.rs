//! Selects the actor states from which the liveness pass starts, so that their product stays small.
//!
//! # Soundness
//!
//! By [`crate::reduction::irreversible_steps`], a fair run that violates a liveness property takes only reversible steps
//! in the limit. If choices are fair too, it is idle infinitely often, or ends so. It is enough to start from one such
//! idle state, in which an actor has no open choice. Nor has it a strongly fair timer that is irreversible throughout
//! its component, since that timer would fire.
//!
//! The limit delivers only *recurrent* messages: those that reversible steps derive from timers and choices. An actor
//! whose component is a single state never leaves it. So another such state can stand in for it, if no liveness
//! condition distinguishes the two, and they react alike to their timers and to every recurrent message. And a
//! combination of such states is left out if a strongly fair timer starts a chain of deliveries that ends irreversibly.

use super::images::sort_and_dedup;
use super::steps::{StepTable, Transition};
use crate::limits::monitor::Poller;
use crate::property::claim::Fairness;
use crate::reduction::hints::{InputKind, LocalStep, StepOutput};
use crate::reduction::irreversible_steps::{find_components, get_fairness};
use crate::space::actor::equivalence::Classifier;
use crate::space::actor::inbox::InputId;
use crate::space::actor::system::StepKind;
use crate::space::merged::{Inconclusive, LocalComponents};
use crate::storage::interner::{Code, Interner};
use crate::storage::products::Product;
use hashbrown::{HashMap, HashSet};

/// Bounds the chains of deliveries that are followed, since each step may branch.
const MAX_CHAIN_LEN: usize = 8;

pub struct Roots<'a> {
    table: &'a StepTable,
    /// For each actor and each of its states, the root that stands for it, if it needs one.
    representatives: Vec<Vec<Option<Code>>>,
    /// The roots that are components of their own, each with what its strongly fair timers send.
    fixed: HashMap<(usize, Code), Vec<(usize, InputId)>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Behaviour<'a> {
    Ignores,
    Leaves,
    Loops(&'a StepOutput),
}

fn convert_transition(
    &Transition { actor, source, kind, input, target, ref output }: &Transition,
) -> Option<LocalStep> {
    let kind = match kind {
        StepKind::Deliver => InputKind::Message,
        StepKind::EarlyTimeout => InputKind::Timer,
        StepKind::Choose => InputKind::Choice,
        _ => return None,
    };
    Some(LocalStep { actor, source, target, input, kind, output: output.clone() })
}

fn list_sent(step: &LocalStep) -> impl Iterator<Item = InputId> {
    step.output.sends.iter().map(|&(_, message)| message)
}

fn find_recurrent_messages(reversible: &[&LocalStep]) -> HashSet<InputId> {
    let mut unvisited = Vec::new();
    let mut consequences = HashMap::<InputId, Vec<InputId>>::new();
    for &step in reversible {
        match step.kind {
            InputKind::Message => consequences.entry(step.input).or_default().extend(list_sent(step)),
            InputKind::Timer | InputKind::Choice => unvisited.extend(list_sent(step)),
        }
    }
    let mut recurrent = HashSet::new();
    while let Some(message) = unvisited.pop() {
        recurrent.insert(message);
        unvisited.extend(consequences.remove(&message).into_iter().flatten());
    }
    recurrent
}

pub fn analyze<'a, 't>(
    table: &'t StepTable,
    combinations: impl Iterator<Item: Iterator<Item = &'a [Code]>>,
    classifier: &mut Classifier,
    poller: &Poller,
) -> Result<(LocalComponents, Roots<'t>), Inconclusive> {
    let handlers = table.get_handlers();
    let steps = Vec::from_iter(table.transitions.iter().filter_map(convert_transition));
    let local_counts = Vec::from_iter(table.rows.iter().map(Vec::len));
    let components = find_components(handlers, &local_counts, &steps, combinations, poller)?.ok_or(Inconclusive)?;
    // A message that is always ignored is in no step, but it keeps the system from being idle too.
    let mut inputs =
        HashSet::<_>::from_iter(table.messages.iter().flatten().map(|&message| (StepKind::Deliver, message)));
    inputs.extend(steps.iter().filter(|it| it.kind == InputKind::Choice).map(|it| (StepKind::Choose, it.input)));
    if inputs.iter().any(|&(kind, input)| get_fairness(handlers, kind, input) == Fairness::Unfair) {
        return Err(Inconclusive);
    }
    let is_reversible =
        |actor, source, target| components.get_component(actor, source) == components.get_component(actor, target);
    let reversible = Vec::from_iter(steps.iter().filter(|it| is_reversible(it.actor, it.source, it.target)));
    let recurrent = find_recurrent_messages(&reversible);
    let reversible_timers = reversible.iter().filter(|step| step.kind == InputKind::Timer);
    let reversible_timers: HashSet<_> =
        reversible_timers.map(|it| (components.get_component(it.actor, it.source), it.input)).collect();
    let moving: HashSet<_> =
        reversible.iter().filter(|it| it.source != it.target).map(|it| (it.actor, it.source)).collect();

    let is_strongly_fair = |timer| get_fairness(handlers, StepKind::Timeout, timer) == Fairness::Strong;
    let mut representatives = Vec::new();
    let mut fixed = HashMap::new();
    for (actor, rows) in table.rows.iter().enumerate() {
        let own_recurrent = Vec::from_iter(table.messages[actor].iter().copied().filter(|it| recurrent.contains(it)));
        let mut first_alike = HashMap::new();
        let mut roots = Vec::new();
        for (row, local) in rows.iter().zip((0..).map(Code)) {
            poller.tick()?;
            let Some(local_inputs) = &row.local_inputs else {
                roots.push(None);
                continue;
            };
            let list_inputs = |kind| local_inputs.iter().filter(move |it| it.0 == kind).map(|it| it.1);
            let must_fire = |timer: InputId| {
                table.find_step(local, timer).is_some()
                    && !reversible_timers.contains(&(components.get_component(actor, local), timer))
                    && is_strongly_fair(timer)
            };
            if list_inputs(StepKind::Choose).next().is_some() || list_inputs(StepKind::Timeout).any(must_fire) {
                roots.push(None);
            } else if moving.contains(&(actor, local)) {
                roots.push(Some(local));
            } else {
                let describe = |input| {
                    table.find_reaction(local, input)?;
                    let behaviour = match table.find_step(local, input) {
                        None => Behaviour::Ignores,
                        Some(step) if step.target == local => Behaviour::Loops(&step.output),
                        Some(_) => Behaviour::Leaves,
                    };
                    Some((input, behaviour))
                };
                let inputs = own_recurrent.iter().copied().chain(list_inputs(StepKind::Timeout));
                let behaviours = Vec::from_iter(inputs.filter_map(describe));
                let root = *first_alike.entry((classifier(actor, local), behaviours)).or_insert(local);
                fixed.entry((actor, root)).or_insert_with(|| {
                    let timers = list_inputs(StepKind::Timeout).filter(|&timer| is_strongly_fair(timer));
                    timers
                        .filter_map(|timer| table.find_step(local, timer))
                        .flat_map(|it| &it.output.sends)
                        .copied()
                        .collect()
                });
                roots.push(Some(root));
            }
        }
        representatives.push(roots);
    }
    Ok((components, Roots { table, representatives, fixed }))
}

impl Roots<'_> {
    pub fn list_representatives(&self, actor: usize, locals: &[Code]) -> Vec<Code> {
        sort_and_dedup(locals.iter().filter_map(|local| self.representatives[actor][local.index()]).collect())
    }

    /// Removes from each product the roots whose timers lead to an irreversible step, whatever the other roots are.
    pub fn remove_transient<'c>(
        &self,
        products: HashSet<Product>,
        code_sets: &'c Interner<Box<[Code]>>,
        poller: &Poller,
    ) -> Result<HashSet<Product>, Inconclusive> {
        let mut remaining = HashSet::new();
        'products: for mut product in products {
            for actor in 0..self.representatives.len() {
                poller.tick()?;
                let mut sets = Vec::from_iter(product.iter().map(|&set| &code_sets.get(set)[..]));
                let is_recurrent = |root: &&'c Code| {
                    sets[actor] = std::slice::from_ref(*root);
                    !self.fixed.get(&(actor, **root)).is_some_and(|sent| self.must_leave(sent, &sets, MAX_CHAIN_LEN))
                };
                let roots = Vec::from_iter(code_sets.get(product[actor]).iter().filter(is_recurrent).copied());
                if roots.is_empty() {
                    continue 'products;
                }
                product[actor] = code_sets.intern_ref(&roots[..]);
            }
            remaining.insert(product);
        }
        Ok(remaining)
    }

    /// Whether delivering `sent` causes an irreversible step within `max_len` steps, in every combination of `sets`.
    fn must_leave(&self, sent: &[(usize, InputId)], sets: &[&[Code]], max_len: usize) -> bool {
        let is_irreversible = |&(recipient, message): &(usize, InputId)| {
            sets[recipient].iter().all(|&root| {
                self.fixed.contains_key(&(recipient, root))
                    && self.table.find_step(root, message).is_some_and(|step| {
                        step.target != root || self.must_leave(&step.output.sends, sets, max_len - 1)
                    })
            })
        };
        max_len > 0 && sent.iter().any(is_irreversible)
    }
}

//! Liveness verdicts equal those of a brute-force oracle, which tries every set of states as the
//! one that a run visits for ever.

use crate::random::{create_seeded_config, generate_faults, generate_options, generate_system};
use crate::test_actor::{TestActorModel, create_search, get_outcome, get_values, on_values};
use proptest::prelude::*;
use rpstar_checker::faulty::{Action, Faulty};
use rpstar_checker::{Claim, Condition, Fairness, Outcome, Report, Search, Tail};
use stateright::Model;
use stateright::actor::ActorModelAction;

const ACTIONS: usize = 4;
const NAMES: [&str; 3] = ["eventually", "leads to", "eventually always"];

/// A set of states, a bit for each.
type Set = u8;

#[derive(Clone, Debug)]
struct Graph {
    /// The successor of each state under each action.
    next: Vec<[Option<usize>; ACTIONS]>,
    fairness: [Fairness; ACTIONS],
    initial: Set,
    triggers: Set,
    goals: Set,
}

fn has(set: Set, state: usize) -> bool {
    set >> state & 1 == 1
}

impl Model for Graph {
    type State = usize;
    type Action = usize;

    fn init_states(&self) -> Vec<usize> {
        self.members(self.initial).collect()
    }

    fn actions(&self, _: &usize, actions: &mut Vec<usize>) {
        actions.extend(0..ACTIONS);
    }

    fn next_state(&self, state: &usize, action: usize) -> Option<usize> {
        self.next[*state][action]
    }
}

impl Graph {
    fn members(&self, set: Set) -> impl Iterator<Item = usize> + use<> {
        (0..self.next.len()).filter(move |&state| has(set, state))
    }

    fn reach(&self, from: Set, within: Set) -> Set {
        (0..self.next.len()).fold(from & within, |reached, _| {
            let targets = self.members(reached).flat_map(|state| self.next[state].into_iter().flatten());
            targets.fold(reached, |reached, target| reached | 1 << target & within)
        })
    }

    /// The target of `action`, if fairness counts the step: a strongly fair step must change the state.
    fn find_step(&self, state: usize, action: usize) -> Option<usize> {
        self.next[state][action].filter(|&next| next != state || self.fairness[action] != Fairness::Strong)
    }

    /// Whether a run that stays in `states` and takes the actions in `taken` infinitely often is fair.
    fn is_fair(&self, states: Set, taken: impl Fn(usize) -> bool) -> bool {
        (0..ACTIONS).all(|action| {
            let mut enabled = self.members(states).map(|state| self.find_step(state, action).is_some());
            match self.fairness[action] {
                Fairness::Unfair => true,
                Fairness::Weak => taken(action) || !enabled.all(|it| it),
                Fairness::Strong => taken(action) || !enabled.any(|it| it),
            }
        })
    }

    fn list_fair_sets(&self) -> impl Iterator<Item = Set> {
        (1..1 << self.next.len()).filter(|&set: &Set| {
            let inside =
                |action: usize| self.members(set).any(|it| self.find_step(it, action).is_some_and(|to| has(set, to)));
            self.members(set).all(|state| self.reach(1 << state, set) == set) && self.is_fair(set, inside)
        })
    }

    fn violations(&self) -> [bool; 3] {
        let reachable = self.reach(self.initial, !0);
        let unmet = !self.goals;
        let stays_unmet = |from| self.list_fair_sets().any(|recurrent| recurrent & !self.reach(from, unmet) == 0);
        let returns_to_unmet =
            self.list_fair_sets().any(|recurrent| recurrent & !reachable == 0 && recurrent & unmet != 0);
        [stays_unmet(self.initial), stays_unmet(reachable & self.triggers), returns_to_unmet]
    }
}

fn generate_graph() -> impl Strategy<Value = Graph> {
    (1..=7usize).prop_flat_map(|states| {
        let next = prop::collection::vec(prop::array::uniform4(prop::option::weighted(0.5, 0..states)), states);
        let fairness = prop::sample::select(vec![Fairness::Unfair, Fairness::Weak, Fairness::Strong]);
        let sets = (prop::sample::select(vec![1, 1, 3]), any::<Set>(), any::<Set>());
        (next, prop::array::uniform4(fairness), sets).prop_map(|(next, fairness, (initial, triggers, goals))| Graph {
            initial: initial & ((1 << next.len()) - 1),
            next,
            fairness,
            triggers,
            goals,
        })
    })
}

fn with_claims<M: rpstar_checker::Checkable>(
    search: Search<M>,
    trigger: Condition<M>,
    goal: Condition<M>,
) -> Report<M> {
    claims(trigger, goal).into_iter().fold(search.max_states(3000), Search::claim).run()
}

fn claims<M: Model>(trigger: Condition<M>, goal: Condition<M>) -> [Claim<M>; 3] {
    [
        Claim::eventually(NAMES[0], goal.clone()),
        Claim::leads_to(NAMES[1], trigger, goal.clone()),
        Claim::eventually_always(NAMES[2], goal),
    ]
}

fn assert_same_verdicts<M: Model>(packed: &Report<M>, plain: &Report<M>) -> Result<(), TestCaseError> {
    prop_assert!(packed.failure().is_none() && plain.failure().is_none());
    prop_assume!(packed.is_complete() && plain.is_complete());
    prop_assert_eq!(NAMES.map(|name| get_outcome(packed, name)), NAMES.map(|name| get_outcome(plain, name)));
    Ok(())
}

proptest! {
    #![proptest_config(create_seeded_config(3000))]

    #[test]
    fn verdicts_equal_the_oracles_and_counterexamples_are_fair(graph in generate_graph()) {
let fairness = graph.fairness;
let among = |set| Condition::new(move |_: &Graph, &state| has(set, state));
        let search = Search::plain(graph.clone()).threads(1).max_states(100).fairness(move |&action| fairness[action]);
        let report = claims(among(graph.triggers), among(graph.goals)).into_iter().fold(search, Search::claim).run();
        for (name, violated) in NAMES.into_iter().zip(graph.violations()) {
            prop_assert_eq!(get_outcome(&report, name), if violated { Outcome::Violated } else { Outcome::Holds }, "{}", name);
            let Some(found) = report.counterexample(name) else { continue };
let states = found.path.clone().into_states();
let actions = found.path.clone().into_actions();
            let start = if let Tail::Cycle { start } = found.tail { start } else { actions.len() };
            prop_assert_eq!(states[start], states[actions.len()]);
            let recurrent = states[start..].iter().fold(0, |set, state| set | 1 << state);
            prop_assert!(graph.is_fair(recurrent, |action| (start..actions.len()).any(|index| actions[index] == action && graph.find_step(states[index], action).is_some())), "{}", name);
        }
        let vacuous = graph.reach(graph.initial, !0) & graph.triggers == 0;
        prop_assert_eq!(report.verdict(NAMES[1]).unwrap().vacuous, vacuous);
    }
}

// Actor systems have too many states for the oracle. They are compared with `Search::plain`, which the oracle
// validates above, and whose fairness rule marks faults as unfair explicitly.
proptest! {
    #![proptest_config(create_seeded_config(75))]

    #[test]
    fn faulty_models_get_the_verdicts_of_their_plain_graphs(system in generate_system(), faults in generate_faults(), strong: bool) {
        let model = || Faulty::new(system.build_actors(false), faults, ());
        let fairness = move |action: &Action<u32, u32, u32>| match action {
            Action::Choose(..) => Fairness::Strong,
            _ if strong => Fairness::Strong,
            _ => Fairness::Weak,
        };
        let explicit_fairness = move |action: &_| match action {
            Action::Drop(_) | Action::Duplicate(_) | Action::EarlyTimeout(..) | Action::Crash(_) | Action::Lose(_) => Fairness::Unfair,
            _ => fairness(action),
        };
        let run = |search| with_claims(search, on_values(1, |it| it == [1]), on_values(2, |it| it[1] != 0));
        assert_same_verdicts(&run(create_search(model()).fairness(fairness)), &run(Search::plain(model()).fairness(explicit_fairness)))?;
    }

    #[test]
    fn actor_models_get_the_verdicts_of_their_plain_graphs(system in generate_system(), options in generate_options()) {
        let fairness = |action: &ActorModelAction<u32, u32, u32>| match action {
            ActorModelAction::SelectRandom { .. } => Fairness::Strong,
            _ => Fairness::Weak,
        };
        let explicit_fairness = move |action: &_| match action {
            ActorModelAction::Drop(_) | ActorModelAction::Crash(_) => Fairness::Unfair,
            _ => fairness(action),
        };
        let is = |actor: usize, value| Condition::<TestActorModel>::new(move |_, state| get_values(state)[actor] == value);
let run = |search| with_claims(search, is(0, 1), is(1, 2));
let model = || system.actor_model(&options);
        assert_same_verdicts(&run(create_search(model()).fairness(fairness)), &run(Search::plain(model()).fairness(explicit_fairness)))?;
    }
}

//! Random actor systems with finitely many states.

use crate::test_actor::{Event, TestActor, TestActorModel, build_actors};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed};
use rpstar_checker::faulty::{self, Faults};
use stateright::Model;
use stateright::actor::{ActorModel, Envelope, Id, LossyNetwork, Network};

const STATES: u32 = 3;
/// Two messages, two timers, two options and the start.
const INPUTS: u32 = 7;

/// `ci/agreement` multiplies `cases` by `RPSTAR_TEST_SCALE`.
pub fn create_seeded_config(cases: u32) -> ProptestConfig {
    let parse_scale = |text: String| text.parse().expect("RPSTAR_TEST_SCALE is a positive integer");
    let cases = cases * std::env::var("RPSTAR_TEST_SCALE").map_or(1, parse_scale);
    // The default generator is slow without optimisation.
    let rng_algorithm = RngAlgorithm::XorShift;
    ProptestConfig {
        cases,
        rng_algorithm,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A step has at most one message or choice, so neither multiplies.
#[derive(Clone, Copy, Debug)]
enum Output {
    Nothing,
    Send(usize, u32),
    Choose,
}

#[derive(Clone, Debug)]
struct Rule {
    next: Option<u32>,
    output: Output,
    timer: Option<(bool, u32)>,
    saves: bool,
}

#[derive(Clone, Debug)]
pub struct System {
    pub actors: usize,
    rules: Vec<Rule>,
}

pub fn generate_system() -> impl Strategy<Value = System> {
    (2..=3usize).prop_flat_map(|actors| {
        let send = (0..actors, 0..2u32).prop_map(|(to, message)| Output::Send(to, message));
        let output = prop_oneof![3 => Just(Output::Nothing), 5 => send, 1 => Just(Output::Choose)];
        let timer = prop::option::weighted(0.3, (prop::bool::weighted(0.7), 0..2u32));
        let rule = (prop::option::weighted(0.6, 0..STATES), output, timer, prop::bool::weighted(0.1))
            .prop_map(|(next, output, timer, saves)| Rule { next, output, timer, saves });
        prop::collection::vec(rule, actors * (STATES * INPUTS) as usize).prop_map(move |rules| System { actors, rules })
    })
}

pub fn generate_faults() -> impl Strategy<Value = Faults> {
    let networks = [faulty::Network::Fifo, faulty::Network::Reordering, faulty::Network::Unreliable];
    (prop::sample::select(networks.to_vec()), prop::array::uniform6(prop::bool::weighted(0.3))).prop_map(
        |(network, event)| {
            let [drops, duplicates, timeouts, crashes, losses, budgeted_timeouts] = event.map(u8::from);
            Faults { network, drops, duplicates, timeouts, crashes, losses, budgeted_timeouts }
        },
    )
}

/// The network and fault options of an `ActorModel`.
#[derive(Clone, Debug)]
pub struct ModelOptions {
    network: usize,
    lossy: bool,
    crashes: bool,
    /// Timers and restarts send too, and a boundary keeps the network small.
    pub bounded: bool,
}

pub fn generate_options() -> impl Strategy<Value = ModelOptions> {
    (0..3usize, prop::array::uniform3(prop::bool::weighted(0.4)))
        .prop_map(|(network, [lossy, crashes, bounded])| ModelOptions { network, lossy, crashes, bounded })
}

impl System {
    /// Makes each actor's last state a sink that ignores every input.
    pub fn with_sinks(mut self) -> Self {
        let of_last = self.rules.chunks_mut(INPUTS as usize).skip(STATES as usize - 1).step_by(STATES as usize);
        of_last
            .flatten()
            .for_each(|rule| *rule = Rule { next: None, output: Output::Nothing, timer: None, saves: false });
        self
    }

    /// Makes no step lower a state, so that each change is irreversible.
    pub fn with_rising_states(mut self) -> Self {
        for (rules, state) in self.rules.chunks_mut(INPUTS as usize).zip((0..STATES).cycle()) {
            rules.iter_mut().for_each(|rule| rule.next = rule.next.filter(|&next| next > state));
        }
        self
    }

    /// Makes message 0 cause at most message 1, which causes nothing, so that only timers keep a run going.
    pub fn with_finite_exchanges(mut self) -> Self {
        for (rule, input) in self.rules.iter_mut().zip((0..INPUTS).cycle()) {
            rule.output = match (input, rule.output) {
                (0, Output::Send(to, _)) => Output::Send(to, 1),
                (0 | 1, _) | (4 | 5, Output::Choose) => Output::Nothing,
                (_, output) => output,
            };
        }
        self
    }

    pub fn build_actors(&self, only_relays: bool) -> Vec<TestActor> {
        self.build_actors_with(only_relays, false)
    }

    /// Actors for a `Faulty` model, which also send their state to the history whenever they save it.
    pub fn build_recording_actors(&self) -> Vec<TestActor> {
        self.build_actors_with(false, true)
    }

    fn build_actors_with(&self, only_relays: bool, records: bool) -> Vec<TestActor> {
        let rules = self.rules.clone();
        build_actors(self.actors, move |event, context| {
            let input = match event {
                Event::Message(message) => message,
                Event::Timer(timer) => 2 + timer,
                Event::Choice(option) => 4 + option,
                Event::Start(stored) => {
                    *context.state = stored.unwrap_or(0);
                    6
                }
            };
            let rule = &rules[((context.id as u32 * STATES + *context.state) * INPUTS + input) as usize];
            *context.state = rule.next.unwrap_or(*context.state);
            match rule.output {
                _ if only_relays && matches!(event, Event::Timer(_) | Event::Start(_)) => {}
                Output::Nothing => {}
                Output::Send(to, message) => context.send(to, message),
                Output::Choose => context.out.choose_random("coin", vec![0, 1]),
            }
            match rule.timer {
                Some((true, timer)) => context.set_timer(timer),
                Some((false, timer)) => context.out.cancel_timer(timer),
                None => {}
            }
            if rule.saves && records {
                context.out.send(faulty::get_history_id(), *context.state);
            }
            if rule.saves {
                context.out.save(*context.state);
            }
        })
    }

    /// The history is a small digest of the messages received and sent.
    pub fn actor_model(&self, options: &ModelOptions) -> TestActorModel {
        let first = [0, 1].map(|to| Envelope { src: Id::from(0), dst: Id::from(to), msg: to as u32 });
        let network = match options.network {
            0 => Network::new_ordered(first),
            1 => Network::new_unordered_nonduplicating(first),
            _ => Network::new_unordered_duplicating(first),
        };
        let model = ActorModel::new(0, 0)
            .actors(self.build_actors(!options.bounded))
            .init_network(network)
            .lossy_network(if options.lossy { LossyNetwork::Yes } else { LossyNetwork::No })
            .max_crashes(usize::from(options.crashes))
            .record_msg_in(|_, _, envelope| (*envelope.msg == 1).then_some(1))
            .record_msg_out(|_, history, envelope| (usize::from(envelope.dst) == 0).then_some(history ^ 1));
        match options.bounded {
            false => model,
            // The boundary must contain the initial state.
            true if model.init_states()[0].network.len() > 3 => {
                model.within_boundary(|_, state| state.network.len() <= 5)
            }
            true => model.within_boundary(|_, state| state.network.len() <= 3),
        }
    }
}

//! An actor made of closures, for tests that need only a few lines of behaviour.

use rpstar_checker::faulty::{Faults, Faulty, View};
use rpstar_checker::{Checkable, Claim, Condition, Engine, Outcome, Report, Search};
use stateright::Model;
use stateright::actor::{Actor, ActorModel, ActorModelState, Id, Network, Out, model_timeout};
use std::borrow::Cow;
use std::sync::Arc;

pub const ENGINES: [Engine; 3] = [Engine::Fast, Engine::StaterightBfs, Engine::StaterightDfs];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Start(Option<u32>),
    Message(u32),
    Timer(u32),
    Choice(u32),
}

pub struct StepContext<'a> {
    pub id: usize,
    pub state: &'a mut u32,
    pub out: &'a mut Out<TestActor>,
}

impl StepContext<'_> {
    pub fn send(&mut self, to: usize, message: u32) {
        self.out.send(Id::from(to), message);
    }

    pub fn set_timer(&mut self, timer: u32) {
        self.out.set_timer(timer, model_timeout());
    }
}

type Behaviour = dyn Fn(Event, &mut StepContext) + Send + Sync;

#[derive(Clone)]
pub struct TestActor(Arc<Behaviour>);

pub fn build_actors(
    count: usize,
    behaviour: impl Fn(Event, &mut StepContext) + Send + Sync + 'static,
) -> Vec<TestActor> {
    vec![TestActor(Arc::new(behaviour)); count]
}

/// Each actor has a timer, and counts to `limit` as it fires.
pub fn build_counters(count: usize, limit: u32) -> Vec<TestActor> {
    build_actors(count, move |event, context| {
        *context.state += u32::from(matches!(event, Event::Timer(_)));
        if *context.state < limit {
            context.set_timer(0);
        }
    })
}

/// Every test uses this one type, since each further one compiles the engines again.
pub type TestActorModel = ActorModel<TestActor, u32, u8>;

pub fn build_actor_model(actors: Vec<TestActor>) -> TestActorModel {
    ActorModel::new(0, 0).actors(actors).init_network(Network::new_unordered_nonduplicating([]))
}

/// One actor, with an initial state for each number below `count`. It runs `on_start` with that number.
pub fn build_model_with_starts(count: u32, on_start: fn(u32, &mut StepContext)) -> Faulty<TestActor> {
    let actors = build_actors(1, move |event, context| {
        if let Event::Start(Some(number)) = event {
            on_start(number, context);
        }
    });
    let mut model = Faulty::new(actors, Faults::default(), ());
    model.starts = Vec::from_iter((0..count).map(|number| vec![Some(number)]));
    model.claim(Claim::always("true", on_values(0, |_| true)))
}

pub fn get_values<H>(state: &ActorModelState<TestActor, H>) -> Vec<u32> {
    state.actor_states.iter().map(|value| **value).collect()
}

/// A condition on the states of the first `count` actors.
pub fn on_values(count: usize, holds: impl Fn(&[u32]) -> bool + Send + Sync + 'static) -> Condition<Faulty<TestActor>> {
    Condition::on_actors(Id::vec_from(0..count), move |view: View<TestActor, ()>| {
        holds(&Vec::from_iter(view.actors().copied()))
    })
}

/// A search with limits on states and memory.
pub fn create_search<M: Checkable>(model: M) -> Search<M> {
    Search::new(model).threads(2).max_states(2_000_000).max_memory(4 << 30)
}

pub fn get_outcome<M: Model>(report: &Report<M>, name: &str) -> Outcome {
    report.verdict(name).expect("a property of that name").outcome
}

impl TestActor {
    /// Leaves an unchanged state borrowed, as stateright's documentation recommends.
    fn react(&self, event: Event, id: Id, state: &mut Cow<u32>, out: &mut Out<Self>) {
        let mut next = **state;
        (self.0)(event, &mut StepContext { id: id.into(), state: &mut next, out });
        if next != **state {
            *state = Cow::Owned(next);
        }
    }
}

impl Actor for TestActor {
    type Msg = u32;
    type Timer = u32;
    type State = u32;
    type Storage = u32;
    type Random = u32;

    fn on_start(&self, id: Id, storage: &Option<u32>, out: &mut Out<Self>) -> u32 {
        let mut state = Cow::Owned(0);
        self.react(Event::Start(*storage), id, &mut state, out);
        *state
    }

    fn on_msg(&self, id: Id, state: &mut Cow<u32>, _: Id, message: u32, out: &mut Out<Self>) {
        self.react(Event::Message(message), id, state, out);
    }

    fn on_timeout(&self, id: Id, state: &mut Cow<u32>, timer: &u32, out: &mut Out<Self>) {
        self.react(Event::Timer(*timer), id, state, out);
    }

    fn on_random(&self, id: Id, state: &mut Cow<u32>, option: &u32, out: &mut Out<Self>) {
        self.react(Event::Choice(*option), id, state, out);
    }
}

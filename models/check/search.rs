//! Configures and runs the search of a scenario.

use super::options::CheckOptions;
use super::result::{CheckResult, Coverage, PropertyResult, Verdict};
use crate::family::Family;
use crate::model::{ActorMessage, ActorTimer, Model, ModelAction, ModelPresenter, ScenarioModel, StepFormatter};
use crate::trace::{TraceBuilder, TraceEnding};
use rpstar_checker::faulty::{Action, Faults, Network};
use rpstar_checker::{Ending, Engine, Fairness, Outcome, Part, Report, Search, Site};
use rpstar_properties::{Kind, Property};

/// A search that has not run yet, with the properties that it checks and the builder of its traces.
pub struct PreparedSearch<'a, F: Family> {
    pub search: Search<Model<F>>,
    pub properties: Vec<Property>,
    pub builder: TraceBuilder<'a, F>,
}

pub fn prepare_search<'a, F: Family>(scenario: &'a ScenarioModel<F>, options: &CheckOptions) -> PreparedSearch<'a, F> {
    let ScenarioModel { metadata, properties, .. } = scenario;
    let properties = options.select_properties(metadata, properties);
    let model = scenario.build_model(options.safeguards, &properties);
    let formatter = StepFormatter::new(&model, &metadata.format_title(options.safeguards));
    let presenter =
        ModelPresenter { formatter, properties: properties.clone(), invariants: scenario.invariants.clone() };
    let is_optional = |property: &&Property| {
        property.kind() == Kind::Reachability && !options.requires_reaching(metadata, **property)
    };
    let optional = properties.iter().filter(is_optional);
    let search = optional.fold(configure_search(model, options), |search, property| search.optional(property.name()));
    let builder = TraceBuilder { metadata, safeguards: options.safeguards, presenter, inspector: search.inspector() };
    PreparedSearch { search, properties, builder }
}

fn configure_search<F: Family>(model: Model<F>, options: &CheckOptions) -> Search<Model<F>> {
    // A random choice that recurs for ever takes each of its options.
    let get_fairness = |action: &_| match action {
        Action::Timeout(..) | Action::Choose(..) => Fairness::Strong,
        _ => Fairness::Weak,
    };
    let mut search = Search::new(model).fairness(get_fairness).engine(options.engine).limits(options.limits);
    if let Some(threads) = options.threads {
        search = search.threads(threads);
    }
    if options.safety_only {
        search = search.safety_only();
    }
    if options.no_reduce {
        search = search.no_reduce();
    }
    if let Some(states) = options.approximation_threshold {
        search = search.over_approximate_from(states);
    }
    if let Some(directory) = &options.checkpoint {
        search = search.checkpoint(directory);
    }
    if let Some(interval) = options.checkpoint_interval {
        search = search.checkpoint_every(interval);
    }
    if let Some(mesh) = options.mesh.clone() {
        search = search.across(mesh);
    }
    if let Some(flag) = options.interrupt_flag.clone() {
        search = search.stop_when(flag);
    }
    if let Some(listener) = options.progress.clone() {
        search = search.progress(move |progress| listener(progress));
    }
    search
}

/// The scenario for the Explorer. Its search has not run yet.
pub fn create_site<F: Family>(scenario: &ScenarioModel<F>, options: &CheckOptions) -> Site {
    let PreparedSearch { search, builder, .. } = prepare_search(scenario, options);
    Site::new(search, builder.presenter)
}

/// Searches every state of the scenario.
pub fn check_scenario<F: Family>(scenario: &ScenarioModel<F>, options: &CheckOptions) -> CheckResult {
    let PreparedSearch { search, properties, builder } = prepare_search(scenario, options);
    let report = search.about(format!("{:?}\n{}", options.safeguards, scenario.metadata.source)).run();
    let convert_verdict = |(&property, verdict): (&Property, &rpstar_checker::Verdict)| {
        let counterexample = report.counterexample(verdict.name);
        let trace = counterexample.and_then(|counterexample| {
            let run = builder.convert_path(&counterexample.path)?;
            Some(builder.build_trace(Some(property), &run, None, counterexample.tail.into()))
        });
        PropertyResult {
            property,
            outcome: verdict.outcome,
            steps: verdict.steps,
            vacuous: verdict.vacuous,
            is_shortest: counterexample.is_some_and(|counterexample| counterexample.is_shortest),
            trace,
        }
    };
    let affects_verdict = |result: &PropertyResult| {
        result.property.kind() != Kind::Reachability
            || result.outcome == Outcome::Holds
            || options.requires_reaching(&scenario.metadata, result.property)
    };
    let (results, unreached): (Vec<_>, Vec<_>) =
        properties.iter().zip(report.verdicts()).map(convert_verdict).partition(affects_verdict);
    let failure = report.failure().map(|failure| {
        let run = failure.path.as_ref().and_then(|path| builder.convert_path(path));
        let trace = run.map(|run| builder.build_trace(None, &run, failure.action.as_ref(), TraceEnding::Failure));
        (failure.cause.clone(), trace)
    });
    let has_outcome = |outcome| results.iter().any(|result| result.outcome == outcome);
    let verdict = match report.ending() {
        ending if ending == Ending::Failed || has_outcome(Outcome::Violated) => Verdict::Violated,
        Ending::Exhausted | Ending::Decided if !has_outcome(Outcome::Unknown) => Verdict::Verified,
        _ => Verdict::Incomplete,
    };
    let formatter = &builder.presenter.formatter;
    let handled = if options.engine == Engine::Fast { count_handled_inputs(formatter, &report) } else { Vec::new() };
    // A proof by over-approximation may end the search before it has found every example.
    let is_unreached = |result: &&PropertyResult| result.outcome != Outcome::Unknown || verdict != Verdict::Verified;
    CheckResult {
        verdict,
        ending: report.ending(),
        states: report.unique_states(),
        reductions: report.reductions(),
        transitions: report.transitions(),
        depth: report.depth(),
        elapsed: report.elapsed(),
        properties: results,
        notes: F::list_notes(&scenario.setup),
        coverage: Coverage {
            handled,
            unreached: unreached.iter().filter(is_unreached).map(|it| it.property).collect(),
        },
        growing: report
            .growth()
            .iter()
            .map(|growth| (format_component(formatter, growth.part), growth.clone()))
            .collect(),
        frontier: report.frontier(),
        bounds: list_bounds(formatter.model.faults),
        excluded_states: report.outside_boundary(),
        failure,
    }
}

/// In the terms of a scenario file.
fn list_bounds(faults: Faults) -> Vec<String> {
    let Faults { network, drops, duplicates, timeouts, crashes, losses, budgeted_timeouts } = faults;
    let message_budgets = [("drops", drops), ("duplicates", duplicates), ("timeouts", timeouts)];
    let budgets = message_budgets.into_iter().filter(|_| network != Network::Unreliable).chain([("crashes", crashes)]);
    let optional_budgets = [("lost_servers", losses), ("elections", budgeted_timeouts)];
    let budgets = budgets.chain(optional_budgets.into_iter().filter(|&(_, budget)| budget > 0));
    let network = format!("{network:?} network").to_lowercase();
    [network].into_iter().chain(budgets.map(|(name, budget)| format!("{name} = {budget}"))).collect()
}

fn format_component<F: Family>(formatter: &StepFormatter<F>, part: Part) -> String {
    match part {
        Part::Actor(id) => format!("the state of {}", formatter.format_initial_name(id)),
        Part::Inbox(id) => format!("the messages to {}", formatter.format_initial_name(id)),
        Part::History => "the history".to_owned(),
    }
}

fn count_handled_inputs<F: Family>(
    formatter: &StepFormatter<F>,
    report: &Report<Model<F>>,
) -> Vec<(&'static str, u64)> {
    let get_kind = |action: &ModelAction<F>| match action {
        Action::Deliver(envelope) | Action::Duplicate(envelope) => match &envelope.msg {
            ActorMessage::Protocol(message) => Some(F::get_message_kind(message)),
            ActorMessage::Event(_) => None,
        },
        Action::Timeout(_, ActorTimer::Machine(timer))
        | Action::EarlyTimeout(_, ActorTimer::Machine(timer))
        | Action::BudgetedTimeout(_, ActorTimer::Machine(timer)) => Some(F::get_timer_kind(timer)),
        _ => None,
    };
    let count_kind = |kind| {
        let counts = report.action_counts().iter().filter(|(action, _)| get_kind(action) == Some(kind));
        (kind, counts.map(|(_, count)| count).sum())
    };
    F::list_input_kinds(&formatter.model.config).into_iter().map(count_kind).collect()
}

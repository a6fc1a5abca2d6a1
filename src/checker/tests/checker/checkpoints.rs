//! A search that is checkpointed and resumed any number of times gives the result of an uninterrupted one.

use crate::agreement::with_properties;
use crate::random::{create_seeded_config, generate_faults, generate_options, generate_system};
use crate::reductions::create_hinted_search;
use crate::test_actor::{build_actor_model, build_counters, create_search, get_values, on_values};
use proptest::prelude::*;
use rpstar_checker::faulty::{Faults, Faulty, Network};
use rpstar_checker::{Cause, Checkable, CheckpointProblem, Claim, Report, Search};
use stateright::actor::ActorModel;
use stateright::{Expectation, Model};
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::Path;

/// The results that must not depend on how a search was run.
pub fn summarize<M: Model<Action: Debug>>(report: &Report<M>) -> impl PartialEq + Debug + use<M> {
    let actions = BTreeSet::from_iter(report.action_counts().iter().map(|counted| format!("{counted:?}")));
    (report.ending(), report.unique_states(), report.transitions(), report.depth(), report.outside_boundary(), actions)
}

fn assert_resumes<M: Checkable<Action: Debug>>(search: impl Fn() -> Search<M>) -> Result<(), TestCaseError> {
    let complete = search().max_states(20_000).run();
    let directory = tempfile::tempdir().unwrap();
    prop_assume!(complete.is_complete());
    for (part, threads) in [(1, 1), (2, 8), (3, 2)] {
        let cut = search()
            .checkpoint(directory.path())
            .threads(threads)
            .max_states(1 + complete.unique_states() * part / 4)
            .run();
        prop_assert!(cut.failure().is_none(), "{}", cut.failure().unwrap().cause);
    }
    for _ in 0..2 {
        let resumed = search().checkpoint(directory.path()).max_states(20_000).run();
        prop_assert_eq!((summarize(&complete), complete.verdicts()), (summarize(&resumed), resumed.verdicts()));
    }
    Ok(())
}

proptest! {
    #![proptest_config(create_seeded_config(40))]

    #[test]
    fn actor_models_resume(system in generate_system(), options in generate_options()) {
        assert_resumes(|| create_search(with_properties(system.actor_model(&options))))?;
    }

    #[test]
    fn reduced_searches_with_liveness_resume(system in generate_system(), faults in generate_faults(), hint in 0..2usize) {
        assert_resumes(|| create_hinted_search(&system.clone().with_sinks(), faults, [hint, 3], false))?;
    }
}

#[test]
fn a_checkpoint_of_another_search_or_build_or_a_corrupt_one_is_refused_and_kept() {
    let directory = tempfile::tempdir().unwrap();
    let run = |about: &str| {
        create_search(build_actor_model(build_counters(3, 5))).about(about).checkpoint(directory.path()).run()
    };
    let problem = |about| match run(about).failure().map(|failure| failure.cause.clone()) {
        Some(Cause::Checkpoint { problem, .. }) => Some(problem),
        _ => None,
    };
    assert_eq!((problem("five"), problem("six")), (None, Some(CheckpointProblem::OtherSearch)));
    let file = directory.path().join("search");
    let sound = std::fs::read(directory.path().join("search")).unwrap();
    for at in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[at] ^= 1;
        for bytes in [&flipped[..], &sound[..at]].into_iter().filter(|_| at < 60 || at % 61 == 0) {
            std::fs::write(&file, bytes).unwrap();
            let is_build = (16..24).contains(&at) && bytes.len() == sound.len();
            assert!(
                problem("five").is_some_and(|problem| !is_build || problem == CheckpointProblem::OtherBuild),
                "{at}"
            );
            assert_eq!(std::fs::read(&file).unwrap(), bytes);
        }
    }
}

#[test]
fn a_checkpoint_of_a_model_with_other_settings_is_rejected_without_a_description() {
    type Settings = (u32, u32);
    let run = |(limit, threshold): Settings, directory: &Path| {
        let model = ActorModel::new(threshold, 0_u8).actors(build_counters(2, limit));
        let model = model.property(Expectation::Always, "below", |model, state| get_values(state)[0] < model.cfg);
        create_search(model).checkpoint(directory).run()
    };
    for other_settings in [(5, 3), (9, 8)] {
        let directory = tempfile::tempdir().unwrap();
        run((5, 8), directory.path()).assert_verified();
        let cause = run(other_settings, directory.path()).failure().map(|failure| failure.cause.clone());
        assert!(matches!(cause, Some(Cause::Checkpoint { problem: CheckpointProblem::OtherSearch, .. })), "{cause:?}");
        run((5, 8), directory.path()).assert_verified();
    }
}

#[test]
fn a_checkpoint_of_an_antichain_with_another_threshold_is_rejected() {
    let directory = tempfile::tempdir().unwrap();
    let run = |threshold| {
        let model = Faulty::new(build_counters(2, 5), Faults { network: Network::Unreliable, ..Faults::default() }, ());
        let model = model.claim(Claim::always("below", on_values(2, move |values| values[0] < threshold)));
        create_search(model).checkpoint(directory.path()).run()
    };
    assert!(run(8).is_verified() && run(8).reductions().subsumption);
    let cause = run(3).failure().map(|failure| failure.cause.clone());
    assert!(matches!(cause, Some(Cause::Checkpoint { problem: CheckpointProblem::OtherSearch, .. })), "{cause:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_fails_the_search_with_the_error() {
    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/dev/full", directory.path().join("search.new")).unwrap();
    let report =
        create_search(build_actor_model(build_counters(3, 9))).checkpoint(directory.path()).max_states(99).run();
    assert!(report.failure().unwrap().cause.to_string().contains("No space left"), "{report}");
}

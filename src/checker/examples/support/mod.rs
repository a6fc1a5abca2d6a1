//! Runs an example on the actor engine or, unmodified, on one of stateright's checkers.
//!
//! Usage: `EXAMPLE [SIZE] [fast|hinted|bfs|dfs] [THREADS]`

use rpstar_checker::{Checkable, Search};
use stateright::Checker;
use std::fmt::Debug;

/// `add_hints` adds the model's `reads` lines.
pub fn run_example<M>(default_size: usize, build_model: fn(usize) -> M, add_hints: fn(Search<M>) -> Search<M>)
where
    M: Checkable<State: Debug, Action: Debug>,
{
    let get_argument = |index| std::env::args().nth(index);
    let parse_number =
        |index, default| get_argument(index).map_or(default, |text: String| text.parse().expect("a number"));
    let model = build_model(parse_number(1, default_size));
    let threads = parse_number(3, 2);
    let verify_search = |search: Search<M>| {
        let report = search.threads(threads).safety_only().no_reduce().run();
        report.assert_verified();
        report.unique_states() as usize
    };
    let state_count = match get_argument(2).as_deref().unwrap_or("hinted") {
        "fast" => verify_search(Search::new(model)),
        "hinted" => verify_search(add_hints(Search::new(model))),
        "bfs" => verify_checker(model.checker().threads(threads).spawn_bfs().join()),
        "dfs" => verify_checker(model.checker().threads(threads).spawn_dfs().join()),
        other => panic!("no engine is named `{other}`"),
    };
    println!("{state_count} states: verified");
}

fn verify_checker<M: Checkable<State: Debug, Action: Debug>>(checker: impl Checker<M>) -> usize {
    checker.assert_properties();
    checker.unique_state_count()
}

//! Progress lines on the terminal.

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use rpstar_checker::Progress;
use rpstar_models::{CheckOptions, escape_text};
use std::sync::Arc;
use std::time::Duration;

/// The line of a shorter search would only flicker.
const DISPLAY_DELAY: Duration = Duration::from_millis(200);
const TICK_INTERVAL: Duration = Duration::from_millis(100);

/// Runs a search. The line goes to standard error, and only if that is a terminal.
pub fn run_with_search_progress<T>(name: &str, options: &CheckOptions, search: impl FnOnce(&CheckOptions) -> T) -> T {
    let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is fixed");
    let bar = ProgressBar::new_spinner().with_style(style);
    let line = bar.clone();
    let name = escape_text(name);
    let update_line = move |&Progress { states, depth, elapsed, memory }: &Progress| {
        if elapsed >= DISPLAY_DELAY {
            let rate = HumanCount((states as f64 / elapsed.as_secs_f64()) as u64);
            line.set_message(format!(
                "{name}: {} states, {rate}/s, depth {depth}, {}",
                HumanCount(states),
                HumanBytes(memory)
            ));
            line.tick();
        }
    };
    let progress = (!bar.is_hidden()).then(|| Arc::new(update_line) as _);
    let result = search(&CheckOptions { progress, ..options.clone() });
    bar.finish_and_clear();
    result
}

/// A bar for `total` units of work.
pub fn create_count_bar(total: u64, label: &str) -> ProgressBar {
    start_ticking(ProgressBar::new(total), &format!("{{wide_bar}} {{human_pos}} of {{human_len}} {label}, {{elapsed}}"))
}

/// Shows a spinner while `work`, of unknown duration, runs.
pub fn run_with_spinner<T>(label: &str, work: impl FnOnce() -> T) -> T {
    let bar = start_ticking(ProgressBar::new_spinner(), &format!("{{spinner}} {label}, {{elapsed}}"));
    let result = work();
    bar.finish_and_clear();
    result
}

fn start_ticking(bar: ProgressBar, template: &str) -> ProgressBar {
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are fixed"));
    bar.enable_steady_tick(TICK_INTERVAL);
    bar
}

/// A bar for reading a file, whose `size` may be unknown.
pub fn create_byte_bar(size: Option<u64>) -> ProgressBar {
    let template = if size.is_some() { "{wide_bar} {bytes} of {total_bytes}, {eta} left" } else { "{spinner} {bytes}" };
    let style = ProgressStyle::with_template(template).expect("the templates are fixed");
    size.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style)
}

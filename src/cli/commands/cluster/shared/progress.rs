//! Progress of the commands that transfer many records. It is drawn on standard error, if that is a terminal.

use indicatif::{ProgressBar, ProgressStyle};

/// Counts records when their total is unknown. It is cleared on drop.
pub fn create_record_counter() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {human_pos} records, {elapsed}");
    ProgressBar::no_length().with_style(style.expect("the template is constant"))
}

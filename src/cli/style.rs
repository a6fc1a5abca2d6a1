//! Terminal styles.

use anstyle::{AnsiColor, Style};

pub const BOLD_STYLE: Style = Style::new().bold();
pub const ERROR_STYLE: Style = AnsiColor::Red.on_default().bold();
pub const SUCCESS_STYLE: Style = AnsiColor::Green.on_default();
pub const WARNING_STYLE: Style = AnsiColor::Yellow.on_default().bold();
pub const DIM_STYLE: Style = Style::new().dimmed();

//! Saves counterexamples, and formats the commands that open them.

use crate::error::Error;
use rpstar_models::{Trace, escape_text, format_safeguard_flags};
use std::path::{Path, PathBuf};

pub struct TraceWriter<'a> {
    directory: &'a Path,
    saved_files: Vec<PathBuf>,
    has_reported_error: bool,
}

impl<'a> TraceWriter<'a> {
    pub fn new(directory: &'a Path) -> Self {
        Self { directory, saved_files: Vec::new(), has_reported_error: false }
    }

    /// A failure to save is reported once, and does not hide the verdict.
    pub fn save_trace(&mut self, trace: &Trace) -> Option<PathBuf> {
        let file = self.choose_path(trace);
        let written = std::fs::create_dir_all(self.directory).and_then(|()| std::fs::write(&file, trace.to_json()));
        if let Err(source) = written {
            if !std::mem::replace(&mut self.has_reported_error, true) {
                Error::SavingTrace { directory: self.directory.to_owned(), source }.report();
            }
            return None;
        }
        self.saved_files.push(file.clone());
        Some(file)
    }

    /// The same check gives the same path, and two scenarios with one name get distinct paths.
    fn choose_path(&self, trace: &Trace) -> PathBuf {
        let property = trace.property.as_deref().unwrap_or("failure");
        let flags = format_safeguard_flags(trace.get_safeguards().unwrap_or_default());
        let flags = match flags.len() {
            0..=2 => flags.iter().map(|flag| flag.trim_start_matches('-').replace(' ', "-") + ".").collect(),
            count => format!("without-{count}-safeguards."),
        };
        let scenario = trace.scenario.replace(char::is_control, "_");
        let suffixes = std::iter::once(String::new()).chain((2..).map(|copy: usize| format!(".{copy}")));
        let mut paths =
            suffixes.map(|suffix| self.directory.join(format!("{scenario}.{flags}{property}{suffix}.json")));
        paths.find(|path| !self.saved_files.contains(path)).unwrap_or_default()
    }
}

fn quote_path(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_printable = !text.contains(char::is_control);
    shlex::try_quote(&text).ok().filter(|_| is_printable).map_or_else(|| escape_text(&text), String::from)
}

/// This program, quoted so that a shell runs it from any directory.
pub fn format_program() -> String {
    let bare_name = std::env::args_os().next().map(PathBuf::from).filter(|program| program.components().count() == 1);
    quote_path(&bare_name.or_else(|| std::env::current_exe().ok()).unwrap_or_else(|| "rpstar".into()))
}

/// `subcommand` applied to `path`, quoted so that a shell runs it from any directory.
pub fn format_command(subcommand: &str, path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    format!("{} {subcommand} {}", format_program(), quote_path(&path))
}

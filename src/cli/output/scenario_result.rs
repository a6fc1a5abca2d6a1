//! The result of one scenario, as the text and JSON reports read it.

use rpstar_models::CheckResult;
use rpstar_properties::Property;
use std::path::{Path, PathBuf};

pub struct ScenarioResult {
    pub name: String,
    /// The command-line argument that selects this scenario alone.
    pub argument: String,
    pub check: CheckResult,
    /// The saved counterexamples. A failure of the model has no property.
    pub trace_files: Vec<(Option<Property>, PathBuf)>,
}

impl ScenarioResult {
    pub fn find_trace_file(&self, property: Option<Property>) -> Option<&Path> {
        self.trace_files.iter().find(|(saved, _)| *saved == property).map(|(_, file)| file.as_path())
    }
}

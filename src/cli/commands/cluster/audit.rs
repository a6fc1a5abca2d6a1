//! `rpstar audit`.

use super::shared::RunVerdict;
use crate::args::Format;
use crate::error::Error;
use crate::exit::Exit;
use indicatif::HumanCount;
use rpstar_models::escape_text;
use rpstar_torture::AuditReport;
use serde_json::json;
use std::io::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The directory of a cluster whose nodes and clients ran with --record
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let AuditReport { recording_count, step_count, message_count, cut_count, violation, inconclusive_reason } =
        rpstar_torture::audit(&args.directory)?;
    let verdict = RunVerdict { violation, inconclusive_reason };
    if args.format.json {
        let report =
            json!({"recordings": recording_count, "steps": step_count, "messages": message_count, "cuts": cut_count});
        verdict.print_json(report, out)?;
    } else {
        let [steps, messages, cuts] = [step_count, message_count, cut_count].map(HumanCount);
        let details = format!(
            "{recording_count} recordings: {steps} steps replayed, {messages} messages traced, {cuts} cuts checked"
        );
        verdict.print_text(&escape_text(&args.directory.to_string_lossy()), "the run is valid", &[details], out)?;
    }
    Ok(verdict.get_exit())
}

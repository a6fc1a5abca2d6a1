//! `rpstar torture`.

use super::shared::RunVerdict;
use crate::args::Format;
use crate::error::Error;
use crate::exit::Exit;
use crate::output::{progress, traces};
use crate::signals;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::HumanCount;
use rpstar_protocol::ProtocolName;
use rpstar_torture::{FaultKind, Torture, TortureCounts, TortureReport};
use serde_json::json;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;
use strum::VariantNames;

#[derive(clap::Args)]
pub struct Args {
    /// rp-n, rp-c, rp-s or moulinette
    #[arg(long, value_name = "P", value_parser = rpstar_runtime::parse_protocol_name)]
    protocol: ProtocolName,
    /// How long faults are injected
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Determines the faults and the requests, but not their timing [default: random]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Inject only these faults [default: all that apply to the protocol]
    #[arg(long, value_name = "FAULT,…", value_delimiter = ',', ignore_case = true, value_parser = PossibleValuesParser::new(FaultKind::VARIANTS).try_map(|name| name.parse::<FaultKind>()))]
    faults: Vec<FaultKind>,
    /// Keep the last cluster, with its recordings, in this new directory
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Neither record nor audit the steps
    #[arg(long)]
    no_audit: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let protocol = args.protocol;
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let torture = Torture {
        protocol,
        duration: args.duration,
        seed,
        faults: args.faults.clone(),
        program: std::env::current_exe().map_err(Error::System)?,
        is_audited: !args.no_audit,
        keep_directory: args.keep.clone(),
        is_interrupted: signals::register_interrupt_flag()?,
    };
    let bar = progress::create_count_bar(torture.count_trials().into(), "trials");
    let report = torture.run(|| bar.inc(1));
    bar.finish_and_clear();
    let TortureReport { counts, violation, inconclusive_reason, kept_directory } = report?;
    let verdict = RunVerdict { violation, inconclusive_reason };
    if args.format.json {
        let mut report = json!(counts);
        report["protocol"] = json!(protocol);
        report["seed"] = json!(seed);
        report["kept"] = json!(kept_directory.as_ref().map(|directory| directory.to_string_lossy()));
        verdict.print_json(report, out)?;
    } else {
        let mut details = format_counts(&counts);
        details
            .extend(kept_directory.map(|it| format!("the cluster is kept: {}", traces::format_command("audit", &it))));
        verdict.print_text(&format!("{protocol}, seed {seed}"), "nothing was lost", &details, out)?;
    }
    Ok(verdict.get_exit())
}

/// Formats the counts that are not zero, a related group on each line.
fn format_counts(counts: &TortureCounts) -> Vec<String> {
    let groups: [(&str, &[(u64, &str)]); 7] = [
        (
            "requests",
            &[
                (counts.writes, "writes"),
                (counts.reads, "reads"),
                (counts.scans, "scans"),
                (counts.unanswered, "unanswered"),
            ],
        ),
        ("clusters", &[(counts.trials, "created"), (counts.splits, "splits"), (counts.leaders, "leaders")]),
        ("faults", &[(counts.kills, "kills"), (counts.pauses, "pauses"), (counts.partitions, "partitions")]),
        (
            "operator's faults",
            &[
                (counts.lost_disks, "lost disks"),
                (counts.damaged_stores, "damaged stores"),
                (counts.rollbacks, "rollbacks"),
                (counts.full_disks, "full disks"),
                (counts.failed_syncs, "failed syncs"),
                (counts.stale_settings, "stale settings"),
                (counts.refused_starts, "starts refused"),
            ],
        ),
        (
            "commands",
            &[
                (counts.added_nodes, "nodes added"),
                (counts.removed_nodes, "nodes removed"),
                (counts.failed_commands, "made to fail"),
                (counts.backups, "backups restored"),
                (counts.recoveries, "recoveries"),
            ],
        ),
        (
            "datagrams",
            &[
                (counts.datagrams, "sent"),
                (counts.dropped, "dropped"),
                (counts.duplicated, "duplicated"),
                (counts.delayed, "delayed"),
            ],
        ),
        ("checked", &[(counts.read_back, "records read back"), (counts.audited_steps, "steps audited")]),
    ];
    let format_group = |(title, items): (&str, &[(u64, &str)])| {
        let items = items.iter().filter(|(count, _)| *count > 0);
        let items = Vec::from_iter(items.map(|(count, label)| format!("{} {label}", HumanCount(*count))));
        (!items.is_empty()).then(|| format!("{title}: {}", items.join(", ")))
    };
    groups.into_iter().filter_map(format_group).collect()
}

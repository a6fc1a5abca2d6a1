//! A torture run: a sequence of trials, each on a new cluster, so that a long run has many splits and small recordings.

mod failed_commands;
mod fault_injector;
mod history;
mod life_cycle;
mod operator;
mod recovery;
mod runner;

use crate::error::Error;
use crate::family::FaultKind;
use crate::report::{InconclusiveReason, TortureCounts, TortureReport};
use rpstar_protocol::ProtocolName;
use runner::Trial;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

const MAX_TRIAL_DURATION: Duration = Duration::from_secs(30);
/// A run with fewer responses to writes, to gets or to scans is inconclusive.
const MIN_RESPONSE_COUNT: u64 = 10;

/// The parameters of a torture run.
pub struct Torture {
    /// The protocol of every cluster.
    pub protocol: ProtocolName,
    /// The total duration of fault injection.
    pub duration: Duration,
    /// Determines the faults and the requests, but not their timing.
    pub seed: u64,
    /// The faults to choose from. If it is empty, all that apply to the protocol.
    pub faults: Vec<FaultKind>,
    /// The `rpstar` executable that runs the nodes.
    pub program: PathBuf,
    /// Whether every step is recorded and audited.
    pub is_audited: bool,
    /// A new directory in which to keep the last cluster. A cluster with a violation is always kept.
    pub keep_directory: Option<PathBuf>,
    /// When this is set, the run cleans up and returns.
    pub is_interrupted: Arc<AtomicBool>,
}

impl Torture {
    /// The number of trials that `duration` is divided into.
    pub fn count_trials(&self) -> u32 {
        (self.duration.div_duration_f64(MAX_TRIAL_DURATION).ceil() as u32).max(1)
    }

    /// Runs the trials, and calls `on_trial_end` after each. The nodes die with the calling thread.
    pub fn run(&self, on_trial_end: impl Fn()) -> Result<TortureReport, Error> {
        self.keep_directory.as_deref().map_or(Ok(()), create_empty_directory)?;
        let mut report = TortureReport::default();
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let trial_count = self.count_trials();
        for trial_number in 1..=trial_count {
            let temporary = tempfile::Builder::new().prefix("rpstar-torture-").tempdir();
            let temporary = temporary.map_err(|source| Error::Directory { directory: std::env::temp_dir(), source })?;
            let keep_directory = self.keep_directory.as_deref().filter(|_| trial_number == trial_count);
            let trial = Trial {
                protocol: self.protocol,
                program: &self.program,
                chosen_faults: &self.faults,
                directory: keep_directory.unwrap_or(temporary.path()),
                duration: self.duration / trial_count,
                is_audited: self.is_audited,
                is_interrupted: &self.is_interrupted,
                rng: rng.fork(),
            };
            report.counts.trials += 1;
            trial.run(&mut report)?;
            let has_failed = report.violation.is_some()
                || matches!(report.inconclusive_reason, Some(InconclusiveReason::ReadBackFailed(_)));
            report.kept_directory = keep_directory.map(Path::to_owned).or_else(|| has_failed.then(|| temporary.keep()));
            on_trial_end();
            if report.violation.is_some() || report.inconclusive_reason.is_some() {
                break;
            }
        }
        report.inconclusive_reason =
            report.inconclusive_reason.or_else(|| find_missing_coverage(self.protocol, &report.counts));
        Ok(report)
    }
}

fn create_empty_directory(directory: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(directory).map_err(|source| Error::Directory { directory: directory.into(), source })?;
    match directory.read_dir()?.next() {
        Some(_) => Err(rpstar_runtime::Error::Exists(directory.into()).into()),
        None => Ok(()),
    }
}

fn find_missing_coverage(protocol: ProtocolName, counts: &TortureCounts) -> Option<InconclusiveReason> {
    let TortureCounts { writes, reads, scans, unanswered, splits, leaders, .. } = *counts;
    if writes.min(reads).min(scans) < MIN_RESPONSE_COUNT || writes + reads + scans < unanswered {
        return Some(InconclusiveReason::TooFewResponses);
    }
    let has_splits_or_rounds = !matches!(protocol, ProtocolName::Custom(_));
    (has_splits_or_rounds && splits + leaders == 0).then_some(InconclusiveReason::NoSplitOrRound)
}

//! Explains why a search stopped early, what it did establish, and which command to try next.

use super::scenario_result::ScenarioResult;
use indicatif::HumanCount;
use rpstar_checker::{Ending, Limit, Outcome};
use rpstar_models::{CheckOptions, CheckResult, Verdict, escape_text, format_safeguard_flags};
use rpstar_properties::Kind;
use std::io::{Result, Write};

const MAX_LISTED_COMPONENTS: usize = 3;
/// The factor by which a suggested limit on states or time exceeds the one that was reached.
const LIMIT_FACTOR: u32 = 10;

pub struct LimitReport {
    safeguard_flags: Vec<String>,
    safety_only: bool,
    has_checkpoint: bool,
    is_distributed: bool,
}

impl LimitReport {
    pub fn new(options: &CheckOptions, has_checkpoint: bool) -> Self {
        Self {
            safeguard_flags: format_safeguard_flags(options.safeguards),
            safety_only: options.safety_only,
            has_checkpoint,
            is_distributed: options.mesh.is_some(),
        }
    }

    pub fn write(&self, result: &ScenarioResult, out: &mut dyn Write) -> Result<()> {
        let check = &result.check;
        let limit = match check.ending {
            Ending::Cut(Limit::OnceViolated(_)) => {
                return writeln!(
                    out,
                    "  The search stopped after finding violations; `--max-states` makes it look for more."
                );
            }
            Ending::Cut(limit) => limit,
            _ if check.verdict == Verdict::Incomplete && self.is_distributed => {
                return writeln!(out, "  Safety holds. Liveness needs one process; `--safety-only` skips it.");
            }
            _ => return Ok(()),
        };
        writeln!(out, "  The search stopped at {limit}.")?;
        if check.verdict != Verdict::Incomplete {
            return Ok(());
        }
        if is_safety_decided(check) {
            writeln!(out, "  Safety holds in every reachable state.")?;
        }
        check.frontier.iter().try_for_each(|frontier| writeln!(out, "  Progress: {frontier}."))?;
        let components = check.growing.iter().take(MAX_LISTED_COMPONENTS);
        let components =
            components.map(|(name, growth)| format!("{name} ({} values)", HumanCount(growth.distinct as u64)));
        if !check.growing.is_empty() {
            writeln!(out, "  What kept growing and multiplies the states: {}.", Vec::from_iter(components).join(", "))?;
        }
        if self.has_checkpoint {
            return writeln!(out, "  It is saved, and the same command resumes it.");
        }
        self.write_next_commands(result, limit, out)
    }

    fn write_next_commands(&self, result: &ScenarioResult, limit: Limit, out: &mut dyn Write) -> Result<()> {
        let mut flags = match limit {
            Limit::States(states) => format!("--max-states {}", states.saturating_mul(LIMIT_FACTOR.into())),
            Limit::Depth(depth) => format!("--max-depth {}", depth.saturating_mul(2).max(1)),
            Limit::Time(time) => format!("--max-time {}s", time.saturating_mul(LIMIT_FACTOR).as_secs().max(1)),
            Limit::Memory(_) => "--checkpoint checkpoint".to_owned(),
            Limit::OnceViolated(_) | Limit::Discoveries | Limit::Interrupted | Limit::ProcessLost => return Ok(()),
        };
        if self.safety_only || !is_safety_decided(&result.check) {
            flags += " --safety-only";
        }
        let quoted = shlex::try_quote(&result.argument).unwrap_or_default();
        let target = [vec![escape_text(&quoted)], self.safeguard_flags.clone()].concat().join(" ");
        writeln!(out, "  Search further, or sample random schedules:")?;
        writeln!(out, "    $ rpstar check {target} {flags}")?;
        writeln!(out, "    $ rpstar simulate {target}")
    }
}

fn is_safety_decided(check: &CheckResult) -> bool {
    let mut of_safety = check.properties.iter().filter(|result| result.property.kind() == Kind::Safety).peekable();
    of_safety.peek().is_some() && of_safety.all(|result| result.outcome == Outcome::Holds)
}

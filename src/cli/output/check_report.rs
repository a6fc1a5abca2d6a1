//! The text report of `check`.

use super::limit_report::LimitReport;
use super::scenario_result::ScenarioResult;
use super::steps::{write_explanation, write_steps, write_trace_commands};
use crate::style::{BOLD_STYLE, DIM_STYLE, ERROR_STYLE, SUCCESS_STYLE, WARNING_STYLE};
use indicatif::HumanCount;
use rpstar_checker::Outcome;
use rpstar_models::{CheckOptions, CheckResult, PropertyResult, Scenario, Verdict, escape_text};
use rpstar_properties::{Kind, Property};
use std::io::{Result, Write};
use std::time::Instant;

pub struct CheckReport {
    name_width: usize,
    verified_label: &'static str,
    is_verbose: bool,
    has_one_scenario: bool,
    limit_report: LimitReport,
    /// In a suite, only a property's first counterexample is printed step by step.
    printed_properties: Vec<Property>,
    start_time: Instant,
}

impl CheckReport {
    pub fn new(scenarios: &[Scenario], options: &CheckOptions, is_verbose: bool, has_checkpoint: bool) -> Self {
        Self {
            name_width: scenarios.iter().map(|scenario| scenario.name.chars().count()).max().unwrap_or(0),
            verified_label: if options.safety_only { "safety verified" } else { "verified" },
            limit_report: LimitReport::new(options, has_checkpoint),
            is_verbose: is_verbose || scenarios.len() == 1,
            has_one_scenario: scenarios.len() == 1,
            printed_properties: Vec::new(),
            start_time: Instant::now(),
        }
    }

    fn get_label(&self, verdict: Verdict) -> &'static str {
        if verdict == Verdict::Verified { self.verified_label } else { verdict.name() }
    }

    pub fn write_scenario(&mut self, result: &ScenarioResult, out: &mut dyn Write) -> Result<()> {
        let check = &result.check;
        self.write_heading(result, out)?;
        check.notes.iter().try_for_each(|note| writeln!(out, "  {WARNING_STYLE}note{WARNING_STYLE:#}: {note}"))?;
        if check.excluded_states > 0 {
            writeln!(
                out,
                "  The scenario's constraint excludes {} states and all runs through them.",
                HumanCount(check.excluded_states)
            )?;
        }
        self.limit_report.write(result, out)?;
        for property in check.properties.iter().filter(|it| it.outcome != Outcome::Violated) {
            if self.is_verbose || property.vacuous {
                write_outcome(property, out)?;
            }
        }
        if self.is_verbose {
            write_coverage(check, out)?;
        }
        for property in check.list_violated() {
            self.write_violation(result, property, out)?;
        }
        if let Some((cause, trace)) = &check.failure {
            writeln!(out, "  {ERROR_STYLE}failed{ERROR_STYLE:#}: {}", escape_text(&cause.to_string()))?;
            trace.iter().try_for_each(|trace| write_steps(trace, out))?;
            write_trace_commands(result.find_trace_file(None), out)?;
        }
        Ok(())
    }

    fn write_heading(&self, ScenarioResult { name, check, .. }: &ScenarioResult, out: &mut dyn Write) -> Result<()> {
        let style = match check.verdict {
            Verdict::Verified => SUCCESS_STYLE,
            Verdict::Incomplete => WARNING_STYLE,
            Verdict::Violated => ERROR_STYLE,
        };
        let label_width = self.verified_label.len().max(Verdict::Incomplete.name().len());
        write!(out, "{:width$}", escape_text(name), width = self.name_width)?;
        write!(out, "  {style}{:label_width$}{style:#}", self.get_label(check.verdict))?;
        let states = HumanCount(check.states).to_string();
        writeln!(out, "  {states:>11} states  depth {:>3}  {:6.2} s", check.depth, check.elapsed.as_secs_f64())
    }

    fn write_violation(
        &mut self,
        result: &ScenarioResult,
        violated: &PropertyResult,
        out: &mut dyn Write,
    ) -> Result<()> {
        let property = violated.property;
        let name = format!("{ERROR_STYLE}{}{ERROR_STYLE:#}", property.name());
        let Some(trace) = &violated.trace else {
            let outcome = match violated.steps {
                Some(_) => "is violated, but --max-time was reached before its counterexample was rebuilt",
                None => "is never reached",
            };
            return writeln!(out, "  {name} {outcome}: {}", property.statement());
        };
        let caveat = if violated.is_shortest { "" } else { " (not proven shortest)" };
        let heading = format!("  {name} is violated in {} steps{caveat}", trace.steps.len());
        let prints_steps = self.is_verbose || !self.printed_properties.contains(&property);
        if prints_steps {
            self.printed_properties.push(property);
            writeln!(out, "\n{heading}: {}", property.statement())?;
            write_steps(trace, out)?;
        } else {
            writeln!(out, "{heading}")?;
        }
        write_explanation(trace.explanation.as_deref(), out)?;
        write_trace_commands(result.find_trace_file(Some(property)), out)?;
        if prints_steps && !self.has_one_scenario { writeln!(out) } else { Ok(()) }
    }

    pub fn write_summary(&self, results: &[ScenarioResult], out: &mut dyn Write) -> Result<()> {
        if self.has_one_scenario {
            return Ok(());
        }
        let format_count = |verdict: Verdict| {
            let count = results.iter().filter(|result| result.check.verdict == verdict).count();
            (count > 0).then(|| format!("{count} {}", self.get_label(verdict)))
        };
        let counts = [Verdict::Violated, Verdict::Incomplete, Verdict::Verified].into_iter().filter_map(format_count);
        let counts = format!("{} scenarios: {}", results.len(), Vec::from_iter(counts).join(", "));
        let states = HumanCount(results.iter().map(|result| result.check.states).sum());
        let seconds = self.start_time.elapsed().as_secs_f64();
        writeln!(out, "\n{BOLD_STYLE}{counts}{BOLD_STYLE:#} ({states} states in {seconds:.1} s)")
    }
}

fn write_outcome(result: &PropertyResult, out: &mut dyn Write) -> Result<()> {
    let (style, outcome) = match result.outcome {
        _ if result.vacuous => (WARNING_STYLE, "vacuous"),
        Outcome::Holds if result.property.kind() == Kind::Reachability => (SUCCESS_STYLE, "reached"),
        Outcome::Holds => (SUCCESS_STYLE, "holds"),
        other => (WARNING_STYLE, other.name()),
    };
    let note = if result.vacuous { ": it holds only because its trigger never does" } else { "" };
    writeln!(out, "  {style}{outcome:8}{style:#} {}{note}", result.property.name())
}

fn write_coverage(check: &CheckResult, out: &mut dyn Write) -> Result<()> {
    let coverage = &check.coverage;
    let handled = coverage.handled.iter().filter(|(_, count)| *count > 0);
    let lines: [(_, Vec<String>); 5] = [
        ("bounds", check.bounds.clone()),
        ("reduced by", check.reductions.names().into_iter().map(str::to_owned).collect()),
        ("handled", handled.map(|(kind, count)| format!("{kind} ×{count}")).collect()),
        ("never handled", coverage.list_unhandled().map(str::to_owned).collect()),
        ("not reached", coverage.unreached.iter().map(|property| property.name().to_owned()).collect()),
    ];
    let mut lines = lines.iter().filter(|(_, items)| !items.is_empty());
    lines.try_for_each(|(title, items)| writeln!(out, "  {DIM_STYLE}{title}: {}{DIM_STYLE:#}", items.join(", ")))
}

//! The text format of a report.

use crate::report::{Counterexample, Ending, Report, Tail};
use stateright::{Model, Path};
use std::fmt::{self, Debug, Display};

fn write_steps<S: Clone, A: Clone + Debug>(f: &mut fmt::Formatter<'_>, path: &Path<S, A>) -> fmt::Result {
    let actions = path.clone().into_actions();
    actions.iter().zip(1..).try_for_each(|(action, step)| writeln!(f, "  {step:>3}. {action:?}"))
}

impl<M: Model<State: Clone, Action: Clone + Debug>> Display for Report<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} states, {} transitions, depth {}: ", self.states, self.transitions, self.depth)?;
        match self.ending {
            Ending::Exhausted => writeln!(f, "complete")?,
            Ending::Decided => writeln!(f, "stopped with every property decided")?,
            Ending::Cut(limit) => writeln!(f, "incomplete, at {limit}")?,
            Ending::Failed => writeln!(f, "failed")?,
        }
        if self.outside > 0 {
            writeln!(f, "`within_boundary` cut off {} states", self.outside)?;
        }
        if let Some(bits) = self.fingerprint_bits {
            let probability = self.collision_probability();
            writeln!(f, "states were compared by {bits}-bit fingerprints; chance of a collision: {probability:.0e}")?;
            writeln!(f, "that `Hash` covers all that `PartialEq` compares was checked on a sample of them")?;
        }
        self.frontier.iter().try_for_each(|frontier| writeln!(f, "{frontier}"))?;
        self.growth.iter().try_for_each(|growth| writeln!(f, "{growth}"))?;
        if let Some(failure) = &self.failure {
            writeln!(f, "{}", failure.cause)?;
            failure.path.iter().try_for_each(|path| write_steps(f, path))?;
            failure.action.iter().try_for_each(|action| writeln!(f, "  then {action:?}"))?;
        }
        for verdict in &self.verdicts {
            let vacuous = if verdict.vacuous { ", but vacuously: its trigger never holds" } else { "" };
            writeln!(f, "{}: {}{vacuous}", verdict.name, verdict.outcome.name())?;
            if self.is_counterexample_missing(verdict) {
                writeln!(f, "  the time limit was reached before its counterexample was rebuilt")?;
            }
            for (index, Counterexample { path, tail, is_shortest }) in self.counterexamples(verdict.name).enumerate() {
                if index > 0 {
                    writeln!(f, "  counterexample {}:", index + 1)?;
                }
                write_steps(f, path)?;
                if !is_shortest && index == 0 {
                    writeln!(f, "  (which is not proven shortest)")?;
                }
                match tail {
                    Tail::Unsafe => {}
                    Tail::DeadEnd => writeln!(f, "  and nothing more has to happen")?,
                    Tail::Cycle { start } => writeln!(f, "  and the steps from {} on repeat for ever", start + 1)?,
                }
            }
        }
        Ok(())
    }
}

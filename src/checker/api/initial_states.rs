//! Rejects a model in which no state would be checked.

use crate::failure::{Cause, catch};
use crate::limits::monitor::LimitMonitor;
use crate::search::abort::Abort;
use crate::space::prepared::{PreparedModel, Searchable};

pub fn validate_initial_states<M: Searchable>(
    prepared: &PreparedModel<M>,
    monitor: &LimitMonitor,
) -> Result<(), Abort> {
    let PreparedModel { model, boundary, generate_initial_states, .. } = prepared;
    let find_inside = || {
        let poller = monitor.create_poller(0, 0).with_grace();
        let mut outside_count = 0;
        for state in generate_initial_states(model) {
            // The search reports a panic, with its state.
            if catch(|| boundary.holds(model, &state)).unwrap_or(true) {
                return Ok(());
            }
            outside_count += 1;
            poller.poll()?;
        }
        Err(match outside_count {
            0 => Cause::NoInitialState.into(),
            _ => Cause::InitialStatesOutsideBoundary(outside_count).into(),
        })
    };
    catch(find_inside).map_err(Cause::Panic)?
}

//! Says which key, value, client and step make a run violate a property.

use super::definition::Family;
use super::request_log::RequestLog;
use super::violation_context::ViolationContext;
use rpstar_properties::Property;

/// One sentence, with no final full stop. The family's own explanation takes precedence.
pub fn explain_violation<F: Family>(context: &ViolationContext<F>) -> Option<String> {
    let &ViolationContext { property, key, step, initial_value, .. } = context;
    let log = RequestLog::new(context.events);
    F::explain_violation(context).or_else(|| match property {
        Property::NoLostWrite | Property::Durability => {
            let stored = F::format_key_state(context.servers, key?);
            Some(format!("{}, but {} {stored}", log.format_writes(key?, step, initial_value), context.format_time()))
        }
        _ => log.explain_violation(property, key, step, initial_value),
    })
}

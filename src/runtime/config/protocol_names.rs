//! The protocol names that this process accepts.

use rpstar_protocol::ProtocolName;
use std::sync::{PoisonError, RwLock};

static CUSTOM_PROTOCOLS: RwLock<Vec<ProtocolName>> = RwLock::new(Vec::new());

/// A name that matches neither a built-in protocol nor a registered one.
#[derive(Debug, thiserror::Error)]
#[error("the protocols are {} and {last}", .others.join(", "))]
pub struct UnregisteredProtocol {
    others: Vec<String>,
    last: String,
}

pub fn register_protocol_name(protocol: ProtocolName) {
    CUSTOM_PROTOCOLS.write().unwrap_or_else(PoisonError::into_inner).push(protocol);
}

/// The built-in or registered protocol called `text`, ignoring letter case and surrounding whitespace.
pub fn parse_protocol_name(text: &str) -> Result<ProtocolName, UnregisteredProtocol> {
    let custom = CUSTOM_PROTOCOLS.read().unwrap_or_else(PoisonError::into_inner);
    let known = ProtocolName::ALL.iter().chain(custom.iter());
    known.clone().copied().find(|protocol| protocol.name().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
        let mut others = Vec::from_iter(known.map(ProtocolName::to_string));
        UnregisteredProtocol { last: others.pop().unwrap_or_default(), others }
    })
}

//! Formatting that several reports share.

use rpstar_protocol::Address;

pub fn format_address(address: Address) -> String {
    match address {
        Address::Server(id) => format!("node {id}"),
        Address::Client(id) => format!("client {:016x}", id.0),
    }
}

pub fn truncate_text(text: &str, max_characters: usize) -> String {
    text.chars().take(max_characters).collect()
}

//! Serves stateright's Explorer, with this crate's verdicts behind it.
//!
//! The markup and the styles are stateright's. Its server and its script are not used, because they accept no
//! outside discoveries, report unchecked properties as holding, and search without a limit.

pub mod diagram;
pub mod replay;
mod server;
mod site;
mod view;

pub use server::Explorer;
pub use site::Site;

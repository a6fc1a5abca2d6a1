//! Connects the processes of one search, on one host or several, by a timely dataflow.
//!
//! ```no_run
//! # let model = stateright::actor::ActorModel::<()>::new((), ());
//! use rpstar_checker::Search;
//! use rpstar_mesh::{Dataflow, SharedKey};
//! use std::{net::TcpListener, sync::Arc};
//!
//! let hosts = ["10.0.0.1:7500".parse()?, "10.0.0.2:7500".parse()?];
//! let rank = 0; // and 1 on the other host
//! let key = SharedKey::read_file("search.key".as_ref())?;
//! let mesh = Dataflow::join(&TcpListener::bind(hosts[rank])?, &hosts, rank, &key)?;
//! let report = Search::new(model).across(Arc::new(mesh)).run();
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```
//!
//! Both ends of every connection prove that they hold the [`SharedKey`], and all traffic is
//! encrypted, by the Noise protocol `NNpsk0` with X25519, ChaCha20-Poly1305 and SHA-256.

mod connect;
mod dataflow;
mod key;
mod noise;

pub use connect::JoinError;
pub use dataflow::Dataflow;
pub use key::{KeyError, SharedKey};

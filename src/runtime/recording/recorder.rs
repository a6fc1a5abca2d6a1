//! Writes a recording. Nothing is buffered, so `kill -9` loses no entry.

use super::format::{
    DIRECTORY, Digest, EXTENSION, Entry, Header, Timestamp, UNRECORDED_EXTENSION, encode_frame, encode_preamble,
};
use crate::config::Cluster;
use crate::error::Error;
use crate::family::Family;
use crate::transport::{Envelope, Peer};
use rpstar_protocol::{Address, Effects, Input, Machine, ServerId};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

/// `None` if recording is off. After a failed write it holds the error in place of the file.
#[derive(Clone, Default)]
pub struct Recorder(Option<Arc<Mutex<io::Result<File>>>>);

#[expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "an audit compares the times of several hosts")]
fn get_timestamp() -> Timestamp {
    Timestamp(std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64)
}

/// Returns the start time of the last recording of node `id`, from its file name.
fn find_last_start(directory: &Path, id: ServerId) -> Option<Timestamp> {
    let prefix = format!("node-{id}-");
    let paths = directory.read_dir().ok()?.flatten().map(|entry| entry.path());
    paths.filter_map(|path| path.file_stem()?.to_str()?.strip_prefix(&prefix)?.parse().ok()).max().map(Timestamp)
}

impl Recorder {
    pub fn create(address: Address, cluster: &Cluster) -> Result<Self, Error> {
        let directory = cluster.directory().join(DIRECTORY);
        let previous_start = if let Address::Server(id) = address { find_last_start(&directory, id) } else { None };
        if !cluster.options().records {
            if let (Address::Server(id), Some(_)) = (address, previous_start) {
                let marker = directory.join(format!("node-{id}.{UNRECORDED_EXTENSION}"));
                File::create(&marker).map_err(Error::from_file(&marker))?;
            }
            return Ok(Self(None));
        }
        // An audit orders a node's runs by this, even if the clock was set back.
        let start_time = get_timestamp().max(Timestamp(previous_start.map_or(0, |time| time.0.saturating_add(1))));
        let path = directory.join(match address {
            Address::Server(id) => format!("node-{id}-{}.{EXTENSION}", start_time.0),
            Address::Client(id) => format!("client-{:016x}.{EXTENSION}", id.0),
        });
        let create_file = || {
            DirBuilder::new().mode(0o700).recursive(true).create(&directory)?;
            let mut file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path)?;
            let header = Header { address, start_time, settings: cluster.settings().to_toml() };
            file.write_all(&encode_preamble(&header)).map(|()| file)
        };
        Ok(Self(Some(Arc::new(Mutex::new(Ok(create_file().map_err(Error::from_file(&path))?))))))
    }

    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn record<F: Family>(&self, build_entry: impl FnOnce() -> Entry<F>) {
        if let Some(file) = &self.0 {
            write_entry(file, &build_entry());
        }
    }

    /// Steps `machine`, and records the step. `effects` must be empty.
    #[inline]
    pub fn step<F: Family>(
        &self,
        machine: &mut impl Machine<F>,
        config: &F::Config,
        input: Input<F>,
        effects: &mut Effects<F>,
    ) {
        let Some(file) = &self.0 else { return machine.step(config, input, effects) };
        machine.step(config, input.clone(), effects);
        write_entry(file, &Entry::Step(input, effects.clone()));
    }

    /// Records an encoded envelope, if it holds a machine's message.
    #[inline]
    pub fn record_sent<F: Family>(&self, recipient: Peer, envelope: &[u8]) {
        let Some(file) = &self.0 else { return };
        if let Ok(envelope) = postcard::from_bytes::<Envelope<F::Message>>(envelope)
            && let Some(message) = envelope.message()
        {
            write_entry(file, &Entry::<F>::Sent(Digest::of_message::<F>(recipient.to_address(), message)));
        }
    }

    /// Fails after a failed write. A run must not continue unrecorded, or its audit would report the gap as a violation.
    pub fn check_health(&self) -> io::Result<()> {
        match self.0.as_ref().map(|file| file.lock().unwrap_or_else(PoisonError::into_inner)).as_deref() {
            Some(Err(error)) => Err(io::Error::new(error.kind(), format!("the recording cannot be written: {error}"))),
            _ => Ok(()),
        }
    }
}

#[cold]
fn write_entry<F: Family>(file: &Mutex<io::Result<File>>, entry: &Entry<F>) {
    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
    if let Ok(Err(error)) = file.as_mut().map(|file| file.write_all(&encode_frame(&(get_timestamp(), entry)))) {
        *file = Err(error);
    }
}

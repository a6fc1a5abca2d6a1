//! Reads recordings.

use super::format::{
    DIRECTORY, EXTENSION, Entry, Header, MAGIC, Timestamp, UNRECORDED_EXTENSION, VERSION, compute_checksum,
    encode_frame, encode_preamble,
};
use super::format_1::Converter;
use crate::config::Settings;
use crate::error::SettingsError;
use crate::family::Family;
use rpstar_protocol::{Address, Safeguards, ServerId};
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 4 << 30;

/// Why a recording cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum RecordingError {
    #[error("there is no recording in {0:?}: run its nodes and clients with `--record`")]
    None(PathBuf),
    #[error("the recordings in {0:?} have more than {max} GiB, which an audit cannot hold in memory", max = MAX_BYTES >> 30)]
    TooLarge(PathBuf),
    #[error("{file:?}: {source}")]
    Unreadable { file: PathBuf, source: io::Error },
    #[error("{file:?} is corrupt at byte {offset}")]
    Corrupt { file: PathBuf, offset: u64 },
    #[error("{file:?} has format {version}, but this rpstar reads only formats 1 to {VERSION}")]
    Version { file: PathBuf, version: u32 },
    #[error("{file:?}: its settings: {source}")]
    Settings { file: PathBuf, source: SettingsError },
    #[error("{file:?} belongs to a different cluster than the other recordings")]
    Foreign { file: PathBuf },
}

/// One run of a node or a client.
#[derive(Clone, Debug)]
pub struct Recording {
    /// Its file.
    pub file: PathBuf,
    /// The node or client that ran.
    pub address: Address,
    /// When it started.
    pub start_time: Timestamp,
    /// The settings that it started with.
    pub settings: Settings,
    /// The safeguards that its machine had enabled.
    pub safeguards: Safeguards,
}

struct FrameReader<'a> {
    file: &'a Path,
    reader: BufReader<File>,
    offset: u64,
    body: Vec<u8>,
    version: u32,
}

fn map_io_error(file: &Path) -> impl FnOnce(io::Error) -> RecordingError {
    |source| RecordingError::Unreadable { file: file.to_owned(), source }
}

impl<'a> FrameReader<'a> {
    /// There is no header if the run was killed before it had written one.
    fn open(file: &'a Path) -> Result<(Self, Option<Header>), RecordingError> {
        let reader = BufReader::new(File::open(file).map_err(map_io_error(file))?);
        let mut frames = Self { file, reader, offset: 0, body: Vec::new(), version: VERSION };
        frames.read_body(MAGIC.len() + 4)?;
        match frames.body.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes) {
            Some(version @ 1..=VERSION) => {
                frames.offset = frames.body.len() as u64;
                frames.version = version;
            }
            Some(version) => return Err(RecordingError::Version { file: file.to_owned(), version }),
            None if frames.body.is_empty() => return Ok((frames, None)),
            None => return Err(frames.to_corruption_error()),
        }
        frames.read_frame().map(|header| (frames, header))
    }

    fn to_corruption_error(&self) -> RecordingError {
        RecordingError::Corrupt { file: self.file.to_owned(), offset: self.offset }
    }

    /// Returns whether `len` bytes were available. It allocates only for the bytes that exist.
    fn read_body(&mut self, len: usize) -> Result<bool, RecordingError> {
        self.body.clear();
        Ok((&mut self.reader).take(len as u64).read_to_end(&mut self.body).map_err(map_io_error(self.file))? == len)
    }

    /// A truncated frame was being written when its run ended.
    fn read_frame<T: DeserializeOwned>(&mut self) -> Result<Option<T>, RecordingError> {
        self.read_body(12)?;
        let Some((&len, Ok(checksum))) =
            self.body.split_first_chunk().map(|(len, checksum)| (len, <[u8; 8]>::try_from(checksum)))
        else {
            return Ok(None);
        };
        if compute_checksum(len, &[])[..4] != checksum[..4] {
            return Err(self.to_corruption_error());
        }
        if !self.read_body(u32::from_le_bytes(len) as usize)? {
            return Ok(None);
        }
        let body =
            (compute_checksum(len, &self.body) == checksum).then(|| postcard::from_bytes(&self.body).ok()).flatten();
        let body = body.ok_or_else(|| self.to_corruption_error())?;
        self.offset += 12 + self.body.len() as u64;
        Ok(Some(body))
    }
}

/// Recordings that were gathered from several hosts may lie directly in `cluster`.
fn find_directory(cluster: &Path) -> PathBuf {
    Some(cluster.join(DIRECTORY)).filter(|directory| directory.is_dir()).unwrap_or_else(|| cluster.to_owned())
}

impl Recording {
    /// Returns a node that has run without recording after a recorded run.
    pub fn find_unrecorded_node(cluster: &Path) -> Result<Option<ServerId>, RecordingError> {
        let directory = find_directory(cluster);
        let paths = directory.read_dir().map_err(map_io_error(&directory))?.flatten().map(|entry| entry.path());
        let markers = paths.filter(|path| path.extension().is_some_and(|extension| extension == UNRECORDED_EXTENSION));
        Ok(markers
            .filter_map(|path| path.file_stem()?.to_str()?.strip_prefix("node-")?.parse().ok())
            .min()
            .map(ServerId))
    }

    /// The recordings in a cluster's directory, in the order in which they started.
    pub fn find_all(cluster: &Path) -> Result<Vec<Self>, RecordingError> {
        let directory = find_directory(cluster);
        let mut recordings: Vec<Self> = Vec::new();
        for item in directory.read_dir().map_err(map_io_error(&directory))? {
            let file = item.map_err(map_io_error(&directory))?.path();
            if file.extension().is_some_and(|extension| extension == EXTENSION) {
                recordings.extend(Self::open(file)?);
            }
        }
        if recordings.iter().filter_map(|it| it.file.metadata().ok()).map(|it| it.len()).sum::<u64>() > MAX_BYTES {
            return Err(RecordingError::TooLarge(directory));
        }
        recordings.sort_by_key(|recording| (recording.start_time, recording.address));
        let get_kind = |recording: &Self| (recording.settings.protocol, recording.settings.redundancy());
        let first = recordings.first().ok_or_else(|| RecordingError::None(cluster.to_owned()))?;
        match recordings.iter().find(|recording| get_kind(recording) != get_kind(first)) {
            Some(foreign) => Err(RecordingError::Foreign { file: foreign.file.clone() }),
            None => Ok(recordings),
        }
    }

    fn open(file: PathBuf) -> Result<Option<Self>, RecordingError> {
        let (FrameReader { version, .. }, header) = FrameReader::open(&file)?;
        let Some(Header { address, start_time, settings }) = header else { return Ok(None) };
        let safeguards = if version == 1 { Safeguards::FORMAT_1 } else { Safeguards::ALL };
        let settings = Self::parse_settings(&file, &settings)?;
        match address {
            Address::Server(id) if id.index() >= settings.nodes.len() => Err(RecordingError::Foreign { file }),
            _ => Ok(Some(Self { file, address, start_time, settings, safeguards })),
        }
    }

    /// Parses the settings of an [`Entry::Reconfigured`] in `file`.
    pub fn parse_settings(file: &Path, text: &str) -> Result<Settings, RecordingError> {
        Settings::parse(text).map_err(|source| RecordingError::Settings { file: file.to_owned(), source })
    }

    /// Its entries, read lazily. Stop at the first error.
    pub fn entries<F: Family>(
        &self,
    ) -> Result<impl Iterator<Item = Result<(Timestamp, Entry<F>), RecordingError>>, RecordingError> {
        let (mut frames, _) = FrameReader::open(&self.file)?;
        let mut converter = Converter::default();
        Ok(std::iter::from_fn(move || match frames.version {
            1 => {
                frames.read_frame().map(|it| it.map(|(time, entry)| (time, converter.convert_entry(entry)))).transpose()
            }
            _ => frames.read_frame().transpose(),
        }))
    }

    /// Replaces its entries, so that a test can inject a fault for an audit to find.
    pub fn rewrite<F: Family>(&self, entries: &[(Timestamp, Entry<F>)]) -> io::Result<()> {
        let mut bytes = encode_preamble(&Header {
            address: self.address,
            start_time: self.start_time,
            settings: self.settings.to_toml(),
        });
        entries.iter().for_each(|entry| bytes.extend(encode_frame(entry)));
        std::fs::write(&self.file, bytes)
    }
}

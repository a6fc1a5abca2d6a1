//! What the readers of all formats share.

use super::error::{LoadCause, MAX_LINE_BYTES};
use crate::commands::cluster::shared::BACKUP_MAGIC;
use rpstar_runtime::Record;
use std::io::{BufRead, Read};

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

pub trait RecordReader {
    /// Returns `None` at the end of the input.
    fn read_record(&mut self) -> Result<Option<Record>, LoadCause>;
    /// The line, counted from 1, on which the last record or error began.
    fn get_line_number(&self) -> u64;
}

/// Fails if `prefix`, the first bytes of the input, shows that it is not UTF-8 text.
pub fn check_signature(prefix: &[u8]) -> Result<(), LoadCause> {
    let found = match prefix {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..] => "UTF-16 or UTF-32; save the file as UTF-8",
        [b'P', b'K', 3, 4, ..] => "a ZIP archive or a spreadsheet; export it as CSV",
        [0x1f, 0x8b, ..] => "gzip data; pipe it through `gunzip` into `rpstar load -`",
        _ if matches!(prefix.strip_prefix(BACKUP_MAGIC), Some([_, 0, ..])) => "a backup, which `rpstar restore` reads",
        _ => return Ok(()),
    };
    Err(LoadCause::WrongFormat { expected: "UTF-8 text", found })
}

/// Reads lines of bounded length.
pub struct LineReader<R> {
    input: R,
    buffer: Vec<u8>,
    pub line_number: u64,
}

impl<R: BufRead> LineReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), line_number: 0 }
    }

    /// Returns the next line, without its terminator or a byte-order mark. Concatenated files have several marks.
    pub fn read_line(&mut self) -> Result<Option<&str>, LoadCause> {
        self.buffer.clear();
        self.line_number += 1;
        match (&mut self.input).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut self.buffer)? {
            0 => return Ok(None),
            1..=MAX_LINE_BYTES => {}
            _ => return Err(LoadCause::LineTooLong),
        }
        let line = str::from_utf8(&self.buffer).map_err(|_| LoadCause::NotUtf8)?;
        Ok(Some(line.trim_start_matches(BYTE_ORDER_MARK).trim_end_matches(['\n', '\r'])))
    }
}

//! Tab-separated values, as `scan` prints them: no quoting, and backslash escapes.

use super::error::LoadCause;
use super::reader::{LineReader, RecordReader};
use rpstar_runtime::Record;
use std::io::BufRead;

pub struct TsvReader<R> {
    lines: LineReader<R>,
    has_header: bool,
    is_first_row: bool,
}

impl<R: BufRead> TsvReader<R> {
    pub fn new(input: R, has_header: bool) -> Self {
        Self { lines: LineReader::new(input), has_header, is_first_row: true }
    }
}

impl<R: BufRead> RecordReader for TsvReader<R> {
    fn read_record(&mut self) -> Result<Option<Record>, LoadCause> {
        while let Some(line) = self.lines.read_line()? {
            if line.contains('\r') {
                return Err(LoadCause::LoneCarriageReturn);
            } else if line.trim_matches(' ').is_empty() {
                continue;
            }
            let is_first_row = std::mem::take(&mut self.is_first_row);
            // `scan` prints the empty key first, so a later row of only tabs is a spreadsheet's empty row.
            let is_skipped = if is_first_row { self.has_header } else { line.bytes().all(|byte| byte == b'\t') };
            if is_skipped {
                continue;
            }
            return match line.split_once('\t').map(|(key, value)| (key, value.trim_end_matches('\t'))) {
                Some((key, value)) if !value.contains('\t') => Ok(Some((unescape_field(key)?, unescape_field(value)?))),
                _ => Err(LoadCause::FieldCount { delimiter: '\t', count: line.split('\t').count() }),
            };
        }
        Ok(None)
    }

    fn get_line_number(&self) -> u64 {
        self.lines.line_number
    }
}

fn parse_hex(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// Appends the bytes of the escape at the start of `text`, which follows a backslash, and returns the rest of `text`.
fn decode_escape<'a>(text: &'a str, bytes: &mut Vec<u8>) -> Option<&'a str> {
    let (kind, rest) = text.split_at_checked(1)?;
    let byte = match kind {
        "t" => b'\t',
        "n" => b'\n',
        "r" => b'\r',
        "0" => 0,
        "\\" | "'" | "\"" => kind.as_bytes()[0],
        "x" => {
            let (digits, rest) = rest.split_at_checked(2)?;
            bytes.push(parse_hex(digits)? as u8);
            return Some(rest);
        }
        "u" => {
            let (digits, rest) = rest.strip_prefix('{')?.split_once('}')?;
            bytes.extend(char::from_u32(parse_hex(digits)?)?.encode_utf8(&mut [0; 4]).bytes());
            return Some(rest);
        }
        _ => return None,
    };
    bytes.push(byte);
    Some(rest)
}

/// The inverse of the `Display` of keys and values.
fn unescape_field<T: for<'a> From<&'a [u8]>>(mut text: &str) -> Result<T, LoadCause> {
    let mut bytes = Vec::new();
    while let Some((literal, escaped)) = text.split_once('\\') {
        bytes.extend(literal.as_bytes());
        text = decode_escape(escaped, &mut bytes)
            .ok_or_else(|| LoadCause::InvalidEscape(escaped.chars().take(1).collect()))?;
    }
    if bytes.is_empty() {
        return Ok(text.as_bytes().into());
    }
    bytes.extend(text.as_bytes());
    Ok(bytes[..].into())
}

//! Decodes requests and encodes replies.
//!
//! The `redis-protocol` crate parses nested arrays recursively, with no depth limit. A request is a flat array, so
//! its header is read here and only its strings are given to the crate.

use super::error::ReplyError;
use redis_protocol::resp2::decode::decode_range;
use redis_protocol::resp2::encode::encode_borrowed;
use redis_protocol::resp2::types::{BorrowedFrame, RangeFrame};
use std::io::Write;

const MAX_ARGUMENT_COUNT: usize = 4096;
/// The longest header, `*` or `$` with a 64-bit length and CRLF, is shorter.
const MAX_HEADER_BYTES: usize = 32;

/// Decodes the request at the start of `input` into `arguments`. Returns its length, or `None` if it is incomplete.
pub fn decode_request<'a>(
    input: &'a [u8],
    max_bytes: usize,
    arguments: &mut Vec<&'a [u8]>,
) -> Result<Option<usize>, ReplyError> {
    arguments.clear();
    let bounded = &input[..input.len().min(max_bytes)];
    let len =
        if input.starts_with(b"*") { decode_array(bounded, arguments) } else { decode_inline(bounded, arguments) };
    match len? {
        None if input.len() >= max_bytes => Err(ReplyError::TooLarge { max: max_bytes, unit: "bytes" }),
        _ if arguments.len() > MAX_ARGUMENT_COUNT => Err(TOO_MANY_ARGUMENTS),
        len => Ok(len),
    }
}

const TOO_MANY_ARGUMENTS: ReplyError = ReplyError::TooLarge { max: MAX_ARGUMENT_COUNT, unit: "arguments" };

/// Returns the first line of `input` with its LF, if it is complete.
fn find_line(input: &[u8]) -> Option<&[u8]> {
    input.iter().position(|&byte| byte == b'\n').map(|index| &input[..=index])
}

fn decode_array<'a>(input: &'a [u8], arguments: &mut Vec<&'a [u8]>) -> Result<Option<usize>, ReplyError> {
    const INVALID_HEADER: ReplyError = ReplyError::Protocol("invalid array length");
    let Some(header) = find_line(&input[..input.len().min(MAX_HEADER_BYTES)]) else {
        return if input.len() < MAX_HEADER_BYTES { Ok(None) } else { Err(INVALID_HEADER) };
    };
    let count: usize = parse_number(header[1..].trim_ascii_end()).ok_or(INVALID_HEADER)?;
    if count > MAX_ARGUMENT_COUNT {
        return Err(TOO_MANY_ARGUMENTS);
    }
    let mut rest = &input[header.len()..];
    for _ in 0..count {
        const INVALID_STRING: ReplyError = ReplyError::Protocol("expected a bulk string of the stated length");
        if rest.first().is_some_and(|&kind| kind != b'$') {
            return Err(INVALID_STRING);
        }
        match decode_range(rest) {
            Ok(None) => return Ok(None),
            // The crate skips the terminator without checking it.
            Ok(Some((RangeFrame::BulkString((start, end)), len))) if rest[end..len] == *b"\r\n" => {
                arguments.push(&rest[start..end]);
                rest = &rest[len..];
            }
            _ => return Err(INVALID_STRING),
        }
    }
    Ok(Some(input.len() - rest.len()))
}

/// An inline request is a line of words.
fn decode_inline<'a>(input: &'a [u8], arguments: &mut Vec<&'a [u8]>) -> Result<Option<usize>, ReplyError> {
    let Some(line) = find_line(input) else { return Ok(None) };
    if line.iter().any(|byte| matches!(byte, b'"' | b'\'')) {
        return Err(ReplyError::Protocol("quotes in an inline request are not supported; send an array"));
    }
    arguments.extend(line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
    Ok(Some(line.len()))
}

pub fn parse_number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The replies that have not been sent yet.
#[derive(Default)]
pub struct ReplyBuffer {
    pub bytes: Vec<u8>,
    /// RESP3 differs from RESP2, for these replies, only in nulls and maps.
    pub is_resp3: bool,
}

impl ReplyBuffer {
    fn write_frame(&mut self, frame: &BorrowedFrame) {
        let start = self.bytes.len();
        self.bytes.resize(start + frame.encode_len(false), 0);
        let len = encode_borrowed(&mut self.bytes[start..], frame, false).expect("`encode_len` bytes suffice");
        self.bytes.truncate(start + len);
    }

    pub fn write_status(&mut self, status: &str) {
        self.write_frame(&BorrowedFrame::SimpleString(status.as_bytes()));
    }

    pub fn write_error(&mut self, error: &ReplyError) {
        self.write_frame(&BorrowedFrame::Error(&error.to_string().replace(['\r', '\n'], " ")));
    }

    pub fn write_integer(&mut self, number: usize) {
        self.write_frame(&BorrowedFrame::Integer(number as i64));
    }

    pub fn write_string(&mut self, bytes: impl AsRef<[u8]>) {
        self.write_frame(&BorrowedFrame::BulkString(bytes.as_ref()));
    }

    pub fn write_null(&mut self) {
        if self.is_resp3 { self.bytes.extend(b"_\r\n") } else { self.write_frame(&BorrowedFrame::Null) }
    }

    /// `len` replies must follow.
    pub fn begin_array(&mut self, len: usize) {
        let _ = write!(self.bytes, "*{len}\r\n");
    }

    /// `len` pairs of replies must follow.
    pub fn begin_map(&mut self, len: usize) {
        if self.is_resp3 { _ = write!(self.bytes, "%{len}\r\n") } else { self.begin_array(2 * len) }
    }
}

//! Comma-separated values (RFC 4180), with an optional header.

use super::error::{LoadCause, MAX_LINE_BYTES};
use super::reader::{BYTE_ORDER_MARK, RecordReader};
use rpstar_runtime::Record;
use std::io::{self, BufRead, Read};

const MAX_TITLE_ROWS: usize = 5;

/// Gives the parser at most one line for each read, and ends the input of a row that is too long. The parser returns
/// a terminated row before it reads on, so a row for which it reached the end has an unclosed quote.
struct RowInput<R> {
    input: R,
    next_line_number: u64,
    /// The first line that is not empty since the current row was requested.
    row_line_number: Option<u64>,
    row_bytes: usize,
    has_ended: bool,
}

impl<R: BufRead> Read for RowInput<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let available = if self.row_bytes > MAX_LINE_BYTES { &[] } else { self.input.fill_buf()? };
        let available = &available[..available.len().min(buffer.len())];
        let line = available.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let len = line.len();
        buffer[..len].copy_from_slice(line);
        if line.iter().any(|byte| !matches!(byte, b'\r' | b'\n')) {
            self.row_line_number.get_or_insert(self.next_line_number);
        }
        self.next_line_number += u64::from(line.ends_with(b"\n"));
        self.row_bytes += if self.row_line_number.is_some() { len } else { 0 };
        self.has_ended |= len == 0;
        self.input.consume(len);
        Ok(len)
    }
}

pub struct CsvReader<R> {
    parser: csv::Reader<RowInput<io::Chain<R, &'static [u8]>>>,
    row: csv::ByteRecord,
    delimiter: u8,
    has_header: bool,
    is_first_row: bool,
    is_value_first: bool,
    line_number: u64,
}

/// A first line without a comma is no valid row, so its semicolon or tab must be the delimiter.
fn detect_delimiter(prefix: &[u8]) -> u8 {
    let mut lines = prefix.split(|byte| matches!(byte, b'\r' | b'\n'));
    let line = lines.find(|line| !line.trim_ascii().is_empty()).unwrap_or_default();
    b",;\t".iter().copied().find(|delimiter| line.contains(delimiter)).unwrap_or(b',')
}

/// Fails if `key,value` is among the first lines but not the first: the lines above it would be loaded as records.
fn check_header_is_first(prefix: &[u8], delimiter: u8, skipped_line_count: usize) -> Result<(), LoadCause> {
    let header = [b"key", &[delimiter][..], b"value"].concat();
    let lines = prefix.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).skip(skipped_line_count);
    let mut rows = lines.filter(|line| line.iter().any(|&byte| byte != delimiter)).take(MAX_TITLE_ROWS + 1);
    match rows.position(|line| line.eq_ignore_ascii_case(&header)) {
        Some(1..) => Err(LoadCause::TitleAboveHeader),
        _ => Ok(()),
    }
}

impl<R: BufRead> CsvReader<R> {
    pub fn new(mut input: R, delimiter: Option<u8>, has_header: bool) -> Result<Self, LoadCause> {
        let prefix = input.fill_buf()?;
        let prefix = prefix.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(prefix);
        // `{"key": "a", "value": "1"}` would parse as two fields.
        if prefix.starts_with(b"{\"") || prefix.starts_with(b"[{") {
            return Err(LoadCause::WrongFormat { expected: "CSV", found: "JSON; `--format jsonl` reads JSON Lines" });
        }
        // Excel's `sep=;` line is parsed as a row, and skipped.
        let declared =
            if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = prefix { Some(*delimiter) } else { None };
        let delimiter = delimiter.or(declared).unwrap_or_else(|| detect_delimiter(prefix));
        check_header_is_first(prefix, delimiter, usize::from(declared.is_some()))?;
        let input = RowInput {
            input: input.chain(&b"\n"[..]),
            next_line_number: 1,
            row_line_number: None,
            row_bytes: 0,
            has_ended: false,
        };
        let parser =
            csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(input);
        let row = csv::ByteRecord::new();
        let mut reader =
            Self { parser, row, delimiter, has_header, is_first_row: true, is_value_first: false, line_number: 0 };
        if declared.is_some() {
            reader.read_row()?;
        }
        Ok(reader)
    }

    /// Returns false at the end of the input.
    fn read_row(&mut self) -> Result<bool, LoadCause> {
        self.parser.get_mut().row_line_number = None;
        self.parser.get_mut().row_bytes = 0;
        let result = self.parser.read_byte_record(&mut self.row);
        let input = self.parser.get_ref();
        // With CR alone as the terminator, the whole file is one line, and rows are counted instead.
        self.line_number = input.row_line_number.unwrap_or_default().max(self.line_number + 1);
        match result.map_err(io::Error::from)? {
            true if input.has_ended => Err(LoadCause::UnterminatedRow),
            has_row => Ok(has_row),
        }
    }
}

impl<R: BufRead> RecordReader for CsvReader<R> {
    fn read_record(&mut self) -> Result<Option<Record>, LoadCause> {
        while self.read_row()? {
            if self.row.iter().all(|field| field.trim_ascii().is_empty()) {
                continue;
            }
            // Spreadsheets pad rows with empty fields.
            if self.row.len() < 2 || self.row.iter().skip(2).any(|field| !field.is_empty()) {
                return Err(LoadCause::FieldCount { delimiter: self.delimiter.into(), count: self.row.len() });
            }
            let decode_field = |index| str::from_utf8(&self.row[index]).map_err(|_| LoadCause::NotUtf8);
            let fields = [decode_field(0)?, decode_field(1)?];
            if std::mem::take(&mut self.is_first_row) {
                let names = fields.map(|field| field.trim().to_ascii_lowercase());
                self.is_value_first = names == ["value", "key"];
                if self.has_header || self.is_value_first || names == ["key", "value"] {
                    if fields[1].starts_with(' ') {
                        return Err(LoadCause::SpaceAfterDelimiter);
                    }
                    continue;
                }
            }
            let key_index = usize::from(self.is_value_first);
            if fields[key_index].is_empty() {
                return Err(LoadCause::EmptyKey);
            }
            return Ok(Some((fields[key_index].into(), fields[1 - key_index].into())));
        }
        Ok(None)
    }

    fn get_line_number(&self) -> u64 {
        self.line_number
    }
}

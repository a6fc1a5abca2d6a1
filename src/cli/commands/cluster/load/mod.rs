//! `rpstar load`.

mod csv;
mod error;
mod jsonl;
mod reader;
mod tsv;

use super::shared::{BulkResult, BulkWriter, ClientArgs, CommandError};
use crate::error::Error;
use crate::exit::Exit;
use crate::output::progress;
use clap::ValueEnum;
use error::{LoadCause, LoadError};
use indicatif::HumanCount;
use reader::{LineReader, RecordReader};
use rpstar_models::escape_text;
use rpstar_runtime::{Write, WriteKind};
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// The records; - is standard input
    file: PathBuf,
    /// The file's format [default: its extension, or else jsonl]
    #[arg(long = "format", id = "record_format", value_name = "FORMAT", value_enum, ignore_case = true)]
    format: Option<RecordFormat>,
    /// TSV and CSV: skip the first row. A CSV header of `key,value` is always skipped
    #[arg(long)]
    header: bool,
    /// CSV: the field delimiter [default: a comma, or else the first line's semicolon or tab]
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum RecordFormat {
    /// Lines of {"key": "…", "value": "…"}, as `scan --json` prints them
    Jsonl,
    /// A key, a tab and a value on each line, with backslash escapes, as `scan` prints them
    Tsv,
    /// Two columns, quoted as in RFC 4180
    Csv,
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    if let &[byte] = text.as_bytes() { Ok(byte) } else { Err("expected one ASCII character") }
}

/// Completes the writes in flight before a read that would block: the client has no thread to send or retry them.
struct FlushingInput<'a> {
    file: File,
    writer: &'a RefCell<BulkWriter>,
}

impl Read for FlushingInput<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if rustix::io::ioctl_fionread(&self.file).unwrap_or(0) == 0 {
            self.writer.borrow_mut().flush();
        }
        self.file.read(buffer)
    }
}

fn open_input(path: &Path) -> io::Result<File> {
    if path == Path::new("-") { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) }
}

fn create_reader<'a>(args: &Args, mut input: impl BufRead + 'a) -> Result<Box<dyn RecordReader + 'a>, LoadCause> {
    let parse_extension = || RecordFormat::from_str(args.file.extension()?.to_str()?, true).ok();
    reader::check_signature(input.fill_buf()?)?;
    Ok(match args.format.or_else(parse_extension).unwrap_or(RecordFormat::Jsonl) {
        RecordFormat::Jsonl => {
            jsonl::check_not_array(input.fill_buf()?)?;
            Box::new(jsonl::JsonlReader(LineReader::new(input)))
        }
        RecordFormat::Tsv => Box::new(tsv::TsvReader::new(input, args.header)),
        RecordFormat::Csv => Box::new(csv::CsvReader::new(input, args.delimiter, args.header)?),
    })
}

/// Stops at the first failed write, or with the line number and cause of the first invalid record.
fn submit_records(args: &Args, input: impl BufRead, writer: &RefCell<BulkWriter>) -> Result<(), (u64, LoadCause)> {
    let mut reader = create_reader(args, input).map_err(|cause| (1, cause))?;
    while !writer.borrow().has_failed()
        && let Some((key, value)) = reader.read_record().map_err(|cause| (reader.get_line_number(), cause))?
    {
        writer.borrow_mut().submit(reader.get_line_number(), Write { key, kind: WriteKind::Put(value) });
    }
    Ok(())
}

pub fn run(args: &Args, out: &mut dyn io::Write) -> Result<Exit, Error> {
    let writer = RefCell::new(BulkWriter::new(args.client.connect()?));
    let file = open_input(&args.file).map_err(|source| CommandError::Unreadable { path: args.file.clone(), source })?;
    let bar = progress::create_byte_bar(file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len()));
    let input = BufReader::with_capacity(1 << 16, bar.wrap_read(FlushingInput { file, writer: &writer }));
    let input_failure = submit_records(args, input, &writer).err();
    let BulkResult { applied_count, last_sent_position, failure } = writer.into_inner().finish();
    bar.finish_and_clear();
    let failure = failure.map(|(line_number, error)| (line_number, error.into())).or(input_failure);
    if args.client.format.json {
        let failed_line = failure.as_ref().map(|(line_number, _)| line_number);
        writeln!(out, "{}", serde_json::json!({"loaded": applied_count, "failed_line": failed_line}))?;
    } else if failure.is_none() {
        writeln!(out, "Loaded {} records.", HumanCount(applied_count))?;
    }
    let Some((line_number, cause)) = failure else { return Ok(Exit::Done) };
    let file = escape_text(&args.file.to_string_lossy());
    Err(LoadError { file, line_number, cause, loaded_count: applied_count, last_sent_line_number: last_sent_position }
        .into())
}

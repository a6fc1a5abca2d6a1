//! JSON Lines, as `scan --json` prints them.

use super::error::LoadCause;
use super::reader::{LineReader, RecordReader};
use crate::commands::cluster::shared::JsonRecord;
use rpstar_runtime::Record;
use std::io::BufRead;

pub struct JsonlReader<R>(pub LineReader<R>);

impl<R: BufRead> RecordReader for JsonlReader<R> {
    fn read_record(&mut self) -> Result<Option<Record>, LoadCause> {
        while let Some(line) = self.0.read_line()? {
            return match line.trim_ascii().as_bytes() {
                [] => continue,
                [b'{'] => Err(LoadCause::WrongFormat {
                    expected: "JSON Lines, with one whole object on each line",
                    found: "indented JSON; `jq -c .` converts it",
                }),
                [b'{', ..] => Ok(Some(JsonRecord::parse_line(line.trim_ascii_end().as_bytes())?)),
                [b'[', ..] => Err(JSON_ARRAY),
                _ => Err(LoadCause::NotAJsonObject),
            };
        }
        Ok(None)
    }

    fn get_line_number(&self) -> u64 {
        self.0.line_number
    }
}

const JSON_ARRAY: LoadCause = LoadCause::WrongFormat {
    expected: "JSON Lines, with one object on each line",
    found: "a JSON array; `jq -c '.[]'` converts it",
};

/// Names a JSON array by the first bytes of the input, since its single line may exceed the length limit.
pub fn check_not_array(prefix: &[u8]) -> Result<(), LoadCause> {
    if prefix.starts_with(b"[") { Err(JSON_ARRAY) } else { Ok(()) }
}

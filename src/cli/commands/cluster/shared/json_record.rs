//! A record as a line of JSON. Bytes that are not UTF-8 go in `key_base64` or `value_base64`.

use base64::prelude::{BASE64_STANDARD, Engine};
use rpstar_runtime::{Key, Record, Value};
use serde::de::Error as _;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io::{self, Write};

type Field<'a> = Option<Cow<'a, str>>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a key and a value")]
pub struct JsonRecord<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Field<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Field<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Field<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Field<'a>,
}

/// Returns the text field and the base64 field, of which one is set.
fn encode_field(bytes: &[u8]) -> (Field<'_>, Field<'_>) {
    match str::from_utf8(bytes) {
        Ok(text) => (Some(text.into()), None),
        Err(_) => (None, Some(BASE64_STANDARD.encode(bytes).into())),
    }
}

fn decode_field<T: for<'a> From<&'a [u8]>>(name: &str, text: Field, base64: Field) -> serde_json::Result<T> {
    match (text, base64) {
        (Some(text), None) => Ok(text.as_bytes().into()),
        (None, Some(digits)) => match BASE64_STANDARD.decode(&*digits) {
            Ok(bytes) => Ok(bytes[..].into()),
            Err(error) => Err(serde_json::Error::custom(format_args!("`{name}_base64` is not base64: {error}"))),
        },
        _ => Err(serde_json::Error::custom(format_args!("it needs either `{name}` or `{name}_base64`"))),
    }
}

impl<'a> JsonRecord<'a> {
    pub fn new(key: &'a Key, value: Option<&'a Value>) -> Self {
        let (key, key_base64) = encode_field(key.bytes());
        let (value, value_base64) = value.map_or((None, None), |value| encode_field(value.bytes()));
        Self { key, key_base64, value, value_base64 }
    }

    pub fn write_line(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, self)?;
        out.write_all(b"\n")
    }

    pub fn parse_line(line: &[u8]) -> serde_json::Result<Record> {
        let JsonRecord { key, key_base64, value, value_base64 } = serde_json::from_slice(line)?;
        Ok((decode_field("key", key, key_base64)?, decode_field("value", value, value_base64)?))
    }
}

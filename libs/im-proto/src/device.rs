//! The bodies of the device protocol: one set of types, as JSON in version 1 and Protobuf in version 2.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

pub use crate::longline::device::v2::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Json = 1,
    Protobuf = 2,
}

impl Version {
    pub const ALL: [Self; 2] = [Self::Json, Self::Protobuf];

    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|version| *version as u32 == number)
    }

    /// An empty body has every field left out. The error never quotes the body.
    pub fn decode<T: prost::Message + DeserializeOwned + Default>(self, body: Bytes) -> Result<T, String> {
        match self {
            Self::Json if !body.is_empty() => {
                let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
                serde_json::from_slice(text).map_err(|error| {
                    let problem = if error.is_data() {
                        "has a field of the wrong type, or nested too deeply"
                    } else {
                        "is not JSON"
                    };
                    format!("the body {problem}, at line {} column {}", error.line(), error.column())
                })
            }
            _ => T::decode(body).map_err(|error| error.to_string()),
        }
    }

    pub fn encode<T: prost::Message + Serialize>(self, body: &T) -> Vec<u8> {
        match self {
            Self::Json => serde_json::to_vec(body).expect("no body has a map or a failing field"),
            Self::Protobuf => body.encode_to_vec(),
        }
    }

    /// A device's free-form field as JSON text. Protobuf's bytes become a base64 string.
    pub fn to_json(self, data: &[u8]) -> String {
        use base64::{Engine as _, engine::general_purpose::STANDARD};
        match self {
            Self::Json => String::from_utf8_lossy(data).into_owned(),
            Self::Protobuf => format!("\"{}\"", STANDARD.encode(data)),
        }
    }
}

impl Priority {
    /// How full a queue may be, in percent of its limit, for a request of this priority to get in.
    pub fn queue_percent(self) -> usize {
        match self {
            Self::Low => 50,
            Self::Normal | Self::Unspecified => 100,
            Self::Alarm => 150,
        }
    }
}

impl From<crate::v1::Error> for Error {
    fn from(error: crate::v1::Error) -> Self {
        Self {
            code: error.code().name(),
            message: error.message,
            retry_after_ms: error.retry_after_ms,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_may_be_wide_but_not_deeper_than_a_backend_can_parse() {
        let is_taken = |data: String| Version::Json.decode::<Report>(format!(r#"{{"data":{data}}}"#).into()).is_ok();
        assert!(is_taken(format!("[{}[]]", "[],".repeat(1_000))) && is_taken("[".repeat(100) + &"]".repeat(100)));
        assert!(!is_taken("[".repeat(200) + &"]".repeat(200)));
    }
}

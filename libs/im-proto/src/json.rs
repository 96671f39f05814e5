//! Where the JSON form differs from the generated fields.

use std::marker::PhantomData;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{device, v1::DeviceReport};

/// An enum field, which prost holds as a number, by its name.
pub struct Named<E>(PhantomData<E>);

impl<E: TryFrom<i32> + Into<i32> + Default + Serialize + for<'de> Deserialize<'de>> Named<E> {
    pub fn serialize<S: Serializer>(number: &i32, serializer: S) -> Result<S::Ok, S::Error> {
        E::try_from(*number).unwrap_or_default().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
        E::deserialize(deserializer).map(Into::into)
    }
}

pub mod base64 {
    use ::base64::{Engine, engine::general_purpose::STANDARD};
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        let decoded = STANDARD.decode(String::deserialize(deserializer)?);
        decoded.map(Bytes::from).map_err(|error| D::Error::custom(format!("not base64: {error}")))
    }
}

/// JSON text that is passed on untouched, so that no number in it loses digits. Empty is `null`.
pub mod embedded {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::value::RawValue;

    pub fn serialize<S: Serializer>(text: &impl AsRef<[u8]>, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_slice::<&RawValue>(text.as_ref()).ok().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: From<String>>(deserializer: D) -> Result<T, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?.get().to_owned();
        // The backend has to parse it. A `Value` stops at 128 levels, which few brackets cannot reach.
        if text.bytes().filter(|byte| b"[{".contains(byte)).count() >= 128
            && serde_json::from_str::<serde_json::Value>(&text).is_err()
        {
            return Err(serde::de::Error::custom("it is nested too deeply"));
        }
        Ok(text.into())
    }
}

/// A device's report, read from the bytes that are stored.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Report {
    device: String,
    /// Of the device protocol.
    version: u32,
    boot_id: String,
    /// By the device's clock.
    timestamp: i64,
    #[schema(value_type = String, example = "normal")]
    priority: device::Priority,
    /// What the device sent: any JSON in version 1, and a base64 string in version 2.
    #[serde(with = "embedded")]
    #[schema(value_type = Value)]
    data: String,
}

impl From<DeviceReport> for Report {
    fn from(DeviceReport { device, version, raw }: DeviceReport) -> Self {
        let dialect = device::Version::from_number(version).unwrap_or(device::Version::Protobuf);
        // The gateway has decoded these same bytes before.
        let report: device::Report = dialect.decode(raw).unwrap_or_default();
        let priority = Some(report.priority()).filter(|priority| *priority != device::Priority::Unspecified);
        let (priority, data) = (priority.unwrap_or(device::Priority::Normal), dialect.to_json(&report.data));
        Self { device, version, boot_id: report.boot_id, timestamp: report.timestamp, priority, data }
    }
}

impl utoipa::PartialSchema for DeviceReport {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        Report::schema()
    }
}

impl utoipa::ToSchema for DeviceReport {}

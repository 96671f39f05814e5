//! The HTTP headers of uploads and downloads.

use std::{collections::HashMap, ops::Range};

use base64::{Engine as _, engine::general_purpose::STANDARD};

/// Reads tus's `Upload-Metadata`. `None` unless every value is UTF-8 in base64.
pub fn upload_metadata(header: &str) -> Option<HashMap<&str, String>> {
    let pairs = header.split(',').map(str::trim).filter(|pair| !pair.is_empty());
    let decode = |(key, value)| Some((key, String::from_utf8(STANDARD.decode(value).ok()?).ok()?));
    pairs.map(|pair| decode(pair.split_once(' ').unwrap_or((pair, "")))).collect()
}

/// Reads `Range`. `None` for a header to ignore, as one with several ranges may be. An empty range cannot be satisfied.
pub fn byte_range(header: &str, size: u64) -> Option<Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", suffix) => size.saturating_sub(suffix.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    })
}

//! The HTTP headers that Longline reads itself, and ids.

#![no_main]

use std::net::IpAddr;

use im_core::{
    address::{Network, client_address},
    codec::http::{byte_range, upload_metadata},
};
use im_proto::{ConversationId, UserId};

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(byte_range(text, 1_000).is_none_or(|range| range.end <= 1_000));
    let _ = (upload_metadata(text), text.parse::<Network>(), text.parse::<ConversationId>());
    assert!(text.parse::<UserId>().ok().is_none_or(|user| user.as_device().is_none()));

    let (proxy, stranger, trusted) =
        (IpAddr::from([10, 0, 0, 1]), IpAddr::from([192, 0, 2, 1]), ["10.0.0.0/8".parse().unwrap()]);
    client_address(proxy, text.lines(), &trusted);
    assert_eq!(client_address(stranger, text.lines(), &trusted), stranger);
});

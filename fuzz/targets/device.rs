//! The device protocol: any split decodes the same, frames encode to what was read, and no body panics.

#![no_main]

use bytes::BytesMut;
use im_core::codec::device::{Frame, MAX_BODY_BYTES, Violation};
use im_proto::{
    device::{self, Version},
    v1::DeviceReport,
};

fn decode(bytes: &[u8], step: usize) -> (Vec<Frame>, Option<Violation>) {
    let (mut input, mut frames) = (BytesMut::new(), Vec::new());
    for chunk in bytes.chunks(step) {
        input.extend_from_slice(chunk);
        while let Some(outcome) = Frame::decode(&mut input, MAX_BODY_BYTES).transpose() {
            match outcome {
                Ok(frame) => frames.push(frame),
                Err(violation) => return (frames, Some(violation)),
            }
        }
        assert!(input.capacity() <= 2 * bytes.len() + 64, "memory follows the bytes received");
    }
    (frames, None)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((step, bytes)) = bytes.split_first() else { return };
    let (whole, mut encoded) = (decode(bytes, usize::MAX), Vec::new());
    assert_eq!(whole, decode(bytes, usize::from(*step) + 1));
    whole.0.iter().for_each(|frame| frame.encode(&mut encoded));
    assert!(bytes.starts_with(&encoded));

    for body in whole.0.into_iter().map(|frame| frame.body).chain([bytes.to_vec().into()]) {
        for version in Version::ALL {
            let _ = version.decode::<device::Login>(body.clone());
            let _ = version.decode::<device::Outcome>(body.clone());
            let _ = version.decode::<device::Error>(body.clone());
            let _ = version.decode::<device::Chunk>(body.clone());
            if version.decode::<device::Report>(body.clone()).is_ok() {
                let stored = DeviceReport { device: String::new(), version: version as u32, raw: body.clone() };
                serde_json::to_string(&stored).expect("a report that was taken can be exported");
            }
        }
    }
});

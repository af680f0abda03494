//! A built program as bytes: the driver's binary, and what a driver does not tell about one.
//!
//! The layout is [`MAGIC`], the BLAKE3 hash of the rest, one line of JSON, and the driver's binary.
//! A damaged binary can crash a driver, so none is passed on unchecked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::signature::Signature;
use crate::{Device, Error, Result};

/// Ends in the format's version.
pub(super) const MAGIC: &[u8] = b"bevy_opencl program 1\n";

#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub device: String,
    pub options: String,
    pub log: String,
    pub signatures: BTreeMap<String, Signature>,
}

/// Differs between any two devices or drivers that may not share binaries.
pub(super) fn device_identity(device: &Device) -> String {
    let versions = [device.info().version(), device.platform().info().version()];
    format!("{device}, {}", versions.map(Result::unwrap_or_default).join(", "))
}

pub(super) fn pack(description: &Description, binary: &[u8]) -> Vec<u8> {
    let line = serde_json::to_vec(description).expect("a description has only string keys");
    let body = [&line[..], b"\n", binary].concat();
    [MAGIC, blake3::hash(&body).as_bytes(), &body].concat()
}

pub(super) fn unpack<'a>(bytes: &'a [u8], device: &Device) -> Result<(Description, &'a [u8])> {
    let refuse = |problem: &str| Error::Binary(problem.to_owned());
    let rest = (bytes.strip_prefix(MAGIC))
        .ok_or_else(|| refuse("was not made by this version's `Program::binary`"))?;
    let read = || {
        let (hash, body) = rest.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        let line_end = body.iter().position(|byte| *byte == b'\n')?;
        let description = serde_json::from_slice::<Description>(&body[..line_end]).ok()?;
        (blake3::hash(body) == *hash).then_some((description, &body[line_end + 1..]))
    };
    let (description, binary) = read().ok_or_else(|| refuse("is damaged"))?;
    let here = device_identity(device);
    if description.device != here {
        return Err(refuse(&format!("was built for {}, and not for {here}", description.device)));
    }
    Ok((description, binary))
}

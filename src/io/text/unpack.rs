//! Unpacking gzip, bzip2, xz and zstd, which are known by their first bytes.

use std::io::{self, BufReader, Read};

use super::RowFile;
use crate::error::refuse;
use crate::{Error, Result};

/// Any file may unpack to this many bytes, and a larger one to this many times its size.
const ALWAYS_ALLOWED: u64 = 512 << 20;
const LARGEST_RATIO: u64 = 200;
/// Twice the dictionary of `xz -9`.
const XZ_MEMORY_KIB: u32 = 128 << 10;

pub(super) fn unpack(file: &mut RowFile) -> Result<()> {
    let (packed, size) = (BufReader::with_capacity(64 << 10, file.all()?), file.size()?);
    let unpacked: Box<dyn Read> = match file.head()?[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(packed))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, XZ_MEMORY_KIB))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(packed).map_err(Error::io(&file.path))?)
        }
        _ => return Ok(()),
    };
    file.rewrite(|copy| match io::copy(&mut unpacked.take(limit(size) + 1), copy) {
        Ok(written) => check_growth(size, written),
        Err(cause) if cause.kind() == io::ErrorKind::StorageFull => {
            Err(Error::io(&std::env::temp_dir())(cause))
        }
        Err(cause) => {
            refuse!(Data, "the compressed file is cut off or damaged ({cause}); fetch or save it again")
        }
    })
}

fn limit(packed: u64) -> u64 {
    packed.saturating_mul(LARGEST_RATIO).max(ALWAYS_ALLOWED)
}

/// Refuses a small file that would fill the disk or the memory.
pub(super) fn check_growth(packed: u64, unpacked: u64) -> Result<()> {
    if unpacked > limit(packed) {
        refuse!(
            Data,
            "the file expands to over {} MiB and over {LARGEST_RATIO} times its size, which is the limit; if that \
             is intended, pass it as plain CSV or LIBSVM text",
            ALWAYS_ALLOWED >> 20
        );
    }
    Ok(())
}

//! Unpacking gzip, bzip2, xz, zstd and a zip archive of one file, which are known by their first bytes.

use std::io::{self, BufReader, Read};

use super::RowFile;
use crate::error::refuse;
use crate::io::guard::guarded;
use crate::io::quote::quote_some;
use crate::{Error, Result};

/// Any file may unpack to this many bytes, and a larger one to this many times its size.
const ALWAYS_ALLOWED: u64 = 512 << 20;
const LARGEST_RATIO: u64 = 200;
/// Twice the dictionary of `xz -9`.
const XZ_MEMORY_KIB: u32 = 128 << 10;

pub(super) fn unpack(file: &mut RowFile) -> Result<()> {
    let (packed, size) = (BufReader::with_capacity(64 << 10, file.all()?), file.size()?);
    let mut archive;
    let unpacked: Box<dyn Read> = match file.head()?[..] {
        [b'P', b'K', 3, 4, ..] => {
            // A workbook is an archive too, and its reader tells of any damage.
            match guarded(|| zip::ZipArchive::new(packed)) {
                Ok(opened) if opened.index_for_name("[Content_Types].xml").is_none() => archive = opened,
                _ => return Ok(()),
            }
            let name = only_file(&archive)?;
            match archive.by_name(&name) {
                Ok(entry) => Box::new(entry),
                Err(cause) => refuse!(Data, "the archive cannot be unpacked here ({cause}); unzip it first"),
            }
        }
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

/// The name of an archive's file, apart from the folders and the metadata that macOS adds.
fn only_file(archive: &zip::ZipArchive<impl Read + io::Seek>) -> Result<String> {
    let is_file = |name: &String| !name.ends_with('/') && !name.starts_with("__MACOSX/");
    let mut names: Vec<String> = archive.file_names().flatten().map(String::from).filter(is_file).collect();
    if names.len() != 1 {
        refuse!(
            Data,
            "the archive holds {} files ({}), not one; unzip it first",
            names.len(),
            quote_some(&names)
        );
    }
    Ok(names.remove(0))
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

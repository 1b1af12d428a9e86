//! The three containers of arrays: safetensors, npz and npy.

use std::io::{Cursor, Read};
use std::ops::Range;
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};
use zip::{CompressionMethod, ZipArchive};

use super::array::Array;
use super::layout::{Kind, Layout};
use crate::error::refuse;
use crate::io::guard::{guarded, zeros};
use crate::io::quote::quote_some;
use crate::matrix::Buffer;
use crate::message::{message, option};
use crate::{Error, Result};

/// The longest npy header, as in NumPy.
const LONGEST_HEADER: usize = 10_000;
/// The fewest bytes before an npy header.
const SHORTEST_PREAMBLE: usize = 10;
/// Deflate cannot shrink bytes by more than this.
const BEST_COMPRESSION: u64 = 1032;

const NAMED_FIELDS: &str = "it has named fields; save frame.to_numpy(), or save the table as .parquet";

/// A file of named arrays. An array is unpacked only when it is asked for.
pub(in crate::io) struct Archive {
    buffer: Buffer,
    names: Vec<String>,
    index: Index,
}

enum Index {
    Safetensors { start: usize, metadata: Metadata },
    Npz,
    Npy,
}

impl Archive {
    /// Maps a file. The lone array of an npy file is called `lone`.
    pub(super) fn open(path: &Path, lone: &str) -> Result<Self> {
        let buffer = Buffer::map(path)?;
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("safetensors") => Self::safetensors(buffer),
            Some("npz") => Self::npz(buffer),
            _ => Ok(Self { buffer, names: vec![lone.to_owned()], index: Index::Npy }),
        }
    }

    fn safetensors(buffer: Buffer) -> Result<Self> {
        let (header, metadata) = SafeTensors::read_metadata(&buffer).map_err(damaged("safetensors"))?;
        let names = metadata.offset_keys();
        Ok(Self { buffer, names, index: Index::Safetensors { start: size_of::<u64>() + header, metadata } })
    }

    pub(in crate::io) fn npz(buffer: Buffer) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(&*buffer)).map_err(damaged("npz"))?;
        let name =
            |name: &[u8]| String::from_utf8_lossy(name.strip_suffix(b".npy").unwrap_or(name)).into_owned();
        let names = zip.file_names_raw().map(name).collect();
        Ok(Self { buffer, names, index: Index::Npz })
    }

    /// The place of the array with this role. `X` and `y` serve for `features` and `labels`.
    fn find(&self, role: &str) -> Option<usize> {
        let place = |name: &str| self.names.iter().position(|other| other.eq_ignore_ascii_case(name));
        place(role).or_else(|| match role {
            "features" => place("x"),
            "labels" => place("y"),
            _ => None,
        })
    }

    /// The JSON under a key of a safetensors file's metadata.
    pub(super) fn metadata<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        let Index::Safetensors { metadata, .. } = &self.index else { return None };
        serde_json::from_str(metadata.metadata().as_ref()?.get(key)?).ok()
    }

    pub(super) fn has(&self, role: &str) -> bool {
        self.find(role).is_some()
    }

    /// Whether the array lies in the mapped file, rather than in an unpacked copy.
    pub(super) fn maps(&self, array: &Array) -> bool {
        self.buffer.as_ptr_range().contains(&array.bytes().as_ptr())
    }

    /// The names of the arrays that have none of these roles.
    pub(super) fn others(&self, roles: &[&str]) -> Vec<&String> {
        let used: Vec<usize> = roles.iter().filter_map(|role| self.find(role)).collect();
        let names = self.names.iter().enumerate();
        names.filter_map(|(place, name)| (!used.contains(&place)).then_some(name)).collect()
    }

    /// The array with this role, if there is one.
    pub(super) fn get(&self, role: &str) -> Result<Option<Array>> {
        let Some(place) = self.find(role) else { return Ok(None) };
        let array = match &self.index {
            Index::Safetensors { start, metadata } => self.tensor(*start, metadata, &self.names[place]),
            Index::Npz => self.member(place),
            Index::Npy => npy(self.buffer.clone(), 0..self.buffer.len()),
        };
        array.map(Some).map_err(about(role))
    }

    pub(in crate::io) fn require(&self, role: &str) -> Result<Array> {
        match (self.get(role)?, &self.index) {
            (Some(array), _) => Ok(array),
            (None, Index::Npy) => {
                refuse!(Data, ["an .npy file holds no {role}; pass ", option("ReadOptions::labels")])
            }
            (None, _) => refuse!(
                Data,
                "there is no array called `{role}` among [{}]; save `features` [n, d] and `labels` [n]",
                quote_some(&self.names)
            ),
        }
    }

    fn tensor(&self, start: usize, metadata: &Metadata, name: &str) -> Result<Array> {
        let Some(info) = metadata.info(name) else { refuse!(Data, "the header does not describe it") };
        let kind = match info.dtype {
            Dtype::BOOL => Kind::Bool,
            Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Kind::Unsigned,
            Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Kind::Signed,
            Dtype::F16 | Dtype::F32 | Dtype::F64 => Kind::Float,
            Dtype::BF16 => Kind::Bfloat,
            Dtype::F8_E4M3 => Kind::Float8E4m3,
            Dtype::F8_E5M2 => Kind::Float8E5m2,
            other => refuse!(Data, "the type {other} cannot be read; save it as float32"),
        };
        let layout = Layout { kind, size: info.dtype.bitsize() / 8, big_endian: false, fortran: false };
        let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
        Array::new(self.buffer.clone(), bytes, layout, info.shape.clone())
    }

    fn member(&self, place: usize) -> Result<Array> {
        let mut zip = ZipArchive::new(Cursor::new(&*self.buffer)).map_err(damaged("npz"))?;
        let mut member = zip.by_index(place).map_err(damaged("npz"))?;
        let (size, whole) = (member.size(), self.buffer.len() as u64);
        let start = member.data_start().filter(|_| member.compression() == CompressionMethod::Stored);
        if let Some(start) = start.filter(|start| start.saturating_add(size) <= whole) {
            return npy(self.buffer.clone(), start as usize..(start + size) as usize);
        }
        if size / BEST_COMPRESSION > member.compressed_size().min(whole) {
            return Err(damaged("npz")(format!("it cannot hold the {size} bytes that it claims")));
        }
        let mut bytes = zeros::<u8>(size as usize, 1)?;
        // The checksum is tested on reaching the end.
        member.read_exact(&mut bytes).and_then(|()| member.read(&mut [0])).map_err(damaged("npz"))?;
        npy(Buffer::from_vec(bytes), 0..size as usize)
    }
}

/// The array that is written in npy's format in `bytes` of `buffer`.
fn npy(buffer: Buffer, bytes: Range<usize>) -> Result<Array> {
    let mut rest = &buffer[bytes.clone()];
    // Six bytes of magic and two of version, then the header's length: two bytes in version 1, else four.
    let length = match *rest {
        [0x93, _, _, _, _, _, 1, _, a, b, ..] => u16::from_le_bytes([a, b]).into(),
        [0x93, _, _, _, _, _, _, _, a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]) as usize,
        _ => 0,
    };
    if length > LONGEST_HEADER {
        return Err(damaged("npy")(format!("its header claims {length} bytes")));
    }
    // The header's parser takes exponential time in the depth of brackets, and a plain array has two pairs.
    let header = rest.get(SHORTEST_PREAMBLE..).unwrap_or_default().iter().take(length);
    if header.filter(|byte| b"([{".contains(byte)).count() > 3 {
        refuse!(Data, "{NAMED_FIELDS}");
    }
    let header = guarded(|| NpyHeader::from_reader(&mut rest)).map_err(damaged("npy"))?;
    let DType::Plain(item) = header.dtype() else { refuse!(Data, "{NAMED_FIELDS}") };
    let size = item.num_bytes().unwrap_or(0);
    let kind = match item.type_char() {
        TypeChar::Bool => Kind::Bool,
        TypeChar::Uint => Kind::Unsigned,
        TypeChar::Int => Kind::Signed,
        TypeChar::Float if size <= 8 => Kind::Float,
        TypeChar::ByteStr => Kind::Utf8,
        TypeChar::UnicodeStr => Kind::Utf32,
        TypeChar::Object => refuse!(
            Data,
            "it holds pickled Python objects; save it after .astype(\"float32\"), or .astype(\"U\") for texts"
        ),
        _ => refuse!(Data, "the type {item} cannot be read; save it after .astype(\"float64\")"),
    };
    let (big_endian, fortran) = (item.endianness() == Endianness::Big, header.order() == Order::Fortran);
    let shape = header.shape().iter().map(|&length| length as usize).collect();
    let items = bytes.end - rest.len()..bytes.end;
    Array::new(buffer, items, Layout { kind, size, big_endian, fortran }, shape)
}

fn damaged<E: std::fmt::Display>(format: &str) -> impl Fn(E) -> Error {
    move |cause| {
        Error::Data(format!("the file is cut off, damaged or not {format} ({cause}); save it again").into())
    }
}

/// For `map_err`: names the array that a complaint is about.
pub(super) fn about(role: &str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Data(cause) => Error::Data(message!["`{role}`: ", cause]),
        other => other,
    }
}

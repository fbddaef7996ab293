//! NumPy's `.npy` and `.npz` files, which hold real inputs for verification.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use bytes::Bytes;
use regex::Regex;

use crate::ops::copy::transpose;
use crate::support::limits;
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};
use crate::{Error, Result};

/// A pattern, since the crates that read this header hand it to a Python parser with no limit on nesting.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let fields =
        r"'descr': *'([<>|])([bfiucSU])([1-9][0-9]{0,7})', *'fortran_order': *(True|False), *'shape': *\((.*)\)";
    Regex::new(fields).expect("the pattern is valid")
});

/// The array that `numpy.save` wrote.
pub fn read_npy(path: &Path) -> Result<Tensor> {
    let file = File::open(path).map_err(|error| Error::file(path, error))?;
    read_array(file).map_err(|error| Error::file(path, error))
}

/// The arrays that `numpy.savez` or `numpy.savez_compressed` wrote, with their names.
pub fn read_npz(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let file = File::open(path).map_err(|error| Error::file(path, error))?;
    let damaged = |error| Error::file(path, format_args!("not a file that `numpy.savez` wrote: {error}"));
    let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
    let (mut arrays, mut total) = (Vec::new(), 0);
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let name = entry.name().map_err(damaged)?.trim_end_matches(".npy").to_owned();
        let size = entry.size();
        total = size.saturating_add(total);
        if total > limits::TENSOR_BYTES as u64 {
            return Err(Error::file(path, format_args!("it unpacks past the limit of {} bytes", limits::TENSOR_BYTES)));
        }
        let array =
            read_array(entry.take(size)).map_err(|error| Error::file(path, format_args!("`{name}`: {error}")))?;
        arrays.push((name, array));
    }
    Ok(arrays)
}

fn read_exactly(reader: &mut impl Read, count: usize) -> TensorResult<Vec<u8>> {
    let mut bytes = Vec::new();
    match reader.take(count as u64).read_to_end(&mut bytes) {
        Ok(read) if read == count => Ok(bytes),
        Ok(_) => fail!("the array is cut short; save it again"),
        Err(error) => fail!("{error}"),
    }
}

fn read_array(mut reader: impl Read) -> TensorResult<Tensor> {
    let start = read_exactly(&mut reader, 8).unwrap_or_default();
    let length_bytes = match start.strip_prefix(b"\x93NUMPY") {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([major, _]) => fail!("version {major} of NumPy's format is not known; save it with `numpy.save`"),
        _ => fail!("not an array that `numpy.save` wrote"),
    };
    let length =
        read_exactly(&mut reader, length_bytes)?.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    let header = read_exactly(&mut reader, length)?;
    let header = String::from_utf8_lossy(&header);
    let Some((_, [order, kind, size, fortran_order, shape])) = HEADER.captures(&header).map(|found| found.extract())
    else {
        fail!("expected numbers, bools or text; convert the array with `astype` and save it again")
    };
    let size: usize = size.parse().expect("the pattern takes only a few digits");
    // Python 2 wrote `3L` for a long integer.
    let Some(mut dims) = shape.replace('L', "").parse::<Shape>()?.sizes() else {
        fail!("the shape ({shape}) is not valid")
    };
    let is_transposed = fortran_order == "True";
    if is_transposed {
        dims.reverse();
    }

    let item_len = if kind == "U" { 4 * size } else { size };
    let mut bytes = read_exactly(&mut reader, checked_len(DType::UINT8, &[&dims[..], &[item_len]].concat())?)?;
    if order == ">" {
        let word = match kind {
            "S" => 1,
            "U" => 4,
            "c" => size.div_ceil(2),
            _ => size,
        };
        bytes.chunks_mut(word).for_each(<[u8]>::reverse);
    }
    let numbers = |name: &str| Tensor::from_bytes(format!("{name}{}", 8 * size).parse()?, &dims, &bytes);
    let array = match kind {
        "b" => Tensor::from_bytes(DType::BOOL, &dims, &bytes),
        "f" => numbers("float"),
        "i" => numbers("int"),
        "u" => numbers("uint"),
        "c" => numbers("complex"),
        _ => {
            checked_len(DType::STRING, &dims)?;
            Tensor::new(&dims, bytes.chunks(item_len).map(|item| text(item, kind == "U")).collect())
        }
    }?;
    if is_transposed { transpose(&array, &(0..dims.len()).rev().collect::<Vec<_>>()) } else { Ok(array) }
}

/// One item of a text array, without the zeros that pad it.
fn text(item: &[u8], is_utf32: bool) -> Bytes {
    let characters = item.as_chunks().0.iter().filter_map(|&code| char::from_u32(u32::from_le_bytes(code)));
    let mut text = if is_utf32 { characters.collect::<String>().into_bytes() } else { item.to_vec() };
    while text.pop_if(|byte| *byte == 0).is_some() {}
    text.into()
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::graph::testing::tensor;

    fn sample(name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/numpy").join(name)
    }

    #[test]
    fn reads_what_numpy_writes() {
        let matrix = tensor("float[2,3] {0, 1, 2, 3, 4, 5}");
        assert_eq!(read_npy(&sample("matrix.npy")), Ok(matrix.clone()));
        let expected = [
            ("fortran", matrix),
            ("scope/flag", tensor("bool[] {true}")),
            ("ids", tensor("int64[2] {-1, 7}")),
            ("empty", tensor("half[0,2] {}")),
            ("words", tensor(r#"string[2] {"né", "a"}"#)),
            ("raw", tensor(r#"string[2] {"ab", "c"}"#)),
        ];
        assert_eq!(read_npz(&sample("arrays.npz")).unwrap(), expected.map(|(name, array)| (name.to_owned(), array)));
    }

    #[test]
    fn reads_every_version_and_byte_order() {
        for name in ["version_2.npy", "version_3.npy", "big_endian.npy"] {
            assert_eq!(read_npy(&sample(name)), read_npy(&sample("matrix.npy")), "{name}");
        }
    }

    #[test]
    fn refuses_damaged_files() {
        let whole = std::fs::read(sample("matrix.npy")).unwrap();
        assert!((0..whole.len()).all(|len| read_array(&whole[..len]).is_err()));
        for (good, bad) in [
            ("NUMPY\x01", "NUMPY\x04"),
            ("<f4", "|O8"),
            ("<f4", "<f3"),
            ("(2, 3), }           ", "(99999999999, 3), }"),
        ] {
            let at = whole.windows(good.len()).position(|window| window == good.as_bytes()).unwrap();
            let mut damaged = whole.clone();
            damaged[at..at + bad.len()].copy_from_slice(bad.as_bytes());
            assert!(read_array(&damaged[..]).is_err(), "{bad}");
        }
        assert!(read_npz(&sample("matrix.npy")).unwrap_err().to_string().contains("matrix.npy: not a file that"));
    }
}

//! Matrices in NumPy's .npy format. The data is streamed, so that no second copy of it is held.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ndarray_npy::npy::header::{Header, Layout, ParseHeaderError, ReadHeaderError};
use py_literal::Value;

use crate::matrix::Matrix;
use crate::number::{Number, Type};

/// NumPy's type codes, which follow the byte order. It has none for bf16.
const CODES: [(Type, &str); 3] = [(Type::F16, "f2"), (Type::F32, "f4"), (Type::F64, "f8")];
const NATIVE: char = if cfg!(target_endian = "little") {
    '<'
} else {
    '>'
};
const NOT_NPY: &str = "it is not a .npy file; write one with numpy.save";

/// The elements that follow a header.
pub struct Reader {
    pub path: PathBuf,
    file: File,
    is_swapped: bool,
}

impl Reader {
    pub fn open(path: &Path) -> Result<(Matrix, Self)> {
        Self::start(path).with_context(|| path.display().to_string())
    }

    fn start(path: &Path) -> Result<(Matrix, Self)> {
        let mut file = File::open(path)?;
        let header = read_header(&mut file)?;
        let (dtype, is_swapped) = element_type(&header.type_descriptor)?;
        let [rows, columns] = header.shape[..] else {
            bail!(
                "it has the shape {:?}, but a matrix has two dimensions",
                header.shape
            );
        };
        let matrix = Matrix {
            rows,
            columns,
            dtype,
            is_column_major: header.layout.is_fortran(),
        };
        // A pipe has no length, and is found short only as it is read.
        let metadata = file.metadata()?;
        if metadata.is_file() {
            let present = metadata.len().saturating_sub(file.stream_position()?);
            ensure!(
                u128::from(present) >= matrix.bytes(),
                "it is cut off: its header promises {matrix}, but only {present} bytes follow"
            );
        }
        let path = path.into();
        Ok((
            matrix,
            Self {
                path,
                file,
                is_swapped,
            },
        ))
    }

    /// Reads the next elements, in the machine's byte order.
    pub fn read<T: Number>(&mut self, elements: &mut [T]) -> Result<()> {
        self.file
            .read_exact(bytemuck::cast_slice_mut(elements))
            .map_err(explain_io)
            .with_context(|| self.path.display().to_string())?;
        if self.is_swapped {
            elements.iter_mut().for_each(|x| *x = x.swap_bytes());
        }
        Ok(())
    }
}

fn read_header(file: &mut File) -> Result<Header> {
    let mut start = Vec::new();
    file.take(2).read_to_end(&mut start)?;
    match start[..] {
        [] => bail!("it is empty"),
        [b'P', b'K'] => bail!("it is an .npz archive; unzip it, and name the .npy files inside"),
        [0x93, ..] => {}
        _ => bail!(NOT_NPY),
    }
    Header::from_reader(&mut start.chain(file)).map_err(|error| match error {
        ReadHeaderError::Io(error) => explain_io(error),
        ReadHeaderError::Parse(ParseHeaderError::MagicString) => anyhow!(NOT_NPY),
        // The parser's own account is a diagram of several lines.
        ReadHeaderError::Parse(ParseHeaderError::DictParse(_)) => {
            anyhow!("its header is damaged: it is not a Python dictionary")
        }
        ReadHeaderError::Parse(error) => anyhow!("its header is damaged: {error}"),
    })
}

fn explain_io(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => anyhow!("it is cut off"),
        _ => error.into(),
    }
}

/// The type that a descriptor such as `'<f4'` names, and whether its byte order is foreign.
fn element_type(descriptor: &Value) -> Result<(Type, bool)> {
    let text = descriptor.as_string().map_or("", String::as_str);
    let code = text.trim_start_matches(['<', '>', '=']);
    let Some(&(dtype, _)) = CODES.iter().find(|(_, known)| *known == code) else {
        bail!("it holds {descriptor}, not float16, float32 or float64; convert it with astype");
    };
    Ok((
        dtype,
        text.starts_with(['<', '>']) && !text.starts_with(NATIVE),
    ))
}

/// What precedes the elements of `matrix`.
pub fn header(matrix: &Matrix) -> Result<Vec<u8>> {
    let Some((_, code)) = CODES.iter().find(|(dtype, _)| *dtype == matrix.dtype) else {
        bail!(".npy has no type for {}", matrix.dtype);
    };
    let header = Header {
        type_descriptor: Value::String(format!("{NATIVE}{code}")),
        layout: if matrix.is_column_major {
            Layout::Fortran
        } else {
            Layout::Standard
        },
        shape: vec![matrix.rows, matrix.columns],
    };
    Ok(header.to_bytes()?)
}

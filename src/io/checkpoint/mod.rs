//! Reads the values of variables from a checkpoint, of either format.

mod bundle;
mod legacy;
mod locate;
mod region;
pub(super) mod table;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use tensorflow_protos::{TensorShapeProto, TrackableObjectGraph};

use self::region::Region;
use super::map;
use crate::support::suggest::did_you_mean;
use crate::support::{HashMap, IndexMap, interrupt};
use crate::tensor::{Constant, DType, Shape, TensorError, element_count};
use crate::{Error, Result};

/// Where TensorFlow 2 describes the Python objects that its keys are paths through.
const OBJECT_GRAPH_KEY: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";
const VARIABLE_ATTRIBUTE: &str = "VARIABLE_VALUE";
/// Ends the name of a shadow variable of `tf.train.ExponentialMovingAverage`.
const AVERAGE_SUFFIX: &str = "/ExponentialMovingAverage";

/// For a variable's key, that of its moving average.
pub(crate) type MovingAverages = HashMap<String, String>;

/// What is wrong with a file, before the file's name is put in front.
type Problem = String;
type Tensors = IndexMap<String, Stored>;

/// The tensors of a checkpoint. Their values stay in the mapped files.
pub(crate) struct Checkpoint {
    name: Arc<str>,
    tensors: Tensors,
}

/// A file's name, and all or some of its content.
#[derive(Clone)]
pub(crate) struct File {
    pub name: Arc<str>,
    pub bytes: Bytes,
}

struct Stored {
    dtype: DType,
    dims: Vec<usize>,
    pieces: Vec<Piece>,
}

struct Piece {
    region: Region,
    file: File,
    encoding: Encoding,
}

enum Encoding {
    Bundle { checksum: u32 },
    Legacy,
}

impl Checkpoint {
    /// Takes a prefix, any of the checkpoint's files, or the folder with its `checkpoint` file.
    pub fn open(path: &Path) -> Result<Self> {
        let read = |path: &Path| Ok(File { name: path.display().to_string().into(), bytes: map::read(path)? });
        let paths = locate::tables(path)?;
        let tables = paths.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?;
        Self::parse(&tables, |number, count| read(&locate::shard(&paths[0], number, count)))
    }

    /// Fails as [`Self::open`] does if nothing is there.
    pub fn locate(path: &Path) -> Result<()> {
        locate::tables(path).map(drop)
    }

    /// Reads a bundle's index, or the files of an older checkpoint. `shard(number, count)` gives a bundle's data.
    pub fn parse(tables: &[File], shard: impl Fn(i32, i32) -> Result<File>) -> Result<Self> {
        let mut tensors = Tensors::default();
        for file in tables {
            let entries = table::entries(&file.bytes).map_err(|problem| file.error(problem))?;
            if legacy::is_legacy(&entries) {
                legacy::read(file, &entries, &mut tensors).map_err(|problem| file.error(problem))?;
            } else {
                tensors.extend(bundle::read(file, &entries, &shard)?);
            }
        }
        Ok(Self { name: tables.first().map(|file| file.name.clone()).unwrap_or_default(), tensors })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.tensors.contains_key(key)
    }

    pub fn moving_averages(&self) -> MovingAverages {
        let mut averages = MovingAverages::default();
        for (key, name) in self.keys().filter_map(|key| Some((key, key.strip_suffix(AVERAGE_SUFFIX)?))) {
            if self.contains(name) {
                averages.insert(name.into(), key.into());
                continue;
            }
            // An average that is made within a variable scope has that scope in front of the variable's whole name.
            let mut endings = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
            let variable = endings.find(|ending| self.contains(ending)).unwrap_or(name);
            averages.entry(variable.into()).or_insert_with(|| key.into());
        }
        averages
    }

    /// A whole tensor, after checking its checksum. Only a partitioned one is copied.
    pub fn get(&self, key: &str) -> Result<Constant> {
        self.get_part(key, "")
    }

    /// The part of a tensor that a saver's `shape_and_slices` input describes, such as `20 4 7,7:-`.
    pub fn get_part(&self, key: &str, part: &str) -> Result<Constant> {
        let error = |problem: String| Error::File(format!("{}: {problem}", self.name));
        let Some(stored) = self.tensors.get(key) else {
            return Err(error(format!("the checkpoint lacks `{key}`{}", did_you_mean(key, self.keys()))));
        };
        let Some(wanted) = Region::parse(part, &stored.dims) else {
            return Err(error(format!("`{key}` has the shape {:?}, which has no part `{part}`", stored.dims)));
        };
        let mut pieces = Vec::new();
        for Piece { region, file, encoding } in &stored.pieces {
            interrupt::check()?;
            if wanted.intersection(region).len() > 0 {
                let values = match encoding {
                    Encoding::Bundle { checksum } => {
                        bundle::values(stored.dtype, &region.dims(), &file.bytes, *checksum)
                    }
                    Encoding::Legacy => legacy::values(stored.dtype, &region.dims(), &file.bytes),
                };
                pieces.push((region, values.map_err(|problem| file.error(format!("`{key}`: {problem}")))?));
            }
        }
        wanted.assemble(stored.dtype, &pieces).map_err(|problem| error(format!("`{key}`: {problem}")))
    }

    /// For a TensorFlow 2 checkpoint, the keys that were saved for each variable name. Names need not be unique.
    pub fn keys_by_variable_name(&self) -> Result<IndexMap<String, Vec<String>>> {
        let mut keys: IndexMap<String, Vec<String>> = IndexMap::default();
        if self.contains(OBJECT_GRAPH_KEY) {
            let error = |problem: &dyn Display| Error::File(format!("{}: {}", self.name, damaged(problem)));
            let encoded = self.get(OBJECT_GRAPH_KEY)?.to_tensor().and_then(|tensor| tensor.item::<Bytes>());
            let objects = TrackableObjectGraph::decode(encoded.map_err(|it| error(&it))?).map_err(|it| error(&it))?;
            let attributes = objects.nodes.into_iter().flat_map(|object| object.attributes);
            for saved in attributes.filter(|saved| saved.name == VARIABLE_ATTRIBUTE) {
                keys.entry(saved.full_name).or_default().push(saved.checkpoint_key);
            }
        }
        Ok(keys)
    }
}

impl File {
    fn error(&self, problem: Problem) -> Error {
        Error::File(format!("{}: {problem}", self.name))
    }
}

impl Stored {
    fn new(dtype: i32, shape: Option<&TensorShapeProto>) -> Result<Self, Problem> {
        let dims = shape.map_or(Some(Vec::new()), |shape| Shape::from_proto(shape).sizes());
        let dims = dims.filter(|dims| element_count(dims).is_ok()).ok_or_else(|| damaged("a shape is invalid"))?;
        Ok(Self { dtype: DType::from_number(dtype), dims, pieces: Vec::new() })
    }
}

fn damaged(sign: impl Display) -> Problem {
    format!("the file is damaged ({sign}); copy or download it again")
}

impl From<TensorError> for Problem {
    fn from(error: TensorError) -> Self {
        error.0
    }
}

//! What to feed: values that the user gave or froze, and seeded random ones for the rest.

use std::fmt;

use bytes::Bytes;
use num_complex::{Complex32, Complex64};

use super::VerifyOptions;
use super::tables::smallest_table;
use crate::analysis::{Analysis, View, evident_inputs};
use crate::graph::{Graph, Port};
use crate::interpreter::converted;
use crate::interpreter::random::{sample, stream};
use crate::support::{HashMap, HashSet, IndexMap};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};
use crate::{Error, Result};

/// Every setting of this many flags is tried. Further flags repeat the first ones.
const MOST_FLAGS: usize = 3;

pub(super) struct Input {
    name: String,
    dtype: DType,
    dims: Vec<usize>,
    source: Source,
}

enum Source {
    Given(Tensor),
    Frozen(Tensor),
    /// A single `bool`, which as a rule picks a branch.
    Flag,
    /// Whole numbers below this.
    Indices(usize),
    Random,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Floats {
    Signed,
    Positive,
}

/// The inputs that the user marked, froze or gave values for, and the placeholders that `outputs` need besides.
pub(super) fn choose(
    original: &Graph,
    rewritten: &Graph,
    outputs: &[Port],
    options: &VerifyOptions,
) -> Result<Vec<Input>> {
    let marked = original.inputs().iter().filter(|&&port| !takes_its_default(original, port, options));
    let mut sources: IndexMap<Port, Option<Source>> = marked.map(|&port| (port, None)).collect();
    for (name, value) in options.values.iter().filter(|(name, _)| !name.is_empty()) {
        sources.insert(original.port(name)?, Some(Source::Given(value.clone())));
    }
    for (name, value) in rewritten.frozen_inputs().iter().skip(original.frozen_inputs().len()) {
        let port = original.port(name).map_err(|error| error.within("to verify, put `freeze_inputs` first"))?;
        sources.insert(port, Some(Source::Frozen(value.to_tensor()?)));
    }
    let fed: HashSet<_> = sources.keys().map(|port| port.node).collect();
    let needed = original.upstream(outputs.iter().map(|port| port.node), |id| !fed.contains(&id));
    for port in evident_inputs(original).into_iter().filter(|port| needed[port.node.index()]) {
        sources.entry(port).or_insert_with(|| frozen_in_file(original, rewritten, port));
    }
    sources.retain(|port, _| needed[port.node.index()] || outputs.contains(port));
    for (_, value) in options.values.iter().filter(|(name, _)| name.is_empty()) {
        let mut open: Vec<_> = sources.iter_mut().filter(|(_, source)| source.is_none()).collect();
        if open.len() > 1 {
            open.retain(|(port, _)| !original.is_optional_input(port.node));
        }
        let names: Vec<_> = open.iter().map(|(port, _)| original.port_name(**port)).collect();
        let Ok([(_, source)]) = <[_; 1]>::try_from(open) else {
            return Err(Error::Usage(format!(
                "say which input a value is for, as NAME=FILE; the open ones are {names:?}"
            )));
        };
        *source = Some(Source::Given(value.clone()));
    }

    let mut shapes = HashMap::default();
    for (name, shape) in &options.shapes {
        let port = original.port(name)?;
        if !sources.contains_key(&port) {
            return Err(Error::Usage(format!("`{name}` is given a shape, but is not an input that the outputs need")));
        }
        shapes.insert(port, shape);
    }
    // Analysis takes a tensor that is marked as fed to have any shape.
    let mut unmarked = original.clone();
    unmarked.set_fed([]);
    let analyses = [Analysis::default(), Analysis::default()];
    let views = [analyses[0].view(&unmarked), analyses[1].view(rewritten)];
    let input =
        |(port, source)| Input::new(original.port_name(port), source, shapes.get(&port).copied(), views, options);
    sources.into_iter().map(input).collect()
}

/// An optional input is left unfed if nothing tells its rank.
fn takes_its_default(graph: &Graph, input: Port, options: &VerifyOptions) -> bool {
    graph.is_optional_input(input.node)
        && graph[input.node].attr("shape").and_then(|shape| shape.shape()?.rank()).is_none()
        && options.shapes.iter().all(|(name, _)| graph.port(name) != Ok(input))
}

/// A file keeps no record of `freeze_inputs`, but may have a constant where the original has a placeholder.
fn frozen_in_file(original: &Graph, rewritten: &Graph, placeholder: Port) -> Option<Source> {
    let constant = rewritten[rewritten.find(original[placeholder.node].name())?].constant()?;
    Some(Source::Frozen(constant.to_tensor().ok()?))
}

impl Input {
    fn new(
        name: String,
        source: Option<Source>,
        shape: Option<&Shape>,
        views: [View; 2],
        options: &VerifyOptions,
    ) -> Result<Self> {
        let places: Vec<_> = views.into_iter().filter_map(|view| Some((view, view.exact_port(&name)?))).collect();
        let dtype = places.iter().find_map(|&(view, port)| view.dtype(port));
        let source = match source {
            Some(Source::Given(value)) => {
                let dtype = dtype.unwrap_or(value.dtype());
                let unfit = || Error::Usage(format!("`{name}` takes {dtype} values, which {value:?} does not fit"));
                Some(Source::Given(converted(&value, dtype).ok_or_else(unfit)?))
            }
            other => other,
        };
        if let Some(Source::Given(value) | Source::Frozen(value)) = &source {
            let (dtype, dims) = (value.dtype(), value.dims().to_vec());
            return Ok(Self { name, dtype, dims, source: source.unwrap_or(Source::Random) });
        }

        let Some(dtype) = dtype else {
            return Err(Error::Usage(format!("the type of `{name}` is not known; pass --verify_input=NAME=FILE.npy")));
        };
        // Where they disagree, the user's word counts first, and a placeholder's before what was inferred.
        let mut declared: Vec<_> =
            places.iter().map(|(view, port)| (view[port.node].is_placeholder(), view.shape(*port))).collect();
        declared.sort_by_key(|(is_placeholder, _)| !is_placeholder);
        let known = shape.cloned().unwrap_or_default();
        let known = declared.iter().fold(known, |known, (_, shape)| known.merge(shape).unwrap_or(known));
        // A flag is often declared with no shape.
        let Some(dims) = known.dims().or((dtype == DType::BOOL).then_some(&[])) else {
            return Err(Error::Usage(format!(
                "the rank of `{name}` is not known; give its sizes as in --verify_shape=NAME=1,224,224,3, or none for a scalar"
            )));
        };
        let open = |axis| if axis == 0 { options.batch_size } else { options.unknown_size };
        let dims: Vec<_> = dims.iter().enumerate().map(|(axis, size)| size.unwrap_or(open(axis))).collect();
        let source = match places.iter().filter_map(|&(view, port)| smallest_table(view, port)).min() {
            _ if dtype == DType::BOOL && dims.iter().all(|&size| size == 1) => Source::Flag,
            Some(rows) if dtype.is_integer() || dtype.is_float() => Source::Indices(rows),
            _ => Source::Random,
        };
        Ok(Self { name, dtype, dims, source })
    }

    /// Where `graph` takes this input. A graph that froze it must do without, or its constant would go unchecked.
    pub fn port_in(&self, graph: &Graph) -> Option<Port> {
        let port = graph.exact_port(&self.name)?;
        let is_frozen = graph.frozen_inputs().iter().any(|(name, _)| *name == self.name);
        (!is_frozen).then_some(port)
    }

    fn draw(&self, seed: u64, flag: bool, floats: Floats) -> TensorResult<Tensor> {
        let (dtype, dims, mut rng) = (self.dtype, &self.dims[..], stream(seed, &self.name));
        let count = checked_len(DType::COMPLEX128, dims)?;
        // A scalar is as a rule a probability, a rate or a count.
        let lowest = if dims.is_empty() {
            0.5
        } else if floats == Floats::Positive {
            0.01
        } else {
            -1.0
        };
        let mut real = || lowest + rng.f64() * (1.0 - lowest);
        match (&self.source, dtype) {
            (Source::Given(value) | Source::Frozen(value), _) => Ok(value.clone()),
            (Source::Flag, _) => Tensor::new(dims, vec![flag]),
            (&Source::Indices(rows), _) => sample(dtype, dims, || rng.usize(..rows.max(1)) as f64),
            (_, DType::BOOL) => Tensor::new(dims, (0..count).map(|_| rng.bool()).collect()),
            (_, DType::COMPLEX64) => {
                Tensor::new(dims, (0..count).map(|_| Complex32::new(real() as f32, real() as f32)).collect())
            }
            (_, DType::COMPLEX128) => Tensor::new(dims, (0..count).map(|_| Complex64::new(real(), real())).collect()),
            (_, DType::STRING) => {
                Tensor::new(dims, (0..count).map(|_| Bytes::from(vec![rng.u8(b'a'..=b'c')])).collect())
            }
            _ if dtype.is_float() => sample(dtype, dims, real),
            _ if dims.is_empty() => sample(dtype, dims, || 2.0),
            _ if dtype.storage() == DType::UINT8 => sample(dtype, dims, || rng.u8(..).into()),
            // These fit any table that we did not find, and serve as a mask.
            _ => sample(dtype, dims, || rng.u8(..2).into()),
        }
    }
}

/// The number of runs that it takes to try the flags.
pub(super) fn flag_settings(inputs: &[Input]) -> usize {
    1 << inputs.iter().filter(|input| matches!(input.source, Source::Flag)).count().min(MOST_FLAGS)
}

/// A value for each input. The bits of `setting` set the flags.
pub(super) fn draw(inputs: &[Input], seed: u64, setting: usize, floats: Floats) -> Result<Vec<Tensor>> {
    let mut flags = 0;
    let draw = |input: &Input| {
        let flag = setting >> (flags % MOST_FLAGS) & 1 == 1;
        flags += usize::from(matches!(input.source, Source::Flag));
        let failed = |error| Error::Usage(format!("cannot make up a value for `{}`: {error}", input.name));
        input.draw(seed, flag, floats).map_err(failed)
    };
    inputs.iter().map(draw).collect()
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{}, ", self.name, self.dtype, Shape::known(&self.dims))?;
        match self.source {
            Source::Given(_) => f.write_str("given"),
            Source::Frozen(_) => f.write_str("frozen"),
            Source::Flag => f.write_str("false and true"),
            Source::Indices(rows) => write!(f, "random below {rows}"),
            Source::Random => f.write_str("random"),
        }
    }
}

//! What to feed: values that the user gave or froze, and made-up ones for the rest.

use tensorflow_protos::TensorInfo;
use tensorflow_protos::tensor_info::Encoding;

use super::VerifyOptions;
use super::probe::Slot;
use super::readers::Role;
use super::values::{self, Maker, Pattern};
use crate::analysis::{Analysis, View, evident_inputs};
use crate::graph::{Graph, Port};
use crate::interpreter::converted;
use crate::interpreter::random::stream;
use crate::support::{HashMap, HashSet, IndexMap};
use crate::tensor::{DType, Shape, Tensor};
use crate::{Error, Result};

/// Every setting of this many flags is tried. Further flags repeat the first ones.
const MOST_FLAGS: usize = 3;

pub(super) struct Input {
    pub name: String,
    /// In the original graph.
    pub port: Port,
    dtype: DType,
    /// As far as the user and the graphs tell.
    shape: Shape,
    source: Source,
}

enum Source {
    Given(Tensor),
    Frozen(Tensor),
    /// A single `bool`, which as a rule picks a branch.
    Flag,
    MadeUp(Role),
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
    let input = |(port, source)| Input::new(port, source, shapes.get(&port).copied(), views);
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
    fn new(port: Port, source: Option<Source>, shape: Option<&Shape>, views: [View; 2]) -> Result<Self> {
        let name = views[0].port_name(port);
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
        let source = source.unwrap_or_else(|| Source::MadeUp(Role::of(views[0], port)));
        if let Source::Given(value) | Source::Frozen(value) = &source {
            return Ok(Self { name, port, dtype: value.dtype(), shape: value.shape(), source });
        }

        let Some(dtype) = dtype else {
            return Err(Error::Usage(format!("the type of `{name}` is not known; pass --verify_input=NAME=FILE.npy")));
        };
        // Where they disagree, the user's word counts first, and a placeholder's before what was inferred.
        let mut declared: Vec<_> =
            places.iter().map(|(view, port)| (view[port.node].is_placeholder(), view.shape(*port))).collect();
        declared.sort_by_key(|(is_placeholder, _)| !is_placeholder);
        if let [(true, old), (true, new)] = &declared[..]
            && old.merge(new).is_none()
        {
            let advice = "--input_shape declares a shape for both";
            return Err(Error::Run(format!("`{name}` is {old} in the original and {new} in the new graph; {advice}")));
        }
        let known = shape.cloned().unwrap_or_default();
        let mut shape = declared.iter().fold(known, |known, (_, more)| known.merge(more).unwrap_or(known));
        if shape.rank().is_none() {
            shape = signature_shape(&views[0], port).unwrap_or_default();
        }
        if shape.rank().is_none() {
            // A flag is often declared with no shape.
            shape = if dtype == DType::BOOL { Shape::known(&[]) } else { recorded_shape(&views[0], port) };
        }
        let is_flag = dtype == DType::BOOL && shape.element_count() == Some(1);
        Ok(Self { name, port, dtype, shape, source: if is_flag { Source::Flag } else { source } })
    }

    /// Where `graph` takes this input. A graph that froze it must do without, or its constant would go unchecked.
    pub fn port_in(&self, graph: &Graph) -> Option<Port> {
        let port = graph.exact_port(&self.name)?;
        let is_frozen = graph.frozen_inputs().iter().any(|(name, _)| *name == self.name);
        (!is_frozen).then_some(port)
    }

    pub fn slot(&self) -> Slot {
        let value =
            if let Source::Given(value) | Source::Frozen(value) = &self.source { Some(value.clone()) } else { None };
        Slot { port: self.port, dtype: self.dtype, shape: self.shape.clone(), value }
    }

    /// `image: float[2,96,96,3], random`.
    pub fn describe(&self, dims: &[usize], pattern: Pattern) -> String {
        let values = match &self.source {
            Source::Given(_) => "given".into(),
            Source::Frozen(_) => "frozen".into(),
            Source::Flag => "false and true".into(),
            Source::MadeUp(role) => match values::indices(role, self.dtype) {
                Some(rows) if pattern == Pattern::Cautious => format!("random below {}", rows.end.min(rows.start + 2)),
                Some(rows) => format!("random below {}", rows.end),
                None if !role.features.is_empty() => "random tf.Examples".into(),
                None if !role.vocabulary.is_empty() => "random from the model's vocabulary".into(),
                None => "random".to_owned(),
            },
        };
        format!("{}: {}{}, {values}", self.name, self.dtype, Shape::known(dims))
    }
}

fn signature_shape(graph: &Graph, port: Port) -> Option<Shape> {
    let names_port = |info: &&TensorInfo| matches!(&info.encoding, Some(Encoding::Name(name)) if graph.exact_port(name) == Some(port));
    Some(Shape::from_proto(graph.signature()?.1.inputs.values().find(names_port)?.tensor_shape.as_ref()?))
}

/// The shape that TensorFlow noted when it wrote the graph. It may be out of date, so it is only a last resort.
pub(super) fn recorded_shape(graph: &Graph, port: Port) -> Shape {
    let shapes = graph[port.node].attr("_output_shapes").and_then(|shapes| shapes.shapes());
    shapes.and_then(|shapes| shapes.into_iter().nth(port.index as usize)).unwrap_or_default()
}

/// The number of runs that it takes to try the flags.
pub(super) fn flag_settings(inputs: &[Input]) -> usize {
    1 << inputs.iter().filter(|input| matches!(input.source, Source::Flag)).count().min(MOST_FLAGS)
}

/// The value of each flag in turn. The bits of `setting` decide.
fn flag_values(setting: usize) -> impl Iterator<Item = bool> {
    (0..).map(move |flag| setting >> (flag % MOST_FLAGS) & 1 == 1)
}

/// `training=true`.
pub(super) fn describe_flags(inputs: &[Input], setting: usize) -> String {
    let flags = inputs.iter().filter(|input| matches!(input.source, Source::Flag));
    Vec::from_iter(flags.zip(flag_values(setting)).map(|(flag, value)| format!("{}={value}", flag.name))).join(" ")
}

/// A value for each input.
pub(super) fn draw(
    inputs: &[Input],
    sizing: &[Vec<usize>],
    pattern: Pattern,
    setting: usize,
    seed: u64,
) -> Result<Vec<Tensor>> {
    let mut flags = flag_values(setting);
    let draw = |(input, dims): (&Input, &Vec<usize>)| {
        let value = match &input.source {
            Source::Given(value) | Source::Frozen(value) => Ok(value.clone()),
            Source::Flag => Tensor::new(dims, flags.next().into_iter().collect()),
            Source::MadeUp(role) => Maker { rng: stream(seed, &input.name), pattern }.tensor(role, input.dtype, dims),
        };
        value.map_err(|error| Error::Usage(format!("cannot make up a value for `{}`: {error}", input.name)))
    };
    inputs.iter().zip(sizing).map(draw).collect()
}

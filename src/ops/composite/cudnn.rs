//! cuDNN's recurrent networks, for which TensorFlow has no kernel on a CPU.
//!
//! A *track* is one direction of one layer. The `params` vector holds the matrices of every track, and then the biases
//! of every track. A track's matrices are those for the input, those for the state, and perhaps a projection, each with
//! a row for each unit of each gate. Its biases are those for the input and those for the state.

use super::draft::{Draft, Operand, Part};
use crate::ops::{Attr, Operation, Size};
use crate::tensor::TensorResult;

/// Bounds the size and the depth of a recipe.
const MOST_LAYERS: usize = 64;
/// With more, the length of `params` could overflow while it is worked out.
const WIDEST: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    /// One gate, with this activation.
    Simple(&'static str),
    /// The gates are reset, update and the candidate.
    Gru,
    /// The gates are input, forget, the candidate and output.
    Lstm,
}

struct Network {
    cell: Cell,
    layers: usize,
    directions: usize,
    units: usize,
    /// Of each track's output. It is less than `units` if that is projected.
    width: usize,
    /// Of the input. `None` if the first layer adds that to each gate as it is, and so has no matrices for it.
    features: Option<usize>,
}

/// The matrices have a column for each unit.
struct Track<'d> {
    input_weights: Option<Part<'d>>,
    state_weights: Part<'d>,
    projection: Option<Part<'d>>,
    input_bias: Part<'d>,
    state_bias: Part<'d>,
}

/// `CudnnRNNCanonicalToParams`, whose inputs after the three sizes are in the order of `params` already.
pub(super) fn params<'d>(node: &'d Draft<'d>) -> TensorResult<Vec<Part<'d>>> {
    let pieces: Vec<_> = node.all_inputs().into_iter().skip(3).map(|it| it.with_ints("Reshape", &[-1])).collect();
    ensure!(!pieces.is_empty(), "it has no weights");
    Ok(vec![node.concat(&pieces, 0)])
}

/// The output and the last states. What only the gradient reads is left out.
pub(super) fn network<'d>(node: &'d Draft<'d>) -> TensorResult<Vec<Part<'d>>> {
    let ([mut x, mut outputs, mut memories, params], lengths) = if node.op.name() == "CudnnRNNV3" {
        let [inputs @ .., lengths] = node.inputs::<5>()?;
        (inputs, Some(lengths))
    } else {
        (node.inputs()?, None)
    };
    x.expect_floats()?;
    x.expect("input", &[&Size::UNKNOWN; 3])?;
    let is_batch_major = lengths.is_some() && !node.flag("time_major");
    let net = Network::of(x, outputs, memories, params, is_batch_major)?;
    let drops = node.flag("is_training") && node.op.required("dropout", Attr::float)? != 0.0 && net.layers > 1;
    ensure!(!drops, "it drops values at random between its layers; export the model with is_training=False");

    let (batch, count) = (x.dim(usize::from(!is_batch_major)), net.layers * net.directions);
    let tracks_size = Size::from(count);
    let leading = if is_batch_major { [&batch, &tracks_size] } else { [&tracks_size, &batch] };
    let widths = &[net.width, net.units][..net.state_count()];
    for (state, &width) in [&mut outputs, &mut memories].into_iter().zip(widths) {
        state.expect("first state", &[leading[0], leading[1], &width.into()])?;
        // TensorFlow only declares the batch first here. cuDNN reads the same bytes as it always does.
        if is_batch_major {
            *state = state.with_ints("Reshape", &[count as i32, -1, width as i32]);
            state.expect("first state", &[&tracks_size, &batch, &width.into()])?;
        }
    }
    if is_batch_major {
        x = x.with_ints("Transpose", &[1, 0, 2]);
    }
    let (time, tracks) = (x.length(), net.tracks(params)?);
    let is_valid = lengths.map(|lengths| valid_steps(lengths, time, &batch)).transpose()?;

    let mut last_states = Vec::new();
    for layer in 0..net.layers {
        let mut sides = Vec::new();
        for direction in 0..net.directions {
            let index = layer * net.directions + direction;
            let own = |states: &Part<'d>| states.row(node.int(index as i32));
            let first: Vec<_> = [outputs, memories][..widths.len()].iter().map(own).collect();
            let turned = |steps: Part<'d>| if direction == 0 { steps } else { steps.with_ints("ReverseV2", &[0]) };
            let mut results = tracks[index].run(net.cell, turned(x), &first, is_valid.map(turned));
            sides.extend(results.pop().map(turned));
            last_states.push(results);
        }
        x = node.concat(&sides, 2);
    }

    let mut results = vec![if is_batch_major { x.with_ints("Transpose", &[1, 0, 2]) } else { x }];
    for (index, &width) in widths.iter().enumerate() {
        let mut state = node.apply("Pack", &last_states.iter().map(|states| states[index]).collect::<Vec<_>>());
        if is_batch_major {
            state = state.with_ints("Reshape", &[-1, count as i32, width as i32]);
            state.expect("last state", &[&batch, &tracks_size, &width.into()])?;
        }
        results.push(state);
    }
    Ok(results)
}

/// Whether each step lies within its sequence, as `[time, batch, 1]`.
fn valid_steps<'d>(lengths: Part<'d>, time: Part<'d>, batch: &Size) -> TensorResult<Part<'d>> {
    let node = lengths.draft;
    lengths.expect("sequence_lengths", &[batch])?;
    let steps = node.apply("Range", &[node.int(0), time, node.int(1)]);
    Ok(steps.with_ints("Reshape", &[-1, 1, 1]).with("Less", lengths.with_ints("Reshape", &[-1, 1])))
}

fn known(size: &Size, what: &str) -> TensorResult<usize> {
    let Some(size) = size.known() else { fail!("the number of its {what} is not known; declare the inputs' shapes") };
    ensure!((1..=WIDEST).contains(&size), "the number of its {what} cannot be {size}");
    Ok(size)
}

impl Network {
    fn of(x: Part, outputs: Part, memories: Part, params: Part, is_batch_major: bool) -> TensorResult<Self> {
        let op = x.draft.op;
        let cell = match op.required("rnn_mode", Attr::string)? {
            "lstm" => Cell::Lstm,
            "gru" => Cell::Gru,
            "rnn_relu" => Cell::Simple("Relu"),
            "rnn_tanh" => Cell::Simple("Tanh"),
            other => fail!("`{other}` is no rnn_mode"),
        };
        let directions = match op.required("direction", Attr::string)? {
            "unidirectional" => 1,
            "bidirectional" => 2,
            other => fail!("`{other}` is no direction"),
        };
        let layers = known(&outputs.dim(is_batch_major.into()), "layers")?.div_ceil(directions);
        ensure!(layers <= MOST_LAYERS, "it has more than {MOST_LAYERS} layers");
        let width = known(&outputs.dim(2), "units")?;
        let projects = cell == Cell::Lstm && op.attr("num_proj").and_then(Attr::int).is_some_and(|size| size != 0);
        let units = if projects { known(&memories.dim(2), "units")? } else { width };
        ensure!(width <= units, "it projects {units} units to {width}");

        let mut net = Self { cell, layers, directions, units, width, features: None };
        net.features = match op.required("input_mode", Attr::string)? {
            // The matrices for the input are all that `params` holds beyond the rest.
            "linear_input" => match (x.dim(2).known(), params.dim(0).known()) {
                (None, Some(length)) => {
                    let features = length.saturating_sub(net.params_length()) / (directions * net.rows());
                    Some(known(&features.into(), "features")?)
                }
                _ => Some(known(&x.dim(2), "features")?),
            },
            "auto_select" if known(&x.dim(2), "features")? != units => x.dim(2).known(),
            "auto_select" | "skip_input" => None,
            other => fail!("`{other}` is no input_mode"),
        };
        x.expect("input", &[&x.dim(0), &x.dim(1), &net.features.unwrap_or(units).into()])?;
        Ok(net)
    }

    fn state_count(&self) -> usize {
        if self.cell == Cell::Lstm { 2 } else { 1 }
    }

    /// The units of all gates together.
    fn rows(&self) -> usize {
        self.units * self.cell.gates()
    }

    /// The rows and columns of a track's matrices for the input and the state, and of its projection.
    fn matrices(&self, track: usize) -> [Option<[usize; 2]>; 3] {
        let features = if track < self.directions { self.features } else { Some(self.directions * self.width) };
        [
            features.map(|features| [self.rows(), features]),
            Some([self.rows(), self.width]),
            (self.width < self.units).then_some([self.width, self.units]),
        ]
    }

    /// The length of each matrix and bias in `params`.
    fn lengths(&self) -> Vec<usize> {
        let count = self.layers * self.directions;
        let matrices = (0..count).flat_map(|track| self.matrices(track)).flatten();
        matrices.map(|[rows, columns]| rows * columns).chain(std::iter::repeat_n(self.rows(), 2 * count)).collect()
    }

    fn params_length(&self) -> usize {
        self.lengths().into_iter().sum()
    }

    /// One op cuts all of `params` apart, so that folding it stores no weight twice.
    fn tracks<'d>(&self, params: Part<'d>) -> TensorResult<Vec<Track<'d>>> {
        let (node, count) = (params.draft, self.layers * self.directions);
        params.expect("params", &[&self.params_length().into()])?;
        ensure!(i32::try_from(self.params_length()).is_ok(), "it has too many weights");
        let lengths: Vec<_> = self.lengths().into_iter().map(|length| length as i32).collect();
        let split = Operation::new("SplitV").with("num_split", lengths.len() as i64);
        let mut pieces = node.apply_all(split, &[params, node.ints(&lengths), node.int(0)]);
        let biases = pieces.split_off(pieces.len() - 2 * count);

        let mut pieces = pieces.into_iter();
        let mut matrix = |sizes: Option<[usize; 2]>| {
            let sizes = sizes?.map(|size| size as i32);
            Some(pieces.next()?.with_ints("Reshape", &sizes).with_ints("Transpose", &[1, 0]))
        };
        let track = |index: usize| {
            let [input_weights, state_weights, projection] = self.matrices(index).map(&mut matrix);
            let state_weights = state_weights.expect("every track has weights for its state");
            let (input_bias, state_bias) = (biases[2 * index], biases[2 * index + 1]);
            Track { input_weights, state_weights, projection, input_bias, state_bias }
        };
        Ok((0..count).map(track).collect())
    }
}

impl Cell {
    fn gates(self) -> usize {
        match self {
            Self::Simple(_) => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }
}

impl<'d> Track<'d> {
    /// The last states, and then the output of each step. A step that is not valid keeps the states and gives zeros.
    fn run(&self, cell: Cell, x: Part<'d>, first: &[Part<'d>], is_valid: Option<Part<'d>>) -> Vec<Part<'d>> {
        x.draft.scan(x.length(), first, |pass, states| {
            let mut next = self.step(cell, x.row(pass), states);
            let mut output = next[0];
            if let Some(is_valid) = is_valid {
                let is_valid = is_valid.row(pass);
                output = is_valid.select(output, 0.0.beside(output));
                next = next.into_iter().zip(states).map(|(next, &state)| is_valid.select(next, state)).collect();
            }
            next.push(output);
            next
        })
    }

    /// The next states: the output, and an LSTM's memory.
    fn step(&self, cell: Cell, x: Part<'d>, states: &[Part<'d>]) -> Vec<Part<'d>> {
        let from_input = match self.input_weights {
            Some(weights) => x.dense(weights, self.input_bias),
            None => x.draft.concat(&vec![x; cell.gates()], 1).with("BiasAdd", self.input_bias),
        };
        let from_state = states[0].dense(self.state_weights, self.state_bias);
        match cell {
            Cell::Simple(activation) => vec![(from_input + from_state).map(activation)],
            Cell::Gru => {
                let (ours, theirs) = (from_input.columns::<3>(), from_state.columns::<3>());
                let [reset, update] = [0, 1].map(|gate| (ours[gate] + theirs[gate]).map("Sigmoid"));
                let candidate = (ours[2] + reset * theirs[2]).map("Tanh");
                vec![update * (states[0] - candidate) + candidate]
            }
            Cell::Lstm => {
                let [input, forget, candidate, shown] = (from_input + from_state).columns();
                let memory = forget.map("Sigmoid") * states[1] + input.map("Sigmoid") * candidate.map("Tanh");
                let output = shown.map("Sigmoid") * memory.map("Tanh");
                vec![self.projection.map_or(output, |weights| output.with("MatMul", weights)), memory]
            }
        }
    }
}

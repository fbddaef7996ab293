//! Which values are never stored, since their readers work them out as they go.

use super::view::{View, dims_of, len_of};
use crate::program::{Block, Image, Primitive, Program, Step, Value};
use crate::support::{HashMap, HashSet};
use crate::tensor::DType;

/// Bounds the parameters of a kernel, and the time to compile it.
const LONGEST_CHAIN: usize = 24;

/// Steps that run as one kernel: element-wise ones and reshapes, of which only the last is stored.
#[derive(Default)]
pub(super) struct Chain<'p> {
    /// A product, convolution or pool, whose results go through the steps while they are in registers.
    pub head: Option<&'p Step>,
    pub steps: Vec<&'p Step>,
}

pub(super) struct Fusion<'p> {
    program: &'p Program,
    /// The values that are read where their base has them.
    views: HashMap<Value, View>,
    /// By their last value.
    chains: HashMap<Value, Chain<'p>>,
    /// The other values of chains.
    absorbed: HashSet<Value>,
}

/// Whether a step works on floats alone, and so on several at once.
pub(super) fn is_on_floats(program: &Program, step: &Step) -> bool {
    step.inputs.iter().chain(&step.outputs).all(|&value| program.ty(value).dtype == DType::FLOAT)
}

/// How many results in a row a step computes, if it can be a head.
fn head_columns(program: &Program, step: &Step) -> Option<usize> {
    let can_lead =
        matches!(step.primitive, Primitive::MatMul | Primitive::Image(Image::Conv { .. } | Image::Pool { .. }, _));
    if can_lead { dims_of(program, step.outputs[0]).pop() } else { None }
}

fn reads_in_place(step: &Step, input: usize, view: &View) -> bool {
    match step.primitive {
        Primitive::Concat(_) => true,
        Primitive::MatMul => input == 0 || view.strides.last() == Some(&1),
        _ if View::is_given_by(step) => input == 0,
        _ => step.primitive.is_elementwise(),
    }
}

impl<'p> Fusion<'p> {
    pub fn new(program: &'p Program) -> Self {
        let mut fusion =
            Self { program, views: HashMap::default(), chains: HashMap::default(), absorbed: HashSet::default() };
        fusion.find_views();
        for block in program.all_steps().flat_map(|step| &step.blocks).chain([&program.main]) {
            fusion.find_chains(block);
        }
        fusion
    }

    /// Whether the kernels of later steps do this one's work.
    pub fn is_left_to_readers(&self, step: &Step) -> bool {
        self.views.contains_key(&step.outputs[0]) || self.absorbed.contains(&step.outputs[0])
    }

    pub fn view(&self, value: Value) -> View {
        self.views.get(&value).cloned().unwrap_or_else(|| View::whole(self.program, value))
    }

    /// The chain that ends in this step.
    pub fn chain(&self, last: &Step) -> Option<&Chain<'p>> {
        self.chains.get(&last.outputs[0])
    }

    /// An input of a step in a chain, broadcast to the step's result.
    pub fn operand(&self, step: &Step, input: Value) -> View {
        if step.primitive.is_reshape() {
            return self.view(input);
        }
        self.view(input).broadcast(&dims_of(self.program, step.outputs[0]))
    }

    fn find_views(&mut self) {
        let program = self.program;
        let mut readers: HashMap<Value, Vec<(&Step, usize)>> = HashMap::default();
        for step in program.all_steps() {
            step.inputs.iter().enumerate().for_each(|(at, &input)| readers.entry(input).or_default().push((step, at)));
        }
        for step in program.all_steps().filter(|step| View::is_given_by(step)) {
            let (value, view) = (step.outputs[0], self.view(step.inputs[0]).through(program, step));
            let in_place = readers.get(&value).into_iter().flatten().filter(|it| reads_in_place(it.0, it.1, &view));
            if in_place.count() == program.uses(value) {
                self.views.insert(value, view);
            }
        }
    }

    /// Goes backward. A step joins a chain that has all its readers.
    fn find_chains(&mut self, block: &'p Block) {
        let program = self.program;
        // For each value, the first chain that was seen to read it, and how often that does.
        let mut claims: HashMap<Value, (Value, usize)> = HashMap::default();
        let (mut lasts, mut heads) = (Vec::new(), Vec::new());
        for step in program.steps(block).rev() {
            let value = step.outputs[0];
            let reader = match claims.get(&value) {
                Some(&(last, reads)) if reads == program.uses(value) && self.can_join(step, last) => Some(last),
                _ => None,
            };
            if let Some(columns) = head_columns(program, step) {
                self.chains.insert(value, Chain { head: Some(step), steps: Vec::new() });
                heads.extend(reader.map(|last| (step, columns, last)));
                continue;
            }
            let last = match reader {
                Some(last) if step.primitive.is_elementwise() || step.primitive.is_reshape() => {
                    self.absorbed.insert(value);
                    last
                }
                None if step.primitive.is_elementwise() => {
                    lasts.push(value);
                    value
                }
                _ => continue,
            };
            self.chains.entry(last).or_default().steps.push(step);
            for &input in read_by(step) {
                let claim = claims.entry(input).or_insert((last, 0));
                claim.1 += usize::from(claim.0 == last);
            }
        }
        for last in lasts {
            self.chains.entry(last).or_default().steps.reverse();
        }
        for (head, columns, last) in heads {
            if self.chains[&last].head.is_none() && self.is_in_rows_of(&self.chains[&last], columns) {
                self.chains.entry(last).or_default().head = Some(head);
                self.absorbed.insert(head.outputs[0]);
            }
        }
    }

    fn can_join(&self, step: &Step, last: Value) -> bool {
        let (program, steps) = (self.program, &self.chains[&last].steps);
        let is_alike = step.primitive.is_reshape() || is_on_floats(program, step) == is_on_floats(program, steps[0]);
        is_alike && steps.len() < LONGEST_CHAIN && len_of(program, step.outputs[0]) == len_of(program, last)
    }

    fn is_in_rows_of(&self, chain: &Chain, columns: usize) -> bool {
        let fits = |step, &input| self.operand(step, input).walk().run().is_multiple_of(columns);
        chain.steps.iter().all(|step| read_by(step).iter().all(|input| fits(step, input)))
    }
}

/// The inputs whose elements a step of a chain reads.
pub(super) fn read_by(step: &Step) -> &[Value] {
    if step.primitive.is_reshape() { &step.inputs[..1] } else { &step.inputs }
}

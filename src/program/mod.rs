//! What the exporters write from: typed values, and a few dozen primitives in ordered blocks.
//!
//! A [`Graph`](crate::graph::Graph) is made to be read and written back, so it has hundreds of spellings, control edges
//! and no stored types. A [`Program`] has none of those. It is made by a [`Builder`], which types and simplifies each
//! step as it comes, and a pass makes the next one by [`Program::rebuilt`].

mod builder;
mod elements;
mod infer;
mod kernels;
mod primitive;
mod print;
mod prune;
mod rebuild;
mod run;
mod simplify;
mod term;

use smallvec::SmallVec;
use smol_str::SmolStr;

pub(crate) use builder::{Builder, Mark};
pub(crate) use infer::OPEN_RANK;
pub(crate) use kernels::slice_bounds;
pub(crate) use primitive::{
    Activation, Axes, Binary, Cell, Combine, Direction, Image, Layout, PadMode, Pixels, Pooling, Primitive, Recurrence,
    Reduction, Resampling, Sequence, Unary,
};
pub(crate) use rebuild::Rebuilder;
pub(crate) use term::Term;

pub(crate) use crate::ops::Size;
use crate::tensor::{Constant, DType, Shape};

/// A tensor, or a sequence of tensors. It is given once, and may be read anywhere after that, in inner blocks too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Value(u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StepId(u32);

pub(crate) type Dims = SmallVec<[Size; 4]>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Type {
    pub dtype: DType,
    pub dims: Dims,
    /// Whether this is a list of such tensors. Its items may differ in each size that is not a number.
    pub is_sequence: bool,
    /// Whether even the rank is left to run time. `dims` is then one symbol, for the number of elements, and only a
    /// reshape, `Shape` or an element-wise step can read the value.
    pub has_open_rank: bool,
}

impl Type {
    pub fn tensor(dtype: DType, dims: impl IntoIterator<Item = Size>) -> Self {
        Self { dtype, dims: dims.into_iter().collect(), is_sequence: false, has_open_rank: false }
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// All sizes, if all are numbers.
    pub fn sizes(&self) -> Option<Vec<usize>> {
        self.dims.iter().map(Size::known).collect()
    }

    pub fn shape(&self) -> Shape {
        if self.has_open_rank { Shape::UNKNOWN } else { Shape::new(self.dims.iter().map(Size::known)) }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Step {
    /// The TensorFlow node that this is, or is a part of.
    pub name: SmolStr,
    pub primitive: Primitive,
    pub inputs: SmallVec<[Value; 3]>,
    pub outputs: SmallVec<[Value; 1]>,
    /// The branches of an `If`, or the body of a `Loop`.
    pub blocks: Vec<Block>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Block {
    pub params: Vec<Value>,
    pub steps: Vec<StepId>,
    pub results: Vec<Value>,
}

#[derive(Clone)]
enum Source {
    Param,
    Constant(Constant),
    Step(StepId),
}

#[derive(Clone)]
struct ValueInfo {
    ty: Type,
    source: Source,
    /// How many steps and block results read it.
    uses: u32,
}

/// Steps and values that no block lists any more stay in the arenas, so ids hold from one pass to the next.
#[derive(Clone, Default)]
pub(crate) struct Program {
    values: Vec<ValueInfo>,
    steps: Vec<Step>,
    /// How many sizes have been given a symbol of their own.
    symbols: u32,
    /// Its params are the model's inputs, and its results the outputs.
    pub main: Block,
    pub input_names: Vec<String>,
    pub output_names: Vec<String>,
}

impl Program {
    pub fn ty(&self, value: Value) -> &Type {
        &self.info(value).ty
    }

    pub fn constant(&self, value: Value) -> Option<&Constant> {
        if let Source::Constant(constant) = &self.info(value).source { Some(constant) } else { None }
    }

    /// The elements of an integer constant.
    pub fn ints(&self, value: Value) -> Option<Vec<i64>> {
        self.constant(value)?.to_tensor().ok()?.to_i64s().ok()
    }

    /// The step that gives a value.
    pub fn definition(&self, value: Value) -> Option<&Step> {
        if let Source::Step(id) = self.info(value).source { Some(&self[id]) } else { None }
    }

    /// How many steps and block results read a value.
    pub fn uses(&self, value: Value) -> usize {
        self.info(value).uses as usize
    }

    /// Whether a step reads or gives a value of open rank. Nothing looks into such a step.
    fn touches_open_rank(&self, step: &Step) -> bool {
        step.inputs.iter().chain(&step.outputs).any(|&value| self.ty(value).has_open_rank)
    }

    pub fn steps<'a>(&'a self, block: &'a Block) -> impl DoubleEndedIterator<Item = &'a Step> {
        block.steps.iter().map(|&id| &self[id])
    }

    /// Every step of a block and of the blocks inside it, each before those that it holds.
    pub fn nested_steps<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = &'a Step> {
        let mut pending: Vec<&Step> = self.steps(block).rev().collect();
        std::iter::from_fn(move || {
            let step = pending.pop()?;
            pending.extend(step.blocks.iter().rev().flat_map(|block| self.steps(block).rev()));
            Some(step)
        })
    }

    /// Every step of the program.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.nested_steps(&self.main)
    }

    fn info(&self, value: Value) -> &ValueInfo {
        &self.values[value.0 as usize]
    }

    fn info_mut(&mut self, value: Value) -> &mut ValueInfo {
        &mut self.values[value.0 as usize]
    }
}

impl std::ops::Index<StepId> for Program {
    type Output = Step;

    fn index(&self, id: StepId) -> &Step {
        &self.steps[id.0 as usize]
    }
}

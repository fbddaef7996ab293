//! Makes a program a step at a time. Each step is checked, typed, folded, simplified and shared as it comes.

use std::cell::{Ref, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{Block, Primitive, Program, Size, Source, Step, StepId, Term, Type, Value, ValueInfo};
use super::{elements, infer, kernels, simplify};
use crate::ops::Symbol;
use crate::support::HashMap;
use crate::tensor::{Constant, DType, Tensor, TensorError, TensorResult};

/// Equal constants up to this many elements are one value.
const LARGEST_SHARED: usize = 64;
/// A folded result may have this many elements, or as many as its inputs.
const LARGEST_SPREAD: usize = 4096;
/// Steps that do more than move or map their inputs are folded up to this many input elements.
const LARGEST_COMPUTED: usize = 1 << 16;
/// Once this many elements have been folded, only short results still are.
const MOST_FOLDED: usize = 1 << 27;
/// Fewer elements than this are a setting or a shape, not weights.
const FEWEST_WEIGHTS: usize = 256;

/// Building never fails on the spot, so that formulas read as formulas. After the first fault every step gives a
/// stand-in, until [`Builder::take_fault`] has told of it.
pub(crate) struct Builder(RefCell<State>);

struct State {
    program: Program,
    /// The main block, and those inside it that are being built.
    open: Vec<OpenBlock>,
    name: SmolStr,
    fault: Option<TensorError>,
    short_constants: HashMap<(DType, Vec<usize>, Vec<u8>), Value>,
    elements: HashMap<Value, Rc<[Size]>>,
    folded_elements: usize,
}

/// A block, with what later steps in it may use again.
#[derive(Default)]
struct OpenBlock {
    block: Block,
    steps_by_inputs: HashMap<SmallVec<[Value; 3]>, SmallVec<[StepId; 1]>>,
    values_by_elements: HashMap<(DType, usize, Rc<[Size]>), Value>,
    /// The first value that has each size, and on which axis.
    size_sources: HashMap<Size, (Value, usize)>,
}

/// Tells the values that were made after it from earlier ones.
#[derive(Clone, Copy)]
pub(crate) struct Mark(u32);

impl Mark {
    /// Whether a value is a constant, or was made before the mark.
    pub fn follows(self, term: Term) -> bool {
        term.value.0 < self.0 || term.constant().is_some()
    }
}

impl Builder {
    pub fn new() -> Self {
        Self::continuing(Program::default())
    }

    /// Starts a new main block. The old one's constants may be used in it.
    pub(super) fn continuing(program: Program) -> Self {
        Self(RefCell::new(State {
            program,
            open: vec![OpenBlock::default()],
            name: SmolStr::default(),
            fault: None,
            short_constants: HashMap::default(),
            elements: HashMap::default(),
            folded_elements: 0,
        }))
    }

    /// Drops what the outputs do not need.
    pub fn finish(self, outputs: Vec<Value>) -> TensorResult<Program> {
        let State { mut program, mut open, fault, .. } = self.0.into_inner();
        if let Some(fault) = fault {
            return Err(fault);
        }
        program.main = Block { results: outputs, ..open.swap_remove(0).block };
        program.prune();
        Ok(program)
    }

    /// The program so far. Nothing can be built while this is held.
    pub fn program(&self) -> Ref<'_, Program> {
        Ref::map(self.0.borrow(), |state| &state.program)
    }

    pub fn term(&self, value: Value) -> Term<'_> {
        Term { builder: self, value }
    }

    pub fn terms(&self, values: &[Value]) -> Vec<Term<'_>> {
        values.iter().map(|&value| self.term(value)).collect()
    }

    /// Names the steps from here on.
    pub fn set_name(&self, name: impl Into<SmolStr>) {
        self.0.borrow_mut().name = name.into();
    }

    /// Records a fault, and gives a stand-in.
    pub fn fail(&self, problem: impl ToString) -> Term<'_> {
        self.0.borrow_mut().fault.get_or_insert_with(|| TensorError(problem.to_string()));
        self.constant(Tensor::scalar(0_i64))
    }

    /// The first fault since the last call.
    pub fn take_fault(&self) -> TensorResult<()> {
        self.0.borrow_mut().fault.take().map_or(Ok(()), Err)
    }

    /// How many steps have been made, dropped ones too.
    pub fn step_count(&self) -> usize {
        self.program().steps.len()
    }

    /// A size that equals no other.
    pub fn named_size(&self, name: &str) -> Size {
        let count = &mut self.0.borrow_mut().program.symbols;
        *count += 1;
        Symbol { id: *count, name: name.into() }.into()
    }

    pub fn unnamed_size(&self) -> Size {
        let number = self.program().symbols + 1;
        self.named_size(&format!("size_{number}"))
    }

    /// Whether an element of a tensor is known not to be negative.
    pub fn is_size(&self, element: &Size) -> bool {
        element.is_never_negative() || self.source_of(element).is_some()
    }

    pub fn constant(&self, constant: impl Into<Constant>) -> Term<'_> {
        let constant = constant.into();
        let key = short_key(&constant);
        let state = &mut *self.0.borrow_mut();
        if let Some(&earlier) = key.as_ref().and_then(|key| state.short_constants.get(key)) {
            return self.term(earlier);
        }
        let ty = Type::tensor(constant.dtype().storage(), constant.dims().iter().map(|&size| size.into()));
        let value = state.add_value(ty, Source::Constant(constant));
        state.short_constants.extend(key.map(|key| (key, value)));
        self.term(value)
    }

    /// Adds a param to the block that is being built. Those of the main block are the model's inputs.
    pub fn param(&self, ty: Type) -> Term<'_> {
        let state = &mut *self.0.borrow_mut();
        let value = state.add_value(ty, Source::Param);
        state.innermost().block.params.push(value);
        state.offer_sizes(value);
        self.term(value)
    }

    /// Adds the first param of a loop's body. It has a symbol, so that it is known through casts and reshapes.
    pub fn pass_param(&self) -> Term<'_> {
        let (pass, elements) = (self.param(Type::tensor(DType::INT64, [])), Rc::from([self.named_size("pass")]));
        let state = &mut *self.0.borrow_mut();
        state.elements.insert(pass.value, Rc::clone(&elements));
        state.innermost().values_by_elements.insert((DType::INT64, 0, elements), pass.value);
        pass
    }

    /// Starts an inner block, or goes on with one that was closed.
    pub fn open(&self, block: Block) {
        self.0.borrow_mut().open.push(OpenBlock { block, ..OpenBlock::default() });
    }

    pub fn close(&self, results: &[Term]) -> Block {
        let closed = self.0.borrow_mut().open.pop().expect("each block is opened before it is closed").block;
        Block { results: results.iter().map(|result| result.value).collect(), ..closed }
    }

    /// A step with one output.
    pub fn apply<'b>(&'b self, primitive: Primitive, inputs: &[Term<'b>]) -> Term<'b> {
        let [output] = self.apply_for(primitive, inputs);
        output
    }

    /// A step with `N` outputs.
    pub fn apply_for<'b, const N: usize>(&'b self, primitive: Primitive, inputs: &[Term<'b>]) -> [Term<'b>; N] {
        let outputs = self.step(primitive, inputs, Vec::new());
        outputs.try_into().unwrap_or_else(|_| [self.fail("a step has too few outputs"); N])
    }

    /// Any step. After a fault it has no outputs.
    pub fn step<'b>(&'b self, primitive: Primitive, inputs: &[Term<'b>], blocks: Vec<Block>) -> Vec<Term<'b>> {
        if self.0.borrow().fault.is_some() {
            return Vec::new();
        }
        let types = match infer::output_types(self, &primitive, inputs, &blocks) {
            Ok(types) => types,
            Err(fault) => {
                self.fail(fault);
                return Vec::new();
            }
        };
        if let Some(results) = self.folded(&primitive, inputs, &types) {
            return results.into_iter().map(|result| self.constant(result)).collect();
        }
        if let [ty] = &types[..]
            && !ty.has_open_rank
            && !inputs.iter().any(|input| input.has_open_rank())
        {
            let mark = self.mark();
            if let Some(simpler) = simplify::simpler(&primitive, inputs, ty) {
                self.learn(simpler.value, &ty.dims, mark);
                return vec![simpler];
            }
            if let Some(elements) = elements::of_result(&primitive, inputs, ty) {
                return vec![self.with_elements(primitive, inputs, ty, elements.into())];
            }
        }
        self.terms(&self.0.borrow_mut().add_step(primitive, inputs, blocks, types))
    }

    /// A short integer tensor. It is a constant, or an earlier value, if its elements say so.
    fn with_elements<'b>(
        &'b self,
        primitive: Primitive,
        inputs: &[Term<'b>],
        ty: &Type,
        elements: Rc<[Size]>,
    ) -> Term<'b> {
        let numbers: Option<Vec<_>> = elements.iter().map(Size::number).collect();
        if let Some((numbers, dims)) = numbers.zip(ty.sizes()) {
            return self.checked(Tensor::from_i64s(ty.dtype, &dims, &numbers));
        }
        let state = &mut *self.0.borrow_mut();
        let is_determined = ty.rank() <= 1 && !elements.iter().any(Size::is_unknown);
        let key = (ty.dtype, ty.rank(), elements.clone());
        if let Some(&earlier) = state.open.iter().find_map(|open| open.values_by_elements.get(&key)) {
            return self.term(earlier);
        }
        let value = state.add_step(primitive, inputs, Vec::new(), vec![ty.clone()])[0];
        state.elements.insert(value, elements);
        if is_determined {
            state.innermost().values_by_elements.insert(key, value);
        }
        self.term(value)
    }

    /// A constant, unless making it failed.
    pub fn checked(&self, tensor: TensorResult<impl Into<Constant>>) -> Term<'_> {
        tensor.map_or_else(|fault| self.fail(fault), |tensor| self.constant(tensor))
    }

    /// The results of a step on constants, unless they are better computed by the runtime.
    fn folded(&self, primitive: &Primitive, inputs: &[Term], types: &[Type]) -> Option<Vec<Constant>> {
        let constants: Vec<_> = inputs.iter().map(|input| input.constant()).collect::<Option<_>>()?;
        let first = constants.first()?;
        let read: usize = constants.iter().map(Constant::len).sum();
        let is_light = match primitive {
            _ if primitive.is_reshape() => return Some(vec![first.reshaped(&types[0].sizes()?).ok()?]),
            Primitive::Transpose(order) => return Some(vec![first.transposed(order).ok()?]),
            Primitive::Random { .. } | Primitive::Sequence(_) | Primitive::If | Primitive::Loop => return None,
            Primitive::Dequantize { .. } if first.len() >= FEWEST_WEIGHTS => return None,
            Primitive::Cast(to) if first.len() >= FEWEST_WEIGHTS && to.size() > first.dtype().size() => return None,
            Primitive::MatMul | Primitive::Image(..) | Primitive::SuppressBoxes | Primitive::Determinant => false,
            _ => true,
        };
        let count = |ty: &Type| ty.shape().element_count();
        let written = types.iter().map(count).try_fold(0_usize, |sum, count| sum.checked_add(count?));
        let has_room = self.0.borrow().folded_elements < MOST_FOLDED;
        let most = if has_room { read.max(LARGEST_SPREAD) } else { FEWEST_WEIGHTS };
        let is_sized_by_data = written.is_none() && matches!(primitive, Primitive::NonZero | Primitive::Unique);
        if !(is_sized_by_data || written? <= most) || !(is_light || read <= LARGEST_COMPUTED) {
            return None;
        }
        let tensors = constants.iter().map(kernels::plain_tensor).collect::<TensorResult<Vec<_>>>().ok()?;
        let results = kernels::evaluate(primitive, &tensors).ok()?;
        self.0.borrow_mut().folded_elements += results.iter().map(Tensor::len).sum::<usize>();
        Some(results.into_iter().map(Constant::from).collect())
    }

    /// The one result of a step on constants, worked out now however large it is.
    pub fn evaluated(&self, primitive: &Primitive, inputs: &[Term]) -> Option<Term<'_>> {
        let tensors = inputs.iter().map(|input| kernels::plain_tensor(&input.constant()?).ok());
        Some(self.constant(kernels::evaluate(primitive, &tensors.collect::<Option<Vec<_>>>()?).ok()?.pop()?))
    }

    pub fn mark(&self) -> Mark {
        Mark(self.program().values.len() as u32)
    }

    /// What `build` gives, which is known to have those of these sizes that are not unknown.
    pub fn knowing<'b>(&'b self, dims: &[Size], build: impl FnOnce() -> Term<'b>) -> Term<'b> {
        let mark = self.mark();
        let term = build();
        self.learn(term.value, dims, mark);
        term
    }

    /// Tells a value that was made after `mark` what else is known of its sizes.
    pub(super) fn learn(&self, value: Value, known: &[Size], mark: Mark) {
        let state = &mut *self.0.borrow_mut();
        let ty = &mut state.program.info_mut(value).ty;
        if value.0 < mark.0 || ty.rank() != known.len() {
            return;
        }
        for (ours, theirs) in ty.dims.iter_mut().zip(known) {
            if ours.known().is_none() && (theirs.is_formula() || theirs.known().is_some()) {
                *ours = theirs.clone();
            }
        }
        state.offer_sizes(value);
    }

    pub(super) fn add_uses(&self, value: Value, count: usize) {
        self.0.borrow_mut().program.info_mut(value).uses += count as u32;
    }

    pub(super) fn tracked_elements(&self, value: Value) -> Option<Rc<[Size]>> {
        self.0.borrow().elements.get(&value).cloned()
    }

    /// The earliest value in reach that has this size, and on which axis.
    pub(super) fn source_of(&self, size: &Size) -> Option<(Value, usize)> {
        self.0.borrow().open.iter().find_map(|open| open.size_sources.get(size)).copied()
    }
}

fn short_key(constant: &Constant) -> Option<(DType, Vec<usize>, Vec<u8>)> {
    if constant.len() > LARGEST_SHARED {
        return None;
    }
    Some((constant.dtype(), constant.dims().to_vec(), constant.to_tensor().ok()?.as_bytes().ok()?.to_vec()))
}

impl State {
    fn innermost(&mut self) -> &mut OpenBlock {
        self.open.last_mut().expect("the main block stays open")
    }

    fn add_value(&mut self, ty: Type, source: Source) -> Value {
        self.program.values.push(ValueInfo { ty, source, uses: 0 });
        Value(self.program.values.len() as u32 - 1)
    }

    fn offer_sizes(&mut self, value: Value) {
        let (ty, open) = (self.program.ty(value), self.open.last_mut().expect("the main block stays open"));
        for (axis, size) in ty.dims.iter().enumerate() {
            if size.known().is_none() && !ty.is_sequence && !ty.has_open_rank {
                open.size_sources.entry(size.clone()).or_insert((value, axis));
            }
        }
    }

    /// Sizes are read from the end of a layer, so that no `Shape` keeps its steps from becoming one.
    fn take_over_sizes(&mut self, inputs: &[Value], output: Value) {
        let (program, open) = (&self.program, self.open.last_mut().expect("the main block stays open"));
        for (axis, size) in program.ty(output).dims.iter().enumerate() {
            if let Some(source) = open.size_sources.get_mut(size)
                && inputs.contains(&source.0)
                && program.definition(source.0).is_some()
            {
                *source = (output, axis);
            }
        }
    }

    /// Adds a step, unless an equal one is in reach.
    fn add_step(
        &mut self,
        primitive: Primitive,
        inputs: &[Term],
        blocks: Vec<Block>,
        types: Vec<Type>,
    ) -> SmallVec<[Value; 1]> {
        /// Bounds the search where one value has very many readers.
        const MOST_COMPARED: usize = 16;
        let inputs: SmallVec<[Value; 3]> = inputs.iter().map(|input| input.value).collect();
        let is_shareable = blocks.is_empty() && !inputs.is_empty() && !matches!(primitive, Primitive::Random { .. });
        let earlier = self.open.iter().filter_map(|open| open.steps_by_inputs.get(&inputs)).flatten();
        if let Some(&id) = earlier.take(MOST_COMPARED).find(|&&id| self.program[id].primitive == primitive) {
            return self.program[id].outputs.clone();
        }
        let id = StepId(self.program.steps.len() as u32);
        let outputs: SmallVec<[Value; 1]> = types.into_iter().map(|ty| self.add_value(ty, Source::Step(id))).collect();
        outputs.iter().for_each(|&output| self.offer_sizes(output));
        if primitive.is_elementwise() || primitive.is_reshape() {
            self.take_over_sizes(&inputs, outputs[0]);
        }
        self.innermost().block.steps.push(id);
        if is_shareable {
            self.innermost().steps_by_inputs.entry(inputs.clone()).or_default().push(id);
        }
        self.program.steps.push(Step { name: self.name.clone(), primitive, inputs, outputs: outputs.clone(), blocks });
        outputs
    }
}

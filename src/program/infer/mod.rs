//! Checks a step's inputs, and gives the types of its outputs.

mod flow;
mod image;
mod moves;

use super::{Binary, Block, Builder, Dims, Primitive, Recurrence, Size, Term, Type, Unary, kernels};
use crate::support::limits;
use crate::tensor::{DType, TensorResult};

pub(crate) const OPEN_RANK: &str = "the rank of its input depends on sizes or data; --input_shape may settle it";

pub(super) fn output_types(
    builder: &Builder,
    primitive: &Primitive,
    inputs: &[Term],
    blocks: &[Block],
) -> TensorResult<Vec<Type>> {
    let step = Typing { builder, inputs, types: inputs.iter().map(|input| input.ty()).collect() };
    let outputs = match primitive {
        Primitive::If => step.branch(blocks)?,
        Primitive::Loop => step.repeat(blocks)?,
        _ if step.types.iter().any(|ty| ty.has_open_rank) || step.gives_open_rank(primitive) => {
            vec![step.with_open_rank(primitive)?]
        }
        Primitive::Sequence(kind) => vec![step.sequence(*kind)?],
        _ => {
            ensure!(!inputs.is_empty(), "it has no inputs");
            ensure!(step.types.iter().all(|ty| !ty.is_sequence), "it is given a list for a tensor");
            step.on_tensors(primitive)?
        }
    };
    for ty in &outputs {
        ensure!(ty.rank() <= limits::RANK, "its result has more than {} dimensions", limits::RANK);
        crate::tensor::element_count(&ty.dims.iter().filter_map(Size::known).collect::<Vec<_>>())?;
    }
    Ok(outputs)
}

struct Typing<'a> {
    builder: &'a Builder,
    inputs: &'a [Term<'a>],
    types: Vec<Type>,
}

fn check_axes(axes: &[usize], rank: usize) -> TensorResult<()> {
    let are_sound = axes.iter().enumerate().all(|(at, axis)| *axis < rank && !axes[..at].contains(axis));
    ensure!(are_sound, "the axes {axes:?} do not suit a tensor of rank {rank}");
    Ok(())
}

/// The size that two axes must share.
fn shared(a: &Size, b: &Size) -> TensorResult<Size> {
    let Some(size) = a.merge(b) else { fail!("the sizes {a} and {b} do not match") };
    Ok(size)
}

fn without(dims: &[Size], axes: &[usize]) -> Dims {
    dims.iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, size)| size.clone()).collect()
}

impl Typing<'_> {
    fn or_unnamed(&self, size: Size) -> Size {
        if size.is_unknown() { self.builder.unnamed_size() } else { size }
    }

    fn exactly<const N: usize>(&self) -> TensorResult<&[Type; N]> {
        let Ok(types) = self.types[..].try_into() else { fail!("it takes {N} inputs, not {}", self.types.len()) };
        Ok(types)
    }

    fn check_same_dtype(&self, types: &[Type]) -> TensorResult<()> {
        let odd = types.iter().find(|ty| ty.dtype != types[0].dtype);
        odd.map_or(Ok(()), |odd| fail!("it mixes {} and {}", types[0].dtype, odd.dtype))
    }

    /// The elements of an input that lists sizes, ends or amounts.
    fn list(&self, input: usize) -> TensorResult<Vec<Size>> {
        let Some(ty) = self.types.get(input) else { fail!("input {input} is missing") };
        ensure!(ty.rank() == 1 && ty.dtype == DType::INT64, "input {input} is not a vector of int64");
        let Some(elements) = self.inputs[input].elements() else { fail!("the rank of its result is not known") };
        Ok(elements)
    }

    fn list_of(&self, input: usize, len: usize) -> TensorResult<Vec<Size>> {
        let list = self.list(input)?;
        ensure!(list.len() == len, "input {input} has {} entries, not {len}", list.len());
        Ok(list)
    }

    /// An input that lists sizes or counts.
    fn sizes(&self, input: usize, len: Option<usize>) -> TensorResult<Dims> {
        let list = len.map_or_else(|| self.list(input), |len| self.list_of(input, len))?;
        ensure!(list.iter().all(|size| size.number().is_none_or(|size| size >= 0)), "a size or a count is negative");
        Ok(list.into_iter().map(|size| self.or_unnamed(size)).collect())
    }

    /// The element as a count, where a negative number counts as 0.
    fn count(&self, element: Size) -> Size {
        if self.builder.is_size(&element) { element } else { element.number().map(|_| 0_i64).into() }
    }

    fn broadcast(&self, a: &[Size], b: &[Size]) -> TensorResult<Dims> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut dims = Dims::from(long);
        for (size, other) in dims.iter_mut().rev().zip(short.iter().rev()) {
            let Some(both) = size.broadcast(other) else { fail!("the sizes {size} and {other} do not broadcast") };
            *size = self.or_unnamed(both);
        }
        Ok(dims)
    }

    fn gives_open_rank(&self, primitive: &Primitive) -> bool {
        let has_open_length = |sizes: &Type| sizes.rank() == 1 && sizes.sizes().is_none();
        *primitive == Primitive::Reshape { kept: 0 } && self.types.get(1).is_some_and(has_open_length)
    }

    fn with_open_rank(&self, primitive: &Primitive) -> TensorResult<Type> {
        let vector = |dtype| Type::tensor(dtype, [self.builder.unnamed_size()]);
        let open = |dtype| Type { has_open_rank: true, ..vector(dtype) };
        let first = self.types[0].dtype;
        Ok(match primitive {
            Primitive::Shape => vector(DType::INT64),
            Primitive::Reshape { .. } if self.gives_open_rank(primitive) => open(first),
            Primitive::Reshape { kept: 0 } => Type::tensor(first, self.reshaped(0)?),
            _ if primitive.is_elementwise() => {
                let scalars = self.types.iter().map(|ty| Type::tensor(ty.dtype, [])).collect();
                open(Typing { types: scalars, ..*self }.on_tensors(primitive)?.remove(0).dtype)
            }
            _ => fail!("{OPEN_RANK}"),
        })
    }

    fn on_tensors(&self, primitive: &Primitive) -> TensorResult<Vec<Type>> {
        let x = &self.types[0];
        let like_x = |dims: Dims| Type::tensor(x.dtype, dims);
        let indices = |dims: Dims| Type::tensor(DType::INT64, dims);
        let unnamed = || self.builder.unnamed_size();
        Ok(vec![match primitive {
            Primitive::Unary(Unary::IsNan | Unary::IsInf) => Type { dtype: DType::BOOL, ..x.clone() },
            Primitive::Unary(_) => x.clone(),
            Primitive::Binary(kind) => {
                let [a, b] = self.exactly()?;
                self.check_same_dtype(&self.types)?;
                let dims = if *kind == Binary::PRelu { a.dims.clone() } else { self.broadcast(&a.dims, &b.dims)? };
                Type::tensor(if kind.compares() { DType::BOOL } else { a.dtype }, dims)
            }
            Primitive::Select => {
                let [condition, a, b] = self.exactly()?;
                ensure!(condition.dtype == DType::BOOL, "its condition is {}", condition.dtype);
                self.check_same_dtype(&self.types[1..])?;
                Type::tensor(a.dtype, self.broadcast(&condition.dims, &self.broadcast(&a.dims, &b.dims)?)?)
            }
            Primitive::Cast(dtype) => Type { dtype: *dtype, ..x.clone() },
            Primitive::Dequantize { .. } => Type { dtype: self.exactly::<3>()?[1].dtype, ..x.clone() },
            Primitive::Reduce { axes, keep_dims, .. } => {
                check_axes(axes, x.rank())?;
                let mut kept = x.dims.clone();
                axes.iter().for_each(|&axis| kept[axis] = Size::ONE);
                like_x(if *keep_dims { kept } else { without(&x.dims, axes) })
            }
            Primitive::ArgMax { axis, .. } => {
                check_axes(&[*axis], x.rank())?;
                indices(without(&x.dims, &[*axis]))
            }
            Primitive::CumSum { axis, .. } | Primitive::Softmax { axis, .. } | Primitive::LayerNorm { axis, .. } => {
                check_axes(&[*axis], x.rank())?;
                self.check_same_dtype(&self.types)?;
                x.clone()
            }
            Primitive::TopK => {
                let mut dims = x.dims.clone();
                let Some(last) = dims.last_mut() else { fail!("it is given a scalar") };
                *last = self.sizes(1, Some(1))?.remove(0);
                return Ok(vec![like_x(dims.clone()), indices(dims)]);
            }
            Primitive::MatMul => like_x(self.product()?),
            Primitive::Determinant => {
                let [batch @ .., rows, columns] = &x.dims[..] else { fail!("it is given no matrix") };
                shared(rows, columns)?;
                like_x(batch.into())
            }
            Primitive::Recurrent(recurrence) => return self.recurrent(recurrence),
            Primitive::Image(op, layout) => self.image(op, *layout)?,
            Primitive::Shape => Type::tensor(DType::INT64, [x.rank().into()]),
            Primitive::Split { axis, sizes } => {
                check_axes(&[*axis], x.rank())?;
                shared(&x.dims[*axis], &sizes.iter().sum::<usize>().into())?;
                let part = |&size: &usize| {
                    let mut part = x.clone();
                    part.dims[*axis] = size.into();
                    part
                };
                return Ok(sizes.iter().map(part).collect());
            }
            Primitive::Range => Type::tensor(x.dtype, [self.or_unnamed(self.range_len().unwrap_or_default())]),
            Primitive::NonZero => Type::tensor(DType::INT64, [x.rank().into(), unnamed()]),
            Primitive::Unique => {
                ensure!(x.rank() == 1, "it is given no vector");
                let distinct = Dims::from_iter([unnamed()]);
                return Ok(vec![like_x(distinct.clone()), indices(x.dims.clone()), indices(distinct)]);
            }
            Primitive::SuppressBoxes => {
                let [boxes, scores, ..] = self.exactly::<5>()?;
                ensure!(boxes.rank() == 3 && scores.rank() == 3, "its boxes or scores have the wrong rank");
                Type::tensor(DType::INT64, [unnamed(), Size::of(3)])
            }
            Primitive::Lookup { values, .. } => Type { dtype: values.dtype(), ..x.clone() },
            Primitive::Random { dtype, .. } => Type::tensor(*dtype, self.sizes(0, None)?),
            _ => like_x(self.moved(primitive)?),
        }])
    }

    fn range_len(&self) -> Option<Size> {
        let [start, limit, step] = self.inputs else { return None };
        if let Some(bounds) =
            [start, limit, step].iter().map(|it| it.constant()?.to_tensor().ok()).collect::<Option<Vec<_>>>()
        {
            return kernels::range_len(&bounds).map(Size::from);
        }
        if (start.int()?, step.int()?) == (0, 1) {
            limit.elements()?.pop().map(|limit| self.count(limit))
        } else {
            None
        }
    }

    fn product(&self) -> TensorResult<Dims> {
        self.check_same_dtype(&self.types)?;
        let [a, b, bias @ ..] = &self.types[..] else { fail!("a factor is missing") };
        let ([a_batch @ .., rows, a_depth], [b_batch @ .., b_depth, columns]) = (&a.dims[..], &b.dims[..]) else {
            fail!("its factors have the ranks {} and {}", a.rank(), b.rank())
        };
        shared(a_depth, b_depth)?;
        let mut dims = self.broadcast(a_batch, b_batch)?;
        ensure!(bias.is_empty() || dims.is_empty(), "only two matrices can have a bias");
        dims.extend([rows.clone(), columns.clone()]);
        Ok(dims)
    }

    fn recurrent(&self, recurrence: &Recurrence) -> TensorResult<Vec<Type>> {
        self.check_same_dtype(&self.types)?;
        let [x, _, state_weights, _, first_states @ ..] = &self.types[..] else { fail!("its weights are missing") };
        let ([time, batch, features], [_, _, units]) = (&x.dims[..], &state_weights.dims[..]) else {
            fail!("its sequence or its weights have the wrong rank")
        };
        let (cell, directions) = (recurrence.cell, Size::from(recurrence.direction.count()));
        ensure!([0, cell.states()].contains(&first_states.len()), "it has {} first states", first_states.len());
        let (width, state) = (units * &cell.gates().into(), [&directions, batch, units]);
        let wanted: [&[&Size]; 5] = [
            &[&directions, &width, features],
            &[&directions, &width, units],
            &[&directions, &(&width + &width)],
            &state,
            &state,
        ];
        for (ty, wanted) in self.types[1..].iter().zip(wanted) {
            ensure!(ty.rank() == wanted.len(), "an input has the rank {}, not {}", ty.rank(), wanted.len());
            ty.dims.iter().zip(wanted).try_for_each(|(a, b)| shared(a, b).map(drop))?;
        }
        let mut outputs = vec![Type::tensor(x.dtype, [time].into_iter().chain(state).cloned())];
        outputs.resize(1 + cell.states(), Type::tensor(x.dtype, state.into_iter().cloned()));
        Ok(outputs)
    }
}

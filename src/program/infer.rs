//! Checks a step's inputs, and gives the types of its outputs.

use super::{
    Binary, Block, Builder, Dims, Image, Layout, Primitive, Recurrence, Resampling, Sequence, Size, Term, Type, Unary,
    kernels,
};
use crate::ops::{Padding, Slide};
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

    /// The sizes after a primitive that only moves its first input's elements.
    fn moved(&self, primitive: &Primitive) -> TensorResult<Dims> {
        let x = &self.types[0];
        let mut dims = x.dims.clone();
        match primitive {
            Primitive::Reshape { kept } => return self.reshaped(*kept),
            Primitive::Squeeze(axes) => {
                check_axes(axes, x.rank())?;
                axes.iter().try_for_each(|&axis| shared(&dims[axis], &Size::ONE).map(drop))?;
                return Ok(without(&dims, axes));
            }
            Primitive::Unsqueeze(axes) => {
                check_axes(axes, x.rank() + axes.len())?;
                ensure!(axes.is_sorted(), "the axes {axes:?} do not ascend");
                axes.iter().for_each(|&axis| dims.insert(axis, Size::ONE));
            }
            Primitive::Transpose(order) => {
                ensure!(order.len() == x.rank(), "the order {order:?} does not suit a tensor of rank {}", x.rank());
                check_axes(order, x.rank())?;
                return Ok(order.iter().map(|&axis| x.dims[axis].clone()).collect());
            }
            Primitive::Concat(along) => {
                check_axes(&[*along], x.rank())?;
                self.check_same_dtype(&self.types)?;
                for part in &self.types[1..] {
                    ensure!(part.rank() == x.rank(), "its parts have the ranks {} and {}", x.rank(), part.rank());
                    for (axis, (size, other)) in dims.iter_mut().zip(&part.dims).enumerate() {
                        *size = if axis == *along { self.or_unnamed(&*size + other) } else { shared(size, other)? };
                    }
                }
            }
            Primitive::Slice { axes, steps } => {
                check_axes(axes, x.rank())?;
                ensure!(steps.len() == axes.len() && !steps.contains(&0), "its steps {steps:?} are not sound");
                let (starts, ends) = (self.list_of(1, axes.len())?, self.list_of(2, axes.len())?);
                for (at, &axis) in axes.iter().enumerate() {
                    dims[axis] = self.or_unnamed(sliced(&dims[axis], &starts[at], &ends[at], steps[at]));
                }
            }
            Primitive::Pad(_) => {
                let [_, _, filler] = self.exactly()?;
                ensure!(filler.dtype == x.dtype && filler.rank() == 0, "its filler is not a scalar {}", x.dtype);
                let amounts = self.sizes(1, Some(2 * x.rank()))?;
                for (axis, size) in dims.iter_mut().enumerate() {
                    *size = self.or_unnamed(&*size + &(&amounts[axis] + &amounts[x.rank() + axis]));
                }
            }
            Primitive::Expand => return self.broadcast(&dims, &self.sizes(1, None)?),
            Primitive::Tile => {
                for (size, repeats) in dims.iter_mut().zip(self.sizes(1, Some(x.rank()))?) {
                    *size = self.or_unnamed(&*size * &repeats);
                }
            }
            Primitive::Gather(axis) => {
                check_axes(&[*axis], x.rank())?;
                dims.remove(*axis);
                dims.insert_many(*axis, self.exactly::<2>()?[1].dims.iter().cloned());
            }
            Primitive::GatherElements(axis) => {
                check_axes(&[*axis], x.rank())?;
                dims = self.exactly::<2>()?[1].dims.clone();
                ensure!(dims.len() == x.rank(), "its indices have the rank {}, not {}", dims.len(), x.rank());
            }
            Primitive::GatherNd { batch_dims } => return self.indexed(*batch_dims),
            Primitive::ScatterNd(_) => {
                let [_, _, updates] = self.exactly()?;
                let wanted = self.indexed(0)?;
                ensure!(updates.dtype == x.dtype && updates.rank() == wanted.len(), "its updates do not fit");
                updates.dims.iter().zip(&wanted).try_for_each(|(a, b)| shared(a, b).map(drop))?;
            }
            _ => fail!("{primitive:?} has no rule for its type"),
        }
        Ok(dims)
    }

    /// The sizes of what the coordinates in input 1 pick from input 0.
    fn indexed(&self, batch_dims: usize) -> TensorResult<Dims> {
        let [x, indices, ..] = &self.types[..] else { fail!("its indices are missing") };
        let [places @ .., depth] = &indices.dims[..] else { fail!("its indices are a scalar") };
        let Some(depth) = depth.known() else { fail!("the last size of its indices is not known") };
        ensure!(indices.dtype == DType::INT64, "its indices are {}", indices.dtype);
        let Some(rest) = x.dims.get(batch_dims + depth..) else { fail!("its indices have too many coordinates") };
        Ok(places.iter().chain(rest).cloned().collect())
    }

    fn reshaped(&self, kept: usize) -> TensorResult<Dims> {
        let Some((kept, rest)) = self.types[0].dims.split_at_checked(kept) else { fail!("it keeps too many axes") };
        let wanted = self.list(1)?;
        let negatives: Vec<_> = wanted.iter().filter_map(Size::number).filter(|&size| size < 0).collect();
        ensure!(matches!(negatives[..], [] | [-1]), "it is given the sizes {negatives:?}");
        let given: Vec<_> = wanted.iter().filter(|size| self.builder.is_size(size)).cloned().collect();
        if let (Some(count), Some(covered)) = (Size::product(rest).known(), Size::product(&given).known()) {
            let fits = if given.len() == wanted.len() { count == covered } else { count.is_multiple_of(covered) };
            ensure!(fits, "{count} elements do not fill a shape that has {covered}");
        }
        let open = if given.len() + 1 == wanted.len() { left_over(rest, &given) } else { Size::UNKNOWN };
        let size = |size: &Size| self.or_unnamed(if given.contains(size) { size } else { &open }.clone());
        Ok(kept.iter().cloned().chain(wanted.iter().map(size)).collect())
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

    fn image(&self, op: &Image, layout: Layout) -> TensorResult<Type> {
        let x = &self.types[0];
        let rank = match op {
            Image::Conv { slides, .. } | Image::ConvTranspose { slides, .. } | Image::Pool { slides, .. } => {
                slides.len() + 2
            }
            Image::ScaleAndShift => x.rank().max(2),
            _ => 4,
        };
        ensure!(x.rank() == rank, "it takes images of rank {rank}, not {}", x.rank());
        let mut dims = x.dims.clone();
        let (channel_axis, spatial) = (layout.channel_axis(rank), layout.spatial_axes(rank));
        let channels = x.dims[channel_axis].clone();
        let mut resize = |change: &dyn Fn(usize, &Size) -> TensorResult<Size>| -> TensorResult<()> {
            for (at, size) in dims[spatial.clone()].iter_mut().enumerate() {
                *size = self.or_unnamed(change(at, size)?);
            }
            Ok(())
        };
        let new_channels = match op {
            Image::Conv { slides, groups } => {
                let (taps, inputs, outputs) = self.filter(layout)?;
                shared(&channels, &(&inputs * &(*groups).into()))?;
                resize(&|at, size| slid(size, &slides[at], taps[at]))?;
                outputs
            }
            Image::ConvTranspose { slides, extra } => {
                let (taps, inputs, outputs) = self.filter(layout)?;
                shared(&channels, &outputs)?;
                resize(&|at, size| unslid(size, &slides[at], taps[at], extra[at]))?;
                inputs
            }
            Image::Pool { slides, taps, .. } => {
                resize(&|at, size| slid(size, &slides[at], taps[at]))?;
                channels
            }
            Image::Resize { method, factors, .. } => {
                if factors.is_empty() {
                    let sizes = self.sizes(1, Some(2))?;
                    resize(&|at, _| Ok(sizes[at].clone()))?;
                } else {
                    resize(&|at, size| Ok(size * &factors[at].into()))?;
                }
                ensure!(*method == Resampling::Nearest || x.dtype == DType::FLOAT, "it blends {} values", x.dtype);
                channels
            }
            Image::DepthToSpace(block) => {
                resize(&|_, size| Ok(size * &(*block).into()))?;
                channels.quotient(block.saturating_mul(*block))
            }
            Image::SpaceToDepth(block) => {
                resize(&|_, size| Ok(size.quotient(*block)))?;
                &channels * &block.saturating_mul(*block).into()
            }
            Image::LocalResponseNorm { .. } | Image::ScaleAndShift => channels,
        };
        dims[channel_axis] = self.or_unnamed(new_channels);
        Ok(Type::tensor(x.dtype, dims))
    }

    /// The taps of input 1, and the channels that it reads and gives.
    fn filter(&self, layout: Layout) -> TensorResult<(Vec<usize>, Size, Size)> {
        self.check_same_dtype(&self.types)?;
        let [x, filter, ..] = &self.types[..] else { fail!("its filter is missing") };
        ensure!(filter.rank() == x.rank(), "its filter has the rank {}, not {}", filter.rank(), x.rank());
        let (taps, inputs, outputs) = match (layout, &filter.dims[..]) {
            (Layout::ChannelsLast, [taps @ .., inputs, outputs]) => (taps, inputs, outputs),
            (_, [outputs, inputs, taps @ ..]) => (taps, inputs, outputs),
            _ => fail!("its filter has no channels"),
        };
        let Some(taps) = taps.iter().map(Size::known).collect() else { fail!("the size of its filter is not known") };
        Ok((taps, inputs.clone(), outputs.clone()))
    }

    fn sequence(&self, kind: Sequence) -> TensorResult<Type> {
        let Some(list) = self.types.first() else { fail!("its list is missing") };
        ensure!(list.is_sequence != (kind == Sequence::Unstack), "it mixes up a list and a tensor");
        // No size of an item holds for another, unless it is a number.
        let own = |size: &Size| if size.known().is_some() { size.clone() } else { self.builder.unnamed_size() };
        let item = Type::tensor(list.dtype, list.dims.iter().map(own));
        let with_first = |rest: &[Size]| [&[self.builder.unnamed_size()], rest].concat();
        Ok(match kind {
            Sequence::Unstack => {
                ensure!(item.rank() > 0, "it is given a scalar");
                Type { is_sequence: true, ..Type::tensor(list.dtype, without(&item.dims, &[0])) }
            }
            Sequence::Get => item,
            Sequence::Insert => {
                let Some(added) = self.types.get(1) else { fail!("its item is missing") };
                ensure!(added.dtype == list.dtype, "it puts {} in a list of {}", added.dtype, list.dtype);
                // Items that are yet to be written may have any rank, and are never read.
                let dims = if added.rank() == list.rank() {
                    self.either(list, added)?.dims
                } else {
                    added.dims.iter().map(own).collect()
                };
                Type { dims, ..list.clone() }
            }
            Sequence::Length => Type::tensor(DType::INT64, []),
            Sequence::Stack => Type::tensor(list.dtype, with_first(&item.dims)),
            Sequence::Concat => {
                ensure!(item.rank() > 0, "its items are scalars");
                Type::tensor(list.dtype, with_first(&item.dims[1..]))
            }
            Sequence::Erase => list.clone(),
        })
    }

    /// What holds of a value that has either type.
    fn either(&self, a: &Type, b: &Type) -> TensorResult<Type> {
        ensure!(!a.has_open_rank && !b.has_open_rank, "{OPEN_RANK}");
        ensure!(a.dtype == b.dtype, "a value is {} or {}", a.dtype, b.dtype);
        ensure!(a.rank() == b.rank(), "the rank of a value is {} or {}, and must be fixed", a.rank(), b.rank());
        let common = |(a, b): (&Size, &Size)| self.or_unnamed(a.common(b));
        Ok(Type { dims: a.dims.iter().zip(&b.dims).map(common).collect(), ..a.clone() })
    }

    fn block_types(&self, values: &[super::Value]) -> Vec<Type> {
        values.iter().map(|&value| self.builder.term(value).ty()).collect()
    }

    fn branch(&self, blocks: &[Block]) -> TensorResult<Vec<Type>> {
        let ([condition], [if_true, if_false]) = (self.exactly()?, blocks) else { fail!("it needs two branches") };
        ensure!(*condition == Type::tensor(DType::BOOL, []), "its condition is not a single bool");
        let (a, b) = (self.block_types(&if_true.results), self.block_types(&if_false.results));
        ensure!(a.len() == b.len(), "its branches give {} and {} results", a.len(), b.len());
        a.iter().zip(&b).map(|(a, b)| self.either(a, b)).collect()
    }

    fn repeat(&self, blocks: &[Block]) -> TensorResult<Vec<Type>> {
        let ([most_passes, goes_on, first @ ..], [body]) = (&self.types[..], blocks) else { fail!("it is not whole") };
        ensure!(*most_passes == Type::tensor(DType::INT64, []), "its count is not a single int64");
        ensure!(*goes_on == Type::tensor(DType::BOOL, []), "its condition is not a single bool");
        let (params, results) = (self.block_types(&body.params), self.block_types(&body.results));
        ensure!(params.len() == first.len() + 1 && results.len() >= params.len(), "its body does not fit it");
        let mut outputs = Vec::new();
        for (first, param) in first.iter().zip(&params[1..]) {
            outputs.push(if param.is_sequence { param.clone() } else { self.either(first, param)? });
        }
        let is_counted = [self.inputs[1], self.builder.term(body.results[0])].iter().all(|it| it.bool() == Some(true));
        let most = self.inputs[0].elements().and_then(|mut count| count.pop()).unwrap_or_default();
        let passes = self.or_unnamed(if is_counted { self.count(most) } else { Size::UNKNOWN });
        let stacked = |ty: &Type| Type::tensor(ty.dtype, [passes.clone()].into_iter().chain(ty.dims.iter().cloned()));
        outputs.extend(results[params.len()..].iter().map(stacked));
        Ok(outputs)
    }
}

/// The size that makes `given` cover as many elements as `dims`. Sizes of 0 do not count, as in TensorFlow.
fn left_over(dims: &[Size], given: &[Size]) -> Size {
    let (mut dims, mut divisor) = (dims.to_vec(), Size::ONE);
    if given.contains(&Size::ZERO) {
        dims.retain(|size| *size != Size::ZERO);
    }
    for size in given.iter().filter(|&size| *size != Size::ZERO) {
        match dims.iter().position(|dim| dim == size && size.is_formula()) {
            Some(at) => drop(dims.remove(at)),
            None => divisor = &divisor * size,
        }
    }
    divisor.known().map_or(Size::UNKNOWN, |divisor| Size::product(&dims).quotient(divisor))
}

fn sliced(size: &Size, start: &Size, end: &Size, step: i64) -> Size {
    if let (Some(size), Some(start), Some(end)) = (size.known(), start.number(), end.number()) {
        return kernels::slice_bounds(size, start, end, step).1.into();
    }
    let is_whole = match step {
        1 => start.number() == Some(0) && (end.number() == Some(i64::MAX) || end == size),
        -1 => matches!(start.number(), Some(-1 | i64::MAX)) && end.number() == Some(i64::MIN),
        _ => false,
    };
    if is_whole { size.clone() } else { Size::UNKNOWN }
}

fn slid(size: &Size, slide: &Slide, taps: usize) -> TensorResult<Size> {
    if let Some(size) = size.known() {
        return Ok(slide.output(size, taps)?.into());
    }
    let (before, after) = slide.pads(1, taps)?;
    let span = taps.saturating_sub(1) * slide.dilation + 1;
    let lost = if slide.padding == Padding::Same { 1 } else { span as i64 - (before + after) as i64 };
    Ok((size + &Size::of(slide.stride as i64 - lost)).quotient(slide.stride))
}

fn unslid(size: &Size, slide: &Slide, taps: usize, extra: usize) -> TensorResult<Size> {
    ensure!(slide.padding != Padding::Same, "its padding is not spelt out");
    ensure!(extra < slide.stride && taps > 0, "its result is too large for its input");
    let ((before, after), span) = (slide.pads(1, taps)?, (taps - 1) * slide.dilation + 1);
    let grown =
        &(size * &slide.stride.into()) + &Size::of((span + extra) as i64 - (slide.stride + before + after) as i64);
    ensure!(grown.number().is_none_or(|size| size >= 0), "its result would have the size {grown}");
    Ok(grown)
}

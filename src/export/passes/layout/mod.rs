//! Gives every op on images one layout, and moves the transposes that this takes to where they cancel.
//!
//! Each value is known as a [`View`] of another. A step that does not mind the order of its axes works on the sources,
//! and its result is a view too. A view is computed all the same, but that step is dropped if nothing reads it.

mod blocks;
mod view;

use std::cell::RefCell;

use self::view::{Picks, View, reshape_groups, unit_reshape};
use crate::ops::Padding;
use crate::program::{Axes, Dims, Image, Layout, Primitive, Program, Rebuilder, Size, Step, Term, Value};
use crate::support::HashMap;
use crate::tensor::TensorResult;

/// Reshapes of more axes than this are not looked into.
const HIGHEST_RANK: usize = 8;

pub(in crate::export) fn arranged(program: Program, layout: Layout) -> TensorResult<Program> {
    if !program.all_steps().any(|step| matches!(step.primitive, Primitive::Image(..) | Primitive::Transpose(_))) {
        return Ok(program);
    }
    let attempt = |program: Program, is_eager| {
        let arranger = Arranger { layout, is_eager, views: RefCell::default() };
        program.rebuilt(|pass, step| arranger.step(pass, step))
    };
    if transposes(&program) == 0 {
        return attempt(program, false);
    }
    let (careful, eager) = (attempt(program.clone(), false)?, attempt(program, true)?);
    Ok(if transposes(&eager) < transposes(&careful) { eager } else { careful })
}

fn transposes(program: &Program) -> usize {
    program.all_steps().filter(|step| matches!(step.primitive, Primitive::Transpose(_))).count()
}

struct Arranger {
    layout: Layout,
    /// Whether the graph's own transposes are followed as far as those of images, which may make more of them or fewer.
    is_eager: bool,
    views: RefCell<HashMap<Value, (Value, Picks, bool)>>,
}

fn some(axes: &[usize]) -> Picks {
    axes.iter().copied().map(Some).collect()
}

impl Arranger {
    fn view<'b>(&self, term: Term<'b>) -> View<'b> {
        match self.views.borrow().get(&term.value) {
            Some((source, axes, is_image)) => {
                View { source: term.builder.term(*source), axes: axes.clone(), is_image: *is_image }
            }
            None => View::plain(term),
        }
    }

    /// The value of a view, which is remembered to be one.
    fn present<'b>(&self, view: View<'b>) -> Term<'b> {
        let earlier = view.source.builder.mark();
        let term = view.term();
        // An earlier value may be read where the source is out of reach, unless it reads the source itself.
        let reads_source = term.definition().is_some_and(|(_, inputs)| inputs.first() == Some(&view.source));
        if !earlier.follows(term) || (reads_source && view.is_image) || (term == view.source && view.is_image) {
            self.views.borrow_mut().insert(term.value, (view.source.value, view.axes, view.is_image));
        }
        term
    }

    /// The view of an operand, if a step gains by working on its source. Other than an image, a transposed value is
    /// followed only while it has one reader, or one transpose could become many.
    fn movable<'b>(&self, operand: Term<'b>) -> Option<View<'b>> {
        let view = self.view(operand);
        (view.is_image || (view.moves_elements() && operand.is_single_use())).then_some(view)
    }

    fn step<'b>(&self, pass: &Rebuilder<'b, '_>, step: &Step) -> Option<Vec<Term<'b>>> {
        let inputs = pass.inputs(step);
        let (&x, result) = (inputs.first()?, pass.builder.term(*step.outputs.first()?).dims());
        let single = match &step.primitive {
            Primitive::Image(op, layout) => self.image(op, *layout, &inputs),
            Primitive::Transpose(order) => {
                let view = self.view(x).picked(&some(order));
                self.present(View { is_image: view.is_image || (self.is_eager && view.moves_elements()), ..view })
            }
            Primitive::Shape => x.shape(),
            Primitive::Concat(axis) => {
                let along = |view: &View| Some(Primitive::Concat(view.axes[*axis]?));
                self.joined(&inputs, &some(&[*axis]), along).or_else(|| self.stacked(&inputs, *axis))?
            }
            Primitive::MatMul => self.flattened_product(&inputs)?,
            Primitive::Split { axis, sizes } => {
                let view = Some(self.view(x)).filter(|view| view.is_image)?;
                let parts = view.source.split(view.axes[*axis]?, sizes);
                return Some(parts.into_iter().map(|source| self.present(View { source, ..view.clone() })).collect());
            }
            Primitive::If => return Some(self.branch(pass, step)),
            Primitive::Loop => return Some(self.repeat(pass, step)),
            primitive if primitive.is_reshape() => self.reshaped(x, &result)?,
            primitive if primitive.is_elementwise() => {
                let long: Picks = (0..result.len()).filter(|&axis| result[axis] != Size::ONE).map(Some).collect();
                self.joined(&inputs, &long, |_| Some(primitive.clone()))?
            }
            primitive => self.present(along_axes(primitive, self.movable(x)?, &inputs[1..])?),
        };
        Some(vec![single])
    }

    fn image<'b>(&self, op: &Image, layout: Layout, inputs: &[Term<'b>]) -> Term<'b> {
        let (mut op, mut inputs, rank) = (op.clone(), inputs.to_vec(), inputs[0].rank());
        let has_filter = matches!(op, Image::Conv { .. } | Image::ConvTranspose { .. });
        let image = self.view(inputs[0]);
        let mut order: Axes = if layout == self.layout { (0..rank).collect() } else { self.layout.image_order(rank) };
        if has_filter && layout != self.layout {
            inputs[1] = inputs[1].transpose(&self.layout.filter_order(rank));
        }
        // TensorFlow spells a 1-D layer as a 2-D one between `ExpandDims` and `Squeeze`.
        let first_tap = if self.layout == Layout::ChannelsFirst { 2 } else { 0 };
        let spatial = layout.spatial_axes(rank);
        let is_added = |at: &usize| {
            let has_one_tap = !has_filter || inputs[1].known(first_tap + at) == Some(1);
            image.axes[spatial.start + at].is_none() && has_one_tap && ignores_axis(&op, *at)
        };
        let has_extent = spatial.clone().any(|axis| image.axes[axis].is_some());
        if has_extent && let Some(at) = (0..spatial.len()).find(is_added) {
            order.retain(|axis| *axis != spatial.start + at);
            drop_axis(&mut op, at);
            if has_filter {
                inputs[1] = inputs[1].squeeze(&[first_tap + at]);
            }
        }
        inputs[0] = image.picked(&some(&order)).term();
        let source = inputs[0].builder.apply(Primitive::Image(op, self.layout), &inputs);
        let axes = (0..rank).map(|axis| order.iter().position(|&from| from == axis)).collect();
        self.present(View { source, axes, is_image: true })
    }

    /// Parts that were given an axis to be joined along get it where an image has its channels.
    fn stacked<'b>(&self, parts: &[Term<'b>], axis: usize) -> Option<Term<'b>> {
        let first = self.movable(parts[0]).filter(|view| view.is_image && view.moves_elements())?;
        let (mut frame, rank) = (first.frame(), first.source.rank() + 1);
        let place = if axis + 1 == first.axes.len() { self.layout.channel_axis(rank) } else { axis.min(rank - 1) };
        frame.insert(place, Some(axis));
        let arranged: Vec<_> = parts.iter().map(|&part| self.view(part).picked(&frame)).collect();
        let has_long_axes = (0..first.axes.len()).all(|at| frame.contains(&Some(at)) || parts[0].known(at) == Some(1));
        if first.axes[axis].is_some() || !has_long_axes || arranged.iter().any(View::moves_elements) {
            return None;
        }
        let source = first.source.builder.concat(&arranged.iter().map(View::term).collect::<Vec<_>>(), place);
        let axes = (0..first.axes.len()).map(|at| frame.iter().position(|&from| from == Some(at))).collect();
        Some(self.present(View { source, axes, is_image: true }))
    }

    /// A step whose operands must all be arranged alike, in a frame that has the axes that are `needed`.
    fn joined<'b>(
        &self,
        operands: &[Term<'b>],
        needed: &[Option<usize>],
        primitive: impl Fn(&View) -> Option<Primitive>,
    ) -> Option<Term<'b>> {
        let rank = operands.iter().map(|operand| operand.rank()).max()?;
        let candidates = operands.iter().filter_map(|&operand| Some(self.movable(operand)?.with_rank(rank)));
        let candidates = candidates.filter(|view| needed.iter().flatten().all(|&axis| view.axes[axis].is_some()));
        let leader = candidates.max_by_key(|view| (view.is_image, view.moves_elements()))?;
        let frame = leader.frame();
        let arranged: Vec<_> =
            operands.iter().map(|&operand| self.view(operand).with_rank(rank).picked(&frame)).collect();
        let is_free = |view: &View| !view.moves_elements() || view.source.is_weights();
        if !leader.is_image && !arranged.iter().all(is_free) {
            return None;
        }
        let primitive = primitive(&leader)?;
        let as_operand = |(view, operand): (&View<'b>, &Term<'b>)| {
            let broadcasts_as_it_is = operand.rank() == 0 || (leader.is_plain() && self.view(*operand).is_plain());
            if broadcasts_as_it_is { *operand } else { view.term() }
        };
        let source =
            leader.source.builder.apply(primitive, &arranged.iter().zip(operands).map(as_operand).collect::<Vec<_>>());
        Some(self.present(View { source, ..leader }))
    }

    fn reshaped<'b>(&self, x: Term<'b>, dims: &[Size]) -> Option<Term<'b>> {
        let view = self.view(x);
        if let Some(picks) = unit_reshape(&x.dims(), dims) {
            return Some(self.present(view.picked(&picks)));
        }
        if !view.is_image || !view.moves_elements() || x.rank().max(dims.len()) > HIGHEST_RANK {
            return None;
        }
        // Axes that are joined must follow each other in the source too.
        let long: Axes = (0..view.source.rank()).filter(|&axis| view.source.known(axis) != Some(1)).collect();
        let place = |axis: &usize| long.iter().position(|&at| Some(at) == view.axes[*axis]);
        let mut groups = Vec::new();
        for (from, to) in reshape_groups(&x.dims(), dims)? {
            let places = from.iter().map(place).collect::<Option<Axes>>()?;
            if !places.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
                return None;
            }
            groups.push((places[0], to));
        }
        groups.sort();
        let batch = (dims.first() == Some(&Size::ONE)).then_some(0);
        let order: Axes = batch.into_iter().chain(groups.into_iter().flat_map(|(_, to)| to)).collect();
        let source = view.source.reshaped_as(&order.iter().map(|&axis| dims[axis].clone()).collect::<Dims>())?;
        let axes = (0..dims.len()).map(|axis| order.iter().position(|&at| at == axis)).collect();
        Some(self.present(View { source, axes, is_image: true }))
    }

    /// A product of a flattened image: the rows of the weights are put in the order of the image's source.
    fn flattened_product<'b>(&self, inputs: &[Term<'b>]) -> Option<Term<'b>> {
        let (flat, weights) = (inputs[0], inputs[1]);
        let (Primitive::Reshape { .. }, reshaped) = flat.definition()? else { return None };
        let (image, view) = (reshaped[0], self.view(reshaped[0]));
        let sizes = image.dims().get(1..)?.iter().map(Size::known).collect::<Option<Vec<_>>>()?;
        let is_flattened = flat.rank() == 2 && weights.rank() == 2 && flat.known(1) == Some(sizes.iter().product());
        let has_batch_first = view.axes[0] == Some(0) || image.known(0) == Some(1);
        if !(is_flattened && has_batch_first && view.moves_elements() && weights.is_weights()) {
            return None;
        }
        let columns = weights.known(1)?;
        let mut order: Axes = (0..sizes.len()).collect();
        order.sort_by_key(|&axis| view.axes[1 + axis]);
        order.push(sizes.len());
        let rows: Vec<_> = sizes.iter().chain([&columns]).map(|&size| size as i64).collect();
        let weights = weights.reshape_to(&rows).transpose(&order).reshaped_as(&weights.dims())?;
        Some(view.source.reshaped_as(&flat.dims())?.apply(Primitive::MatMul, &[&[weights], &inputs[2..]].concat()))
    }
}

/// Whether a window leaves this spatial axis as it is, given that a filter has one tap along it.
fn ignores_axis(op: &Image, at: usize) -> bool {
    let (slides, is_narrow) = match op {
        Image::Conv { slides, .. } => (slides, true),
        Image::ConvTranspose { slides, extra } => (slides, extra[at] == 0),
        Image::Pool { slides, taps, .. } => (slides, taps[at] == 1),
        _ => return false,
    };
    is_narrow
        && slides.len() > 1
        && matches!(slides[at].padding, Padding::Valid | Padding::Same | Padding::Explicit(0, 0))
}

fn drop_axis(op: &mut Image, at: usize) {
    match op {
        Image::Conv { slides, .. } => drop(slides.remove(at)),
        Image::ConvTranspose { slides, extra: others } | Image::Pool { slides, taps: others, .. } => {
            slides.remove(at);
            others.remove(at);
        }
        _ => {}
    }
}

/// The result of a step that names axes of its first input, worked out on that input's source.
fn along_axes<'b>(primitive: &Primitive, view: View<'b>, settings: &[Term<'b>]) -> Option<View<'b>> {
    let (x, rank) = (view.source, view.axes.len());
    let in_source = |axis: &usize| view.axes[*axis];
    let same_axes =
        |primitive: Primitive, settings: &[Term<'b>]| View { source: x.apply(primitive, settings), ..view.clone() };
    let without = |source: Term<'b>, gone: &[usize]| {
        let kept: Picks = (0..rank).filter(|axis| !gone.contains(axis)).map(Some).collect();
        view.without(source, &gone.iter().filter_map(in_source).collect::<Axes>()).picked(&kept)
    };
    Some(match primitive {
        Primitive::Reduce { kind, axes, keep_dims } => {
            let source = x.reduce(*kind, &axes.iter().filter_map(in_source).collect::<Axes>(), *keep_dims);
            if *keep_dims { View { source, ..view.clone() } } else { without(source, axes) }
        }
        Primitive::ArgMax { axis, smallest } => {
            without(x.apply(Primitive::ArgMax { axis: in_source(axis)?, smallest: *smallest }, &[]), &[*axis])
        }
        Primitive::Gather(axis) => match settings[0].rank() {
            0 => without(x.gather(in_source(axis)?, settings[0]), &[*axis]),
            1 => same_axes(Primitive::Gather(in_source(axis)?), settings),
            _ => return None,
        },
        // Along another axis than the last, runtimes transpose for themselves.
        Primitive::Softmax { axis, log } if view.is_image => {
            same_axes(Primitive::Softmax { axis: in_source(axis)?, log: *log }, &[])
        }
        &Primitive::CumSum { axis, exclusive, reverse } => {
            same_axes(Primitive::CumSum { axis: in_source(&axis)?, exclusive, reverse }, &[])
        }
        Primitive::Slice { axes, steps } => same_axes(
            Primitive::Slice { axes: axes.iter().map(in_source).collect::<Option<_>>()?, steps: steps.clone() },
            settings,
        ),
        Primitive::Pad(_) => same_axes(primitive.clone(), &[per_axis(&view, settings[0], 0)?, settings[1]]),
        Primitive::Tile => same_axes(primitive.clone(), &[per_axis(&view, settings[0], 1)?]),
        _ => return None,
    })
}

/// One or more lists with an entry for each axis of a view, for its source. The axes that it lacks must be `neutral`.
fn per_axis<'b>(view: &View<'b>, lists: Term<'b>, neutral: i64) -> Option<Term<'b>> {
    let (builder, entries, rank) = (lists.builder, lists.elements()?, view.axes.len());
    let is_neutral = |(at, entry): (usize, &Size)| view.axes[at % rank].is_some() || entry.number() == Some(neutral);
    if rank == 0 || !entries.iter().enumerate().all(is_neutral) {
        return None;
    }
    let frame = view.frame();
    let places =
        (0..entries.len()).step_by(rank).flat_map(|first| frame.iter().map(move |axis| axis.map(|axis| first + axis)));
    let places: Vec<_> = places.map(|place| place.unwrap_or(entries.len()) as i64).collect();
    let lists = if frame.contains(&None) { builder.concat(&[lists, builder.ints(&[neutral])], 0) } else { lists };
    Some(lists.gather(0, builder.ints(&places)))
}

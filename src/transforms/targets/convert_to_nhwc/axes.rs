//! Converts the ops that have no `data_format`, and work in either layout once the axes that they name are moved.

use super::conversion::{Conversion, Converter, Image, Input, Output, to_first, to_last};
use crate::graph::{Flow, Node, NodeId, Port};
use crate::ops::{Attr, Class, Operation, wrap_index};
use crate::tensor::Tensor;

impl Converter<'_> {
    pub fn of_unformatted(&self, id: NodeId) -> Option<Conversion> {
        let node = &self.view[id];
        let first = node.input(usize::from(matches!(node.op(), "Split" | "Concat")))?;
        let rank = match node.flow() {
            Some(_) => self.rank_through_cond(id)?,
            None if !node.operation().is_pure() => return None,
            None if node.is_a(Class::ElementWise) => {
                node.inputs().try_fold(0, |rank, input| Some(rank.max(self.rank(input)?)))?
            }
            None => self.rank(first)?,
        };
        if rank < 3 || node.operation().input_count() != Some(node.inputs().len()) {
            return None;
        }
        let mut site = Site { converter: self, id, node, rank, conversion: self.unchanged(id).ok()? };
        site.convert()?;
        self.is_steady(id, &site.conversion).then_some(site.conversion)
    }

    /// For a `Switch` or a `Merge` of a cond. A loop's own nodes must stay next to each other.
    fn rank_through_cond(&self, id: NodeId) -> Option<usize> {
        let (view, node) = (self.view, &self.view[id]);
        let rank = match node.op() {
            "Switch" => self.rank(node.input(0)?)?,
            "Merge" => view.shape(id.into()).rank()?,
            _ => return None,
        };
        let is_of_loop = |input: Port| matches!(view[input.node].flow(), Some(Flow::LoopCond | Flow::NextIteration));
        let is_inner = !node.is_pinned() && !node.uses().is_empty();
        (is_inner && !node.inputs().any(is_of_loop)).then_some(rank)
    }
}

/// `Sum`, `Mean` and their kind, which TensorFlow marks by the name of their second argument.
fn is_reduction(node: &Node) -> bool {
    let second = node.operation().info().and_then(|info| info.signature.input_arg.get(1));
    second.is_some_and(|argument| argument.name == "reduction_indices")
}

/// A node whose images have `rank` axes, and its conversion so far.
struct Site<'c, 'a> {
    converter: &'c Converter<'a>,
    id: NodeId,
    node: &'c Node,
    rank: usize,
    conversion: Conversion,
}

impl Site<'_, '_> {
    fn convert(&mut self) -> Option<()> {
        let (node, rank, count) = (self.node, self.rank, self.node.inputs().len());
        let only_passes_on = node.is_a(Class::PassesOn) || (node.is_a(Class::Checks) && node.attr("shape").is_none());
        let (images, outputs) = match node.op() {
            _ if node.is_a(Class::ElementWise) => return self.broadcasts(),
            _ if is_reduction(node) => return self.reduces(),
            _ if node.is_a(Class::Concatenates) => {
                let (axis, parts) = if node.op() == "Concat" { (0, 1..count) } else { (count - 1, 0..count - 1) };
                self.move_axes(axis)?;
                (parts, 1)
            }
            _ if only_passes_on && count == 1 => (0..1, 1),
            "AddN" | "Merge" => (0..count, 1),
            "Switch" => (0..1, 2),
            "FakeQuantWithMinMaxArgs" | "FakeQuantWithMinMaxVars" => (0..1, 1),
            "Size" | "Rank" => (0..1, 0),
            "Shape" => {
                self.conversion.outputs.push(Output::Sizes(rank, self.converter.view.dtype(self.id.into())?));
                (0..1, 0)
            }
            "Split" => self.move_axes(0).and(Some((1..2, node.operation().output_count()?)))?,
            "SplitV" => self.move_axes(2).and(Some((0..1, node.operation().output_count()?)))?,
            "ReverseV2" | "Cumsum" | "Cumprod" => self.move_axes(1).and(Some((0..1, 1)))?,
            "GatherV2" if self.gathers_in_place() => self.move_axes(2).and(Some((0..1, 1)))?,
            "Pad" | "PadV2" | "MirrorPad" | "Tile" => self.take_rows(&[1], &to_last(rank)).and(Some((0..1, 1)))?,
            "Slice" => self.take_rows(&[1, 2], &to_last(rank)).and(Some((0..1, 1)))?,
            "SpaceToBatchND" | "BatchToSpaceND" => self.move_blocks().and(Some((0..1, 1)))?,
            "StridedSlice" => return self.slices(),
            "ArgMax" | "ArgMin" => return self.reduces(),
            "Squeeze" => return self.squeezes(),
            "ExpandDims" => return self.expands(),
            "Transpose" => return self.transposes(),
            _ => return None,
        };
        images.into_iter().try_for_each(|input| self.take_image(input))?;
        (0..outputs).try_for_each(|_| self.give_image(rank))
    }

    fn take_image(&mut self, input: usize) -> Option<()> {
        self.conversion.inputs[input] = Input::Image(self.converter.image(self.node.input(input)?, self.rank)?);
        Some(())
    }

    /// The next output is an image.
    fn give_image(&mut self, rank: usize) -> Option<()> {
        let port = self.id.port(self.conversion.outputs.len() as u32);
        self.conversion.outputs.push(Output::Image(self.converter.image(port, rank)?));
        Some(())
    }

    /// Input 0 is an image, and the result has all of its axes but these.
    fn drop_axes(&mut self, dropped: &[usize]) -> Option<()> {
        self.take_image(0)?;
        let kept: Vec<_> = to_last(self.rank).into_iter().filter(|axis| !dropped.contains(axis)).collect();
        match kept[..] {
            _ if kept.is_sorted() => Some(()),
            [0, .., 1] => self.give_image(kept.len()),
            _ => None,
        }
    }

    /// The elements of an input that a constant can stand in for.
    fn ints(&self, input: usize) -> Option<Vec<i64>> {
        let (view, port) = (self.converter.view, self.node.input(input)?);
        if view[port.node].operation().is_pure() { view.fact(port).ints() } else { None }
    }

    /// Puts a constant for an input. It is a scalar if that was one.
    fn set_ints(&mut self, input: usize, values: &[i64]) -> Option<()> {
        let fact = self.converter.view.fact(self.node.input(input)?);
        let dims = if fact.shape.rank() == Some(0) { Vec::new() } else { vec![values.len()] };
        self.conversion.inputs[input] = Input::Becomes(Tensor::from_i64s(fact.dtype?, &dims, values).ok()?);
        Some(())
    }

    fn axes(&self, listed: Vec<i64>) -> Option<Vec<usize>> {
        listed.into_iter().map(|axis| wrap_index(axis, self.rank)).collect()
    }

    fn moved(&self, axes: &[usize]) -> Vec<i64> {
        let places = to_first(self.rank);
        axes.iter().map(|&axis| places[axis] as i64).collect()
    }

    /// Moves the axes that an input names, and returns them as they were.
    fn move_axes(&mut self, input: usize) -> Option<Vec<usize>> {
        let axes = self.axes(self.ints(input)?)?;
        self.set_ints(input, &self.moved(&axes))?;
        Some(axes)
    }

    fn take_rows(&mut self, inputs: &[usize], rows: &[usize]) -> Option<()> {
        for &input in inputs {
            self.conversion.inputs[input] = self.converter.rows(self.node.input(input)?, rows.to_vec())?;
        }
        Some(())
    }

    fn broadcasts(&mut self) -> Option<()> {
        for (index, port) in self.node.inputs().enumerate() {
            let rank = self.converter.rank(port)?;
            let own = self.converter.image(port, rank)?;
            self.conversion.inputs[index] = match self.rank - rank {
                0 => Input::Image(own),
                _ if own.dims.iter().all(|&size| size == Some(1)) => Input::Kept,
                added => Input::Broadcast(Image { dims: [vec![Some(1); added], own.dims].concat(), ..own }, added),
            };
        }
        self.give_image(self.rank)
    }

    fn reduces(&mut self) -> Option<()> {
        let axes = self.move_axes(1)?;
        let keeps_axes = self.node.attr("keep_dims").and_then(Attr::bool) == Some(true);
        self.drop_axes(if keeps_axes { &[] } else { &axes })
    }

    /// Without a list, which axes go depends on the sizes at run time.
    fn squeezes(&mut self) -> Option<()> {
        let axes = self.axes(self.node.attr("squeeze_dims")?.ints()?)?;
        if axes.is_empty() {
            return None;
        }
        let moved = self.moved(&axes);
        self.conversion.op.attrs_mut().set("squeeze_dims", moved);
        self.drop_axes(&axes)
    }

    /// One more spatial axis, as around a convolution along a sequence.
    fn expands(&mut self) -> Option<()> {
        let [axis] = self.ints(1)?[..] else { return None };
        let spatial = wrap_index(axis, self.rank + 1)?.checked_sub(2)?;
        self.set_ints(1, &[spatial as i64 + 1])?;
        self.take_image(0)?;
        self.give_image(self.rank + 1)
    }

    /// It takes the image from its new layout straight to the one that it gave.
    fn transposes(&mut self) -> Option<()> {
        let order = self.moved(&self.axes(self.ints(1)?)?);
        if order.iter().copied().eq(0..self.rank as i64) {
            self.conversion.op = Operation::new("Identity").with("T", self.node.attr("T")?.clone());
            self.conversion.inputs[1] = Input::Dropped;
        } else {
            self.set_ints(1, &order)?;
        }
        self.take_image(0)
    }

    /// Whether one axis of indices takes the place of the axis that is gathered along.
    fn gathers_in_place(&self) -> bool {
        let indices_rank = self.node.input(1).and_then(|indices| self.converter.rank(indices));
        indices_rank == Some(1) && self.node.attr("batch_dims").and_then(Attr::int) == Some(0)
    }

    /// Around a dilated convolution, the channels are an axis with blocks of one and no margins.
    fn move_blocks(&mut self) -> Option<()> {
        let (blocks, margins) = (self.ints(1)?, self.converter.view.fact(self.node.input(2)?).elements());
        if blocks.len() != self.rank - 1 || blocks[0] != 1 {
            return None;
        }
        let mut rows: Vec<_> = (1..blocks.len()).collect();
        if !margins.is_some_and(|margins| margins.starts_with(&[Some(0); 2])) {
            rows.push(0);
        }
        self.take_rows(&[1, 2], &rows)
    }

    /// The new slice has an entry for every axis. One that the old did not mention is taken whole.
    fn slices(&mut self) -> Option<()> {
        let mask = |name: &str| self.node.attr(name)?.int();
        let (strides, ellipsis) = (self.ints(3)?, mask("ellipsis_mask")?);
        let masks = [mask("begin_mask")?, mask("end_mask")?, mask("shrink_axis_mask")?];
        let gap = (0..strides.len().min(self.rank + 1)).find(|&entry| self.rank < 32 && ellipsis == 1 << entry);
        let is_plain = mask("new_axis_mask")? == 0 && (ellipsis == 0 || gap.is_some());
        if !is_plain || strides.is_empty() || self.rank >= 32 {
            return None;
        }
        let whole = vec![None; self.rank.checked_sub(strides.len() - usize::from(gap.is_some()))?];
        let gap = gap.unwrap_or(strides.len());
        let entries: Vec<_> = (0..gap).map(Some).chain(whole).chain((gap + 1..strides.len()).map(Some)).collect();
        let moved: Vec<_> = to_last(self.rank).into_iter().map(|axis| entries[axis]).collect();

        let is_set = |mask: i64, entry: Option<usize>| entry.map(|entry| mask >> entry & 1 == 1);
        let moved_mask = |mask: i64, otherwise: bool| -> i64 {
            (0..).zip(&moved).map(|(axis, &entry)| i64::from(is_set(mask, entry).unwrap_or(otherwise)) << axis).sum()
        };
        let attrs = self.conversion.op.attrs_mut();
        attrs.set("begin_mask", moved_mask(masks[0], true));
        attrs.set("end_mask", moved_mask(masks[1], true));
        attrs.set("shrink_axis_mask", moved_mask(masks[2], false));
        attrs.set("ellipsis_mask", 0_i64);
        self.take_rows(&[1, 2], &moved.iter().map(|entry| entry.unwrap_or(0)).collect::<Vec<_>>())?;
        self.set_ints(3, &moved.iter().map(|entry| entry.map_or(1, |entry| strides[entry])).collect::<Vec<_>>())?;
        let shrunk: Vec<_> = (0..self.rank).filter(|&axis| is_set(masks[2], entries[axis]) == Some(true)).collect();
        self.drop_axes(&shrunk)
    }
}

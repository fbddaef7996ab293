//! Lets images leave a branch, and go round a loop, in the layout that they have.

use super::Arranger;
use super::view::{Picks, View};
use crate::program::{Block, Primitive, Rebuilder, Size, Step, Term, Type};

impl Arranger {
    /// The view of a block's result, if that is an image that would have to be transposed.
    fn transposed_image<'b>(&self, result: Term<'b>) -> Option<View<'b>> {
        Some(self.view(result)).filter(|view| view.is_image && view.moves_elements() && !view.axes.contains(&None))
    }

    /// A value in the arrangement of `like`'s source.
    fn arranged_like<'b>(&self, value: Term<'b>, like: Option<&View<'b>>) -> Term<'b> {
        like.map_or(value, |like| self.view(value).picked(&like.frame()).term())
    }

    fn presented_like<'b>(&self, source: Term<'b>, like: Option<&View<'b>>) -> Term<'b> {
        like.map_or(source, |like| self.present(View { source, ..like.clone() }))
    }

    pub(super) fn branch<'b>(&self, pass: &Rebuilder<'b, '_>, step: &Step) -> Vec<Term<'b>> {
        let (builder, inputs) = (pass.builder, pass.inputs(step));
        let build = |old: &Block| {
            builder.open(Block::default());
            let results = pass.inline(old, &[]);
            (builder.close(&[]), results)
        };
        let branches: Vec<_> = step.blocks.iter().map(build).collect();
        let image = |at: usize| branches.iter().find_map(|(_, results)| self.transposed_image(*results.get(at)?));
        let images: Vec<_> = (0..step.outputs.len()).map(image).collect();
        let finish = |(block, results): (Block, Vec<Term<'b>>)| {
            builder.open(block);
            builder.close(
                &results
                    .iter()
                    .zip(&images)
                    .map(|(&it, like)| self.arranged_like(it, like.as_ref()))
                    .collect::<Vec<_>>(),
            )
        };
        let blocks = branches.into_iter().map(finish).collect();
        builder.set_name(step.name.clone());
        let outputs = builder.step(Primitive::If, &inputs, blocks);
        outputs.into_iter().zip(&images).map(|(output, like)| self.presented_like(output, like.as_ref())).collect()
    }

    pub(super) fn repeat<'b>(&self, pass: &Rebuilder<'b, '_>, step: &Step) -> Vec<Term<'b>> {
        let (builder, old) = (pass.builder, &step.blocks[0]);
        let copied = pass.copy(step);
        let Some(trial) = copied.first().and_then(|output| output.step()).filter(|it| it.primitive == Primitive::Loop)
        else {
            return copied;
        };
        let results = builder.terms(&trial.blocks[0].results[1..]);
        let images: Vec<_> = results.into_iter().map(|result| self.transposed_image(result)).collect();
        if images.iter().all(Option::is_none) {
            return copied;
        }

        let mut inputs = pass.inputs(step);
        for (first, like) in inputs[2..].iter_mut().zip(&images) {
            *first = self.arranged_like(*first, like.as_ref());
        }
        builder.open(Block::default());
        let mut arguments = vec![builder.pass_param()];
        for (&param, like) in old.params[1..].iter().zip(&images) {
            let ty = builder.term(param).ty();
            let size = |axis: Option<usize>| axis.map_or(Size::ONE, |axis| ty.dims[axis].clone());
            let arranged = like.as_ref().map(|like| Type::tensor(ty.dtype, like.frame().into_iter().map(size)));
            arguments.push(self.presented_like(builder.param(arranged.unwrap_or(ty)), like.as_ref()));
        }
        let mut results = pass.inline(old, &arguments);
        for (result, like) in results[1..].iter_mut().zip(&images) {
            *result = self.arranged_like(*result, like.as_ref());
        }
        let body = builder.close(&results);
        builder.set_name(step.name.clone());

        let carried = inputs.len() - 2;
        let leave = |(at, (output, like)): (usize, (Term<'b>, &Option<View<'b>>))| {
            let (Some(like), true) = (like, at >= carried) else {
                return self.presented_like(output, like.as_ref());
            };
            let axes: Picks = [Some(0)].into_iter().chain(like.axes.iter().map(|axis| Some((*axis)? + 1))).collect();
            self.present(View { source: output, axes, is_image: true })
        };
        builder.step(Primitive::Loop, &inputs, vec![body]).into_iter().zip(&images).enumerate().map(leave).collect()
    }
}

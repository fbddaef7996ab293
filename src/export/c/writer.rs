//! Goes through a program, and writes a call of a kernel for each step, within the branches and loops.

use super::arena::Arena;
use super::fusion::Fusion;
use super::kernels::{self, Kernel, Site};
use super::script::{Piece, Statement};
use super::storage::{Home, Place, Storage};
use super::syntax::{element_bytes, plain_text};
use super::view::{View, len_of};
use super::weights::Weights;
use crate::program::{Block, Image, Primitive, Program, Step, Value};
use crate::support::{IndexMap, IndexSet};
use crate::tensor::TensorResult;

/// A program in C, but for the names of the model and its tensors.
pub(super) struct Code {
    /// The definitions of the kernels.
    pub kernels: String,
    pub statements: Vec<Statement>,
    pub weights: Weights,
    pub arena: Arena,
}

pub(super) fn written(program: &Program) -> TensorResult<Code> {
    let fusion = Fusion::new(program);
    let mut writer = Writer {
        program,
        fusion: &fusion,
        storage: Storage::new(program),
        kernels: IndexMap::default(),
        statements: Vec::new(),
        loop_depth: 0,
    };
    writer.block(&program.main)?;
    writer.give_outputs();
    let Writer { storage, kernels, statements, .. } = writer;
    let kernels = kernels.into_iter().map(|(text, name)| text.replacen(kernels::NAME, &name, 1) + "\n").collect();
    Ok(Code { kernels, statements, weights: storage.weights, arena: storage.lifetimes.placed() })
}

struct Writer<'a, 'p> {
    program: &'p Program,
    fusion: &'a Fusion<'p>,
    storage: Storage<'p>,
    /// The name of each definition, which layers of one shape share.
    kernels: IndexMap<String, String>,
    statements: Vec<Statement>,
    loop_depth: usize,
}

impl<'p> Writer<'_, 'p> {
    fn block(&mut self, block: &'p Block) -> TensorResult<()> {
        for step in self.program.steps(block) {
            let has_elements = step.outputs.iter().any(|&output| len_of(self.program, output) > 0);
            if has_elements && !self.fusion.is_left_to_readers(step) {
                self.step(step)?;
            }
        }
        Ok(())
    }

    fn step(&mut self, step: &'p Step) -> TensorResult<()> {
        let chain = self.fusion.chain(step);
        let first = chain.and_then(|chain| chain.head).unwrap_or(step);
        self.storage.node = &first.name;
        if let Some(place) = self.alias(step) {
            self.storage.settle(step.outputs[0], place);
            return Ok(());
        }
        let parts = chain.into_iter().flat_map(|chain| chain.head.iter().chain(&chain.steps)).chain([&step]);
        let names: IndexSet<_> = parts.map(|part| plain_text(&part.name)).collect();
        let names = Vec::from_iter(names).join(", ");
        self.statements.push(Statement::Comment(format!("{names}: {}", self.program.ty(step.outputs[0]))));

        let site =
            &mut Site { program: self.program, fusion: self.fusion, storage: &mut self.storage, step: first, chain };
        let kernels = match &first.primitive {
            Primitive::If => return self.branch(step),
            Primitive::Loop => return self.repeat(step),
            Primitive::Unary(_) | Primitive::Binary(_) | Primitive::Select | Primitive::Cast(_) => {
                vec![kernels::chain::map(site)?]
            }
            Primitive::MatMul => vec![kernels::product::matrices(site)?],
            Primitive::Image(Image::Conv { slides, groups }, _) => {
                vec![kernels::product::convolution(site, slides, *groups)?]
            }
            Primitive::Image(Image::Pool { kind, slides, taps }, _) => {
                vec![kernels::window::pool(site, *kind, slides, taps)?]
            }
            Primitive::Image(Image::Resize { method, pixels, .. }, _) => {
                vec![kernels::image::resize(site, *method, *pixels)?]
            }
            &Primitive::Image(Image::LocalResponseNorm { radius, bias, alpha, beta }, _) => {
                vec![kernels::image::local_response_norm(site, radius, [bias, alpha, beta])]
            }
            Primitive::Reduce { kind, axes, .. } => vec![kernels::axis::reduce(site, *kind, axes)],
            Primitive::ArgMax { axis, smallest } => vec![kernels::axis::arg_max(site, *axis, *smallest)],
            &Primitive::CumSum { axis, exclusive, reverse } => {
                vec![kernels::axis::cum_sum(site, axis, exclusive, reverse)]
            }
            Primitive::TopK => vec![kernels::axis::top_k(site)],
            Primitive::Softmax { log, .. } => vec![kernels::axis::softmax(site, *log)],
            Primitive::LayerNorm { axis, epsilon } => vec![kernels::axis::layer_norm(site, *axis, *epsilon)],
            Primitive::Determinant => vec![kernels::axis::determinant(site)],
            Primitive::Transpose(_) | Primitive::Slice { .. } | Primitive::Expand => vec![kernels::moves::view(site)],
            Primitive::Concat(axis) => kernels::moves::concat(site, *axis),
            Primitive::Pad(_) => kernels::moves::pad(site),
            Primitive::Range => vec![kernels::moves::range(site)],
            Primitive::Random { normal, .. } => vec![kernels::moves::random(site, *normal)],
            Primitive::Gather(axis) => vec![kernels::indexing::gather(site, *axis)],
            Primitive::GatherElements(axis) => vec![kernels::indexing::gather_elements(site, *axis)],
            Primitive::GatherNd { batch_dims } => vec![kernels::indexing::gather_nd(site, *batch_dims)],
            Primitive::Lookup { keys, values, default } => {
                vec![kernels::indexing::look_up(site, keys, values, default)?]
            }
            Primitive::ScatterNd(combine) => {
                let result = site.output(0);
                let kernel = kernels::indexing::scatter_nd(site, result, *combine);
                self.copy(result, step.inputs[0]);
                vec![kernel]
            }
            Primitive::Reshape { .. }
            | Primitive::Squeeze(_)
            | Primitive::Unsqueeze(_)
            | Primitive::Dequantize { .. }
            | Primitive::Split { .. }
            | Primitive::Tile
            | Primitive::Shape
            | Primitive::Image(
                Image::ConvTranspose { .. } | Image::DepthToSpace(_) | Image::SpaceToDepth(_) | Image::ScaleAndShift,
                _,
            )
            | Primitive::Recurrent(_)
            | Primitive::NonZero
            | Primitive::Unique
            | Primitive::SuppressBoxes
            | Primitive::Sequence(_) => fail!("`{}` should have been rewritten or refused", step.name),
        };
        kernels.into_iter().for_each(|kernel| self.call(kernel));
        Ok(())
    }

    /// Where a step's result is already, if it is some of its input's elements in their order.
    fn alias(&mut self, step: &Step) -> Option<Place> {
        if step.primitive.is_reshape() {
            return Some(self.storage.place(step.inputs[0]));
        }
        if !View::is_given_by(step) {
            return None;
        }
        let view = self.fusion.view(step.inputs[0]).through(self.program, step);
        view.walk().is_contiguous().then(|| self.storage.start_of(&view))
    }

    fn call(&mut self, kernel: Kernel) {
        let number = self.kernels.len();
        let name = self.kernels.entry(kernel.definition()).or_insert_with(|| format!("{}_{number}", kernel.kind));
        let (before, after) =
            if kernel.can_fail() { ("if ((status = ", ")) != $$_OK) return status;") } else { ("", ");") };
        let mut pieces = vec![Piece::from(format!("{before}{name}("))];
        for (at, place) in kernel.arguments().enumerate() {
            pieces.extend([if at == 0 { "" } else { ", " }.into(), Piece::Pointer(place)]);
        }
        pieces.push(after.into());
        self.line(pieces);
        kernel.overwritable.iter().for_each(|&(from, to)| self.offer(from, to));
    }

    fn line(&mut self, pieces: Vec<Piece>) {
        self.storage.lifetimes.next_statement();
        for piece in &pieces {
            if let Piece::Pointer(place) | Piece::Element(place) = piece {
                self.touch(&[*place]);
            }
        }
        self.statements.push(Statement::Line(pieces));
    }

    fn touch(&mut self, places: &[Place]) {
        places.iter().filter_map(|place| place.buffer()).for_each(|buffer| self.storage.lifetimes.touch(buffer));
    }

    fn offer(&mut self, from: Place, to: Place) {
        if let (Home::Buffer(from), Home::Buffer(to)) = (from.home, to.home) {
            self.storage.lifetimes.offer(from, to);
        }
    }

    fn copy(&mut self, to: Place, value: Value) {
        let from = self.storage.place(value);
        self.copy_between(to, from, len_of(self.program, value));
    }

    fn copy_between(&mut self, to: Place, from: Place, len: usize) {
        if len > 0 {
            self.storage.lifetimes.next_statement();
            self.touch(&[from, to]);
            self.offer(from, to);
            self.statements.push(Statement::Copy { to, from, len });
        }
    }

    /// A new buffer for each value, holding it.
    fn copies(&mut self, values: &[Value]) -> Vec<Place> {
        let copy = |&value: &Value| {
            let place = self.storage.buffer_like(value);
            self.copy(place, value);
            place
        };
        values.iter().map(copy).collect()
    }

    fn tie(&mut self, some: &[Place], others: &[Place]) {
        for (a, b) in some.iter().zip(others).filter_map(|(a, b)| a.buffer().zip(b.buffer())) {
            self.storage.lifetimes.tie(a, b);
        }
    }

    fn settle(&mut self, values: &[Value], places: &[Place]) {
        values.iter().zip(places).for_each(|(&value, &place)| self.storage.settle(value, place));
    }

    fn give_outputs(&mut self) {
        self.storage.node = "output";
        let outputs = self.copies(&self.program.main.results);
        self.storage.lifetimes.next_statement();
        self.touch(&outputs);
        for (at, buffer) in outputs.iter().filter_map(|place| place.buffer()).enumerate() {
            self.storage.lifetimes.give_to_caller(buffer, at);
        }
    }

    fn branch(&mut self, step: &'p Step) -> TensorResult<()> {
        let condition = self.storage.place(step.inputs[0]);
        self.line(vec!["if (".into(), Piece::Element(condition), ") {".into()]);
        let mut results = Vec::new();
        for (block, end) in step.blocks.iter().zip(["} else {", "}"]) {
            self.block(block)?;
            let places = self.copies(&block.results);
            self.line(vec![end.into()]);
            self.touch(&places);
            self.tie(&results, &places);
            results = places;
        }
        self.settle(&step.outputs, &results);
        Ok(())
    }

    /// A variable has three buffers in one place: before the loop, until the body has read it, and from when the body
    /// has written it. So the body may work in that place in between.
    fn repeat(&mut self, step: &'p Step) -> TensorResult<()> {
        let (program, body) = (self.program, &step.blocks[0]);
        let (carried, scanned) = body.results[1..].split_at(body.params.len() - 1);
        let firsts = self.copies(&step.inputs[2..]);
        let stacks: Vec<_> = step.outputs[carried.len()..].iter().map(|&stack| self.storage.fresh(stack)).collect();
        let is_true = |value| program.constant(value).and_then(|it| it.to_tensor().ok()?.item().ok()) == Some(true);
        let is_counted = is_true(step.inputs[1]) && is_true(body.results[0]);
        let goes_on = if is_counted { None } else { self.copies(&step.inputs[1..2]).pop() };
        let most_passes = match program.ints(step.inputs[0]).as_deref() {
            Some([i64::MAX]) => "INT64_MAX".into(),
            Some([count]) => count.max(&0).to_string().into(),
            _ => Piece::Element(self.storage.place(step.inputs[0])),
        };
        self.storage.lifetimes.next_statement();
        self.touch(&stacks);
        if let Piece::Element(place) = most_passes {
            self.touch(&[place]);
        }

        self.loop_depth += 1;
        let pass = format!("pass{}", self.loop_depth);
        self.storage.lifetimes.next_statement();
        self.touch(&firsts);
        self.storage.lifetimes.open_loop();
        let params: Vec<_> = body.params[1..].iter().map(|&param| self.storage.fresh(param)).collect();
        self.touch(&params);
        let mut head = vec![format!("for (int64_t {pass} = 0; {pass} < ").into(), most_passes];
        head.extend(goes_on.into_iter().flat_map(|place| [" && ".into(), Piece::Element(place)]));
        head.push(format!("; {pass}++) {{").into());
        self.line(head);
        if program.uses(body.params[0]) > 0 {
            let place = self.storage.fresh(body.params[0]);
            self.line(vec![Piece::Element(place), format!(" = {pass};").into()]);
        }
        self.block(body)?;
        for (&item, &stack) in scanned.iter().zip(&stacks) {
            self.stack(item, stack, &pass);
        }
        goes_on.into_iter().for_each(|place| self.copy(place, body.results[0]));
        let lasts = self.carry(carried, &params);
        self.line(vec!["}".into()]);
        self.touch(&lasts);
        self.storage.lifetimes.close_loop();
        self.loop_depth -= 1;

        self.tie(&firsts, &params);
        self.tie(&firsts, &lasts);
        self.settle(&step.outputs, &lasts);
        Ok(())
    }

    fn stack(&mut self, item: Value, stack: Place, pass: &str) {
        let len = len_of(self.program, item);
        if len > 0 {
            let (item, bytes) = (self.storage.place(item), len * element_bytes(stack.dtype));
            let row = format!(" + {pass} * {len}, ");
            let end = format!(", {bytes});");
            self.line(vec!["memcpy(".into(), Piece::Pointer(stack), row.into(), Piece::Pointer(item), end.into()]);
        }
    }

    /// Writes the variables of the next pass. One that is read from another is first put aside.
    fn carry(&mut self, results: &[Value], params: &[Place]) -> Vec<Place> {
        let mut sources = Vec::new();
        for (&result, own) in results.iter().zip(params) {
            let place = self.storage.place(result);
            let is_another = place != *own && params.iter().any(|param| param.home == place.home);
            sources.push(if is_another { self.copies(&[result])[0] } else { place });
        }
        let write = |(&result, source): (&Value, Place)| {
            let place = self.storage.buffer_like(result);
            self.copy_between(place, source, len_of(self.program, result));
            place
        };
        results.iter().zip(sources).map(write).collect()
    }
}

//! Runs a program, so that `--verify` checks what is exported.

use std::rc::Rc;

use super::{Block, Primitive, Program, Sequence, Size, Step, Value, kernels};
use crate::ops::copy;
use crate::support::{HashMap, interrupt, limits};
use crate::tensor::{DType, Tensor, TensorResult};
use crate::{Error, Result};

/// Gives the numbers of a `Random` step from its name, dtype, sizes and whether they are normal.
pub(crate) type Draw<'a> = dyn FnMut(&str, DType, &[usize], bool) -> TensorResult<Tensor> + 'a;

#[derive(Clone)]
enum Datum {
    Tensor(Tensor),
    List(Rc<Vec<Tensor>>),
}

impl Datum {
    fn tensor(&self) -> TensorResult<Tensor> {
        if let Self::Tensor(tensor) = self { Ok(tensor.clone()) } else { fail!("expected a tensor, found a list") }
    }

    fn items(&self) -> TensorResult<&[Tensor]> {
        if let Self::List(items) = self { Ok(items) } else { fail!("expected a list, found a tensor") }
    }
}

struct Run<'a> {
    program: &'a Program,
    draw: &'a mut Draw<'a>,
    /// With the reads that are left, for the main block's values, which are dropped after the last.
    data: HashMap<Value, (Datum, usize)>,
    passes: usize,
}

impl Program {
    /// The outputs for these inputs.
    pub fn run<'a>(&'a self, inputs: Vec<Tensor>, draw: &'a mut Draw<'a>) -> Result<Vec<Tensor>> {
        let mut run = Run { program: self, draw, data: HashMap::default(), passes: 0 };
        let results = run.block(&self.main, inputs.into_iter().map(Datum::Tensor).collect())?;
        Ok(results.iter().map(Datum::tensor).collect::<TensorResult<_>>()?)
    }
}

impl Run<'_> {
    fn block(&mut self, block: &Block, arguments: Vec<Datum>) -> Result<Vec<Datum>> {
        let is_main = std::ptr::eq(block, &self.program.main);
        self.set(&block.params, arguments).map_err(|error| Error::Run(error.0))?;
        for step in self.program.steps(block) {
            interrupt::check()?;
            let named = |error: Error| {
                if let Error::Graph(it) = error { Error::Run(format!("`{}`: {it}", step.name)) } else { error }
            };
            let outputs = self.step(step).map_err(named)?;
            self.set(&step.outputs, outputs).map_err(|error| named(error.into()))?;
            if is_main {
                step.inputs.iter().for_each(|&input| self.count_read(input));
            }
        }
        Ok(self.get(&block.results)?)
    }

    fn count_read(&mut self, value: Value) {
        if let Some((_, reads_left)) = self.data.get_mut(&value) {
            *reads_left -= 1;
            if *reads_left == 0 {
                self.data.remove(&value);
            }
        }
    }

    /// Also holds each tensor to its type, which the exporters rely on.
    fn set(&mut self, values: &[Value], data: Vec<Datum>) -> TensorResult<()> {
        for (&value, datum) in values.iter().zip(data) {
            let ty = self.program.ty(value);
            if let Datum::Tensor(tensor) = &datum {
                let fits = tensor.dtype() == ty.dtype && ty.shape().merge(&tensor.shape()).is_some();
                ensure!(fits, "a value is {}{}, not {ty}", tensor.dtype(), tensor.shape());
            }
            self.data.insert(value, (datum, self.program.uses(value)));
        }
        Ok(())
    }

    fn get(&self, values: &[Value]) -> TensorResult<Vec<Datum>> {
        let get = |value: &Value| match (self.program.constant(*value), self.data.get(value)) {
            (Some(constant), _) => kernels::plain_tensor(constant).map(Datum::Tensor),
            (None, Some((datum, _))) => Ok(datum.clone()),
            (None, None) => fail!("a value is read before it is computed"),
        };
        values.iter().map(get).collect()
    }

    fn step(&mut self, step: &Step) -> Result<Vec<Datum>> {
        let inputs = self.get(&step.inputs)?;
        let tensors = || inputs.iter().map(Datum::tensor).collect::<TensorResult<Vec<_>>>();
        Ok(match step.primitive {
            Primitive::If => self.block(&step.blocks[usize::from(!inputs[0].tensor()?.item::<bool>()?)], Vec::new())?,
            Primitive::Loop => self.repeat(step, inputs)?,
            Primitive::Sequence(kind) => vec![on_sequence(kind, &inputs)?],
            Primitive::Random { dtype, normal } => {
                let sizes: Vec<_> = inputs[0].tensor()?.to_i64s()?.into_iter().map(|size| size as usize).collect();
                vec![Datum::Tensor((self.draw)(&step.name, dtype, &sizes, normal)?)]
            }
            _ => kernels::evaluate(&step.primitive, &tensors()?)?.into_iter().map(Datum::Tensor).collect(),
        })
    }

    fn repeat(&mut self, step: &Step, mut inputs: Vec<Datum>) -> Result<Vec<Datum>> {
        let (body, mut carried) = (&step.blocks[0], inputs.split_off(2));
        let (most_passes, mut goes_on) = (inputs[0].tensor()?.to_i64()?, inputs[1].tensor()?.item::<bool>()?);
        let mut scanned = vec![Vec::new(); body.results.len() - body.params.len()];
        for pass in 0..most_passes {
            if !goes_on {
                break;
            }
            self.passes += 1;
            if self.passes > limits::RUN_STEPS {
                return Err(Error::Run(format!("loops made more than {} passes", limits::RUN_STEPS)));
            }
            carried.insert(0, Datum::Tensor(Tensor::scalar(pass)));
            carried = self.block(body, carried)?;
            for (items, item) in scanned.iter_mut().zip(carried.split_off(body.params.len())) {
                items.push(item.tensor()?);
            }
            goes_on = carried.remove(0).tensor()?.item()?;
        }
        for (items, &result) in scanned.iter().zip(&body.results[body.params.len()..]) {
            let ty = self.program.ty(result);
            let empty: Vec<_> =
                [0].into_iter().chain(ty.dims.iter().map(Size::known).map(Option::unwrap_or_default)).collect();
            carried.push(Datum::Tensor(if items.is_empty() { copy::zeros(ty.dtype, &empty)? } else { stack(items)? }));
        }
        Ok(carried)
    }
}

fn stack(items: &[Tensor]) -> TensorResult<Tensor> {
    concat(&items.iter().map(|item| item.reshaped(&[&[1], item.dims()].concat())).collect::<TensorResult<Vec<_>>>()?)
}

fn concat(items: &[Tensor]) -> TensorResult<Tensor> {
    ensure!(!items.is_empty(), "the list is empty");
    Ok(kernels::evaluate(&Primitive::Concat(0), items)?.swap_remove(0))
}

fn on_sequence(kind: Sequence, inputs: &[Datum]) -> TensorResult<Datum> {
    let list = |items: Vec<Tensor>| Datum::List(items.into());
    let place = |input: &Datum, bound: usize| {
        let index = input.tensor()?.to_i64()?;
        ensure!((0..bound as i64).contains(&index), "the index {index} is not in [0, {bound})");
        TensorResult::Ok(index as usize)
    };
    let items = || inputs[0].items();
    Ok(match kind {
        Sequence::Unstack => {
            let x = inputs[0].tensor()?;
            let row = |index| copy::along(&x, 0, index, 1, 1)?.reshaped(&x.dims()[1..]);
            list((0..x.dims()[0]).map(row).collect::<TensorResult<_>>()?)
        }
        Sequence::Get => Datum::Tensor(items()?[place(&inputs[1], items()?.len())?].clone()),
        Sequence::Erase => {
            let mut items = items()?.to_vec();
            items.remove(place(&inputs[1], items.len())?);
            list(items)
        }
        Sequence::Insert => {
            let mut items = items()?.to_vec();
            let index = inputs.get(2).map_or(Ok(items.len()), |index| place(index, items.len() + 1))?;
            items.insert(index, inputs[1].tensor()?);
            list(items)
        }
        Sequence::Length => Datum::Tensor(Tensor::scalar(items()?.len() as i64)),
        Sequence::Stack => Datum::Tensor(stack(items()?)?),
        Sequence::Concat => Datum::Tensor(concat(items()?)?),
    })
}

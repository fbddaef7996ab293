//! Makes small programs, and checks what a pass makes of them.

use crate::program::{Builder, Program, Size, Term, Type};
use crate::tensor::{DType, Tensor, TensorResult};

/// The size of every axis that is declared as [`OPEN`].
const FED_SIZE: usize = 3;
pub(super) const OPEN: usize = usize::MAX;

fn numbers(dims: &[usize], seed: u64, largest: f32) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    let values = (0..dims.iter().product()).map(|_| (random.f32() * 2.0 - 1.0) * largest);
    Tensor::new(dims, values.collect()).unwrap()
}

/// A constant that is like no other.
pub(super) fn weights<'b>(beside: Term<'b>, dims: &[usize]) -> Term<'b> {
    let distinct = beside.builder.named_size("seed").symbols()[0].id;
    beside.builder.constant(numbers(dims, distinct.into(), 0.5))
}

/// Adds a `float` input.
pub(super) fn input<'b>(builder: &'b Builder, dims: &[usize]) -> Term<'b> {
    let size = |&size: &usize| if size == OPEN { builder.unnamed_size() } else { Size::from(size) };
    builder.param(Type::tensor(DType::FLOAT, dims.iter().map(size)))
}

/// The program that gives `outputs` of an input of these sizes.
pub(super) fn program(dims: &[usize], outputs: impl Fn(Term) -> Vec<Term>) -> Program {
    let builder = Builder::new();
    let outputs = outputs(input(&builder, dims)).iter().map(|output| output.value).collect();
    let mut program = builder.finish(outputs).unwrap();
    program.input_names = (0..program.main.params.len()).map(|at| format!("x{at}")).collect();
    program.output_names = (0..program.main.results.len()).map(|at| format!("y{at}")).collect();
    program
}

fn results(program: &Program) -> Vec<Tensor> {
    let feed = |(&param, seed)| {
        let dims: Vec<_> = program.ty(param).dims.iter().map(|size| size.known().unwrap_or(FED_SIZE)).collect();
        numbers(&dims, seed, 7.0)
    };
    let feeds = program.main.params.iter().zip(1000..).map(feed).collect();
    program.run(feeds, &mut |_, _, _, _| unreachable!("nothing is drawn")).unwrap()
}

/// The steps that `pass` leaves, by their most telling word, having checked that the results stay the same.
#[track_caller]
pub(super) fn steps_after(pass: impl Fn(Program) -> TensorResult<Program>, before: Program) -> String {
    let after = pass(before.clone()).unwrap();
    for (wanted, found) in results(&before).iter().zip(results(&after)) {
        assert_eq!(wanted.dims(), found.dims(), "{after:?}");
        for (wanted, found) in wanted.to_f64s().unwrap().into_iter().zip(found.to_f64s().unwrap()) {
            assert!((wanted - found).abs() <= 1e-4 * wanted.abs().max(1.0), "{found} is not {wanted}:\n{after:?}");
        }
    }
    steps(&after)
}

pub(super) fn steps(program: &Program) -> String {
    let word = |text: String| {
        let mut words = text.split(|letter: char| !letter.is_alphanumeric());
        words.find(|word| !matches!(*word, "Unary" | "Binary" | "Image")).unwrap().to_owned()
    };
    program.all_steps().map(|step| word(format!("{:?}", step.primitive))).collect::<Vec<_>>().join(" ")
}

//! Stateless random ops. They give the bits that TensorFlow's CPU kernels do, from the Philox 4x32-10 generator.

use std::f64::consts::TAU;

use super::Class::{SeededDraw, ShapedByInput, UniformNoise};
use super::call::Kernel;
use super::declare::{require, scalar_fact};
use super::generate::shaped_by_input;
use super::work::each_result;
use super::{Attr, Call, Fact, Inference, Semantics};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(super) const OPS: &[Semantics] = &[
    draw("StatelessRandomUniform", uniform).is(&[UniformNoise]),
    draw("StatelessRandomUniformV2", uniform).is(&[UniformNoise]),
    draw("StatelessRandomNormal", normal),
    draw("StatelessRandomNormalV2", normal),
    draw("StatelessTruncatedNormal", truncated_normal),
    draw("StatelessTruncatedNormalV2", truncated_normal),
    draw("StatelessRandomUniformInt", bounded_integers),
    draw("StatelessRandomUniformIntV2", bounded_integers),
    draw("StatelessRandomUniformFullInt", any_integers),
    draw("StatelessRandomUniformFullIntV2", any_integers),
    Semantics::new("StatelessRandomGetKeyCounter", state_facts, |call| Ok(state(call)?[..2].to_vec()))
        .is(&[SeededDraw]),
    Semantics::new("StatelessRandomGetKeyCounterAlg", state_facts, state).is(&[SeededDraw]),
    Semantics::new("StatelessRandomGetAlg", |_| Some(vec![scalar_fact()]), |_| Ok(vec![Tensor::scalar(PHILOX)]))
        .is(&[SeededDraw]),
];

/// TensorFlow's numbers for algorithms. The automatic choice on a CPU is Philox, and there is no other.
const PHILOX: i32 = 1;
const AUTOMATIC: i32 = 3;

const fn draw(op: &'static str, kernel: Kernel) -> Semantics {
    Semantics::new(op, shaped_by_input, kernel).is(&[ShapedByInput, SeededDraw]).steps(each_result::<16>)
}

/// A stream of 32-bit words, four for each value of the counter.
#[derive(Clone, Copy)]
struct Philox {
    key: u64,
    counter: u128,
    /// The words of the last block, of which the lowest `left` are still to come.
    block: u128,
    left: u32,
}

impl Philox {
    fn new(key: u64, counter: u128) -> Self {
        Self { key, counter, block: 0, left: 0 }
    }

    fn counter_in(halves: &[i64]) -> u128 {
        u128::from(halves[0] as u64) | u128::from(halves[1] as u64) << 64
    }

    /// The seed is scrambled, so that similar ones give unrelated streams.
    fn seeded(seed: &Tensor) -> TensorResult<Self> {
        const SCRAMBLING_KEY: u64 = 0x0246_1e29_3ec8_f720;
        ensure!(seed.dims() == [2], "the seed must have the shape [2], not {:?}", seed.dims());
        let scrambled = Self::encrypt(SCRAMBLING_KEY, Self::counter_in(&seed.to_i64s()?));
        Ok(Self::new(scrambled as u64, scrambled >> 64 << 64))
    }

    /// The stream of a draw, whose shape is followed by a seed, or by a key, a counter and an algorithm.
    fn of(call: &Call) -> TensorResult<Self> {
        if !call.op.name().ends_with("V2") {
            return Self::seeded(&call.inputs[1]);
        }
        let (key, counter, algorithm) = (&call.inputs[1], &call.inputs[2], call.number(3)? as i32);
        ensure!([PHILOX, AUTOMATIC].contains(&algorithm), "the algorithm {algorithm} does not run on a CPU");
        call.valid(require(key.dims() == [1] && counter.rank() == 1 && counter.len() >= 2))?;
        Ok(Self::new(key.item()?, Self::counter_in(&counter.to_i64s()?)))
    }

    fn encrypt(key: u64, counter: u128) -> u128 {
        let mut words = [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
        let mut key = [key as u32, (key >> 32) as u32];
        for _ in 0..10 {
            let (first, second) = (0xD251_1F53 * u64::from(words[0]), 0xCD9E_8D57 * u64::from(words[2]));
            let mixed = [(second >> 32) as u32 ^ words[1] ^ key[0], (first >> 32) as u32 ^ words[3] ^ key[1]];
            words = [mixed[0], second as u32, mixed[1], first as u32];
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        words.into_iter().rev().fold(0, |block, word| block << 32 | u128::from(word))
    }

    fn word(&mut self) -> u64 {
        if self.left == 0 {
            (self.block, self.left) = (Self::encrypt(self.key, self.counter), 4);
            self.counter = self.counter.wrapping_add(1);
        }
        let word = self.block as u32;
        (self.block, self.left) = (self.block >> 32, self.left - 1);
        word.into()
    }

    /// As many bits as an integer of `dtype` has.
    fn bits(&mut self, dtype: DType) -> u64 {
        let low = self.word();
        if dtype.size() == Some(8) { low | self.word() << 32 } else { low }
    }

    /// A number in `[0, 1)` with as many random bits as the fraction of `dtype` has.
    fn fraction(&mut self, dtype: DType) -> f64 {
        let (random, bits) = match dtype {
            DType::DOUBLE => (self.bits(dtype).rotate_left(32), 52),
            DType::HALF => (self.word(), 10),
            DType::BFLOAT16 => (self.word(), 7),
            _ => (self.word(), 23),
        };
        (random % (1 << bits)) as f64 / (1_u64 << bits) as f64
    }

    /// Two normal numbers, by the Box-Muller transform. Those of 16 bits are drawn as `float`.
    fn normal_pair(&mut self, dtype: DType) -> [f64; 2] {
        const LEAST: f64 = 1e-7;
        if dtype == DType::DOUBLE {
            let radius = (-2.0 * libm::log(self.fraction(dtype).max(LEAST))).sqrt();
            let (sine, cosine) = libm::sincos(TAU * self.fraction(dtype));
            return [sine * radius, cosine * radius];
        }
        let radius = (-2.0 * libm::logf(self.fraction(DType::FLOAT).max(LEAST) as f32)).sqrt();
        let (sine, cosine) = libm::sincosf((TAU * self.fraction(DType::FLOAT)) as f32);
        [sine * radius, cosine * radius].map(f64::from)
    }
}

/// A tensor of the op's shape and dtype, from the start of the numbers that `numbers` draws.
fn drawn<T, I: Iterator<Item = T>>(
    call: &Call,
    write: fn(DType, &[usize], &[T]) -> TensorResult<Tensor>,
    numbers: impl FnOnce(Philox, DType) -> I,
) -> TensorResult<Vec<Tensor>> {
    let (dims, dtype) = (call.output_dims(shaped_by_input)?.remove(0), call.op.required("dtype", Attr::dtype)?);
    let values: Vec<_> = numbers(Philox::of(call)?, dtype).take(checked_len(DType::DOUBLE, &dims)?).collect();
    Ok(vec![write(dtype, &dims, &values)?])
}

fn uniform(call: &Call) -> TensorResult<Vec<Tensor>> {
    drawn(call, Tensor::from_f64s, |mut stream, dtype| std::iter::repeat_with(move || stream.fraction(dtype)))
}

fn normal(call: &Call) -> TensorResult<Vec<Tensor>> {
    drawn(call, Tensor::from_f64s, normals)
}

fn normals(mut stream: Philox, dtype: DType) -> impl Iterator<Item = f64> {
    std::iter::repeat_with(move || stream.normal_pair(dtype)).flatten()
}

/// Numbers beyond two deviations are drawn again. Each small group has a stretch of the stream to itself for that.
fn truncated_normal(call: &Call) -> TensorResult<Vec<Tensor>> {
    const BLOCKS_PER_NUMBER: u128 = 64;
    drawn(call, Tensor::from_f64s, |stream, dtype| {
        let group_len = if dtype == DType::DOUBLE { 2 } else { 4 };
        (0_u128..).step_by(group_len).flat_map(move |first| {
            let stretch = Philox::new(stream.key, stream.counter.wrapping_add(first * BLOCKS_PER_NUMBER));
            normals(stretch, dtype).filter(|number| number.abs() < 2.0).take(group_len)
        })
    })
}

fn any_integers(call: &Call) -> TensorResult<Vec<Tensor>> {
    drawn(call, Tensor::from_i64s, |mut stream, dtype| std::iter::repeat_with(move || stream.bits(dtype) as i64))
}

fn bounded_integers(call: &Call) -> TensorResult<Vec<Tensor>> {
    let [.., low, high] = call.inputs else { fail!("there are no bounds") };
    call.valid(require(low.rank() == 0 && high.rank() == 0))?;
    let (low, high) = (low.to_i64()?, high.to_i64()?);
    ensure!(low < high, "the minimum {low} is not below the maximum {high}");
    drawn(call, Tensor::from_i64s, |mut stream, dtype| {
        std::iter::repeat_with(move || low.wrapping_add_unsigned(stream.bits(dtype) % high.abs_diff(low)))
    })
}

fn state_facts(_: &Inference) -> Option<Vec<Fact>> {
    Some(vec![Fact::shaped(Shape::known(&[1])), Fact::shaped(Shape::known(&[2])), scalar_fact()])
}

/// The key, the counter and the algorithm that stand for a seed.
fn state(call: &Call) -> TensorResult<Vec<Tensor>> {
    let Philox { key, counter, .. } = Philox::seeded(&call.inputs[0])?;
    let counter = Tensor::vector(vec![counter as u64, (counter >> 64) as u64]);
    Ok(vec![Tensor::vector(vec![key]), counter, Tensor::scalar(PHILOX)])
}

//! Sound: WAV files, spectrograms, and their mel-frequency cepstral coefficients.

use std::f64::consts::{PI, TAU};

use bytes::{Buf, Bytes};
use num_complex::Complex64;
use rustfft::FftDirection;

use super::declare::{positive, require, scalar_fact};
use super::fourier::{STEPS_PER_BIN, transform};
use super::nn::wide::Wide;
use super::work::each_result;
use super::{Attr, Call, Fact, Inference, Operation, Semantics, Size, Sizes};
use crate::tensor::{DType, Shape, Tensor, TensorResult, checked_len};

pub(super) const OPS: &[Semantics] = &[
    Semantics::new("DecodeWav", recording_facts, decode),
    single!("AudioSpectrogram", spectrogram_shape, spectrogram).steps(each_result::<STEPS_PER_BIN>),
    single!("Mfcc", cepstrum_shape, cepstrum).steps(cepstrum_steps),
];

/// A WAV file of 16-bit samples, which is the only kind that TensorFlow reads.
struct Wav<'a> {
    channels: usize,
    sample_rate: u32,
    samples: &'a [[u8; 2]],
}

impl<'a> Wav<'a> {
    /// The chunks that TensorFlow skips before the format.
    const PREAMBLES: [&'static [u8]; 8] = [b"JUNK", b"bext", b"iXML", b"qlty", b"mext", b"levl", b"link", b"axml"];

    fn parse(file: &'a [u8]) -> Option<Self> {
        let mut rest = file.strip_prefix(b"RIFF")?.get(4..)?.strip_prefix(b"WAVE")?;
        let mut format = loop {
            match Self::chunk(&mut rest)? {
                (b"fmt ", body) => break body?,
                (name, _) => require(Self::PREAMBLES.contains(&name))?,
            }
        };
        require(matches!(format.len(), 16 | 18))?;
        let (encoding, channels, sample_rate) = (format.get_u16_le(), format.get_u16_le(), format.get_u32_le());
        let (byte_rate, frame_bytes, bits) = (format.get_u32_le(), format.get_u16_le(), format.get_u16_le());
        require(encoding == 1 && bits == 16 && channels > 0 && channels.checked_mul(2) == Some(frame_bytes))?;
        require(sample_rate.checked_mul(frame_bytes.into()) == Some(byte_rate))?;
        let mut data = None;
        while !rest.is_empty() {
            if let (b"data", body) = Self::chunk(&mut rest)? {
                require(data.replace(body?).is_none())?;
            }
        }
        Some(Self { channels: channels.into(), sample_rate, samples: data?.as_chunks().0 })
    }

    /// Takes a chunk's name, and its body unless that is cut short.
    fn chunk(rest: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
        let (name, len) = (rest.split_off(..4)?, rest.try_get_u32_le().ok()?);
        let body = rest.split_off(..len as usize);
        if body.is_none() {
            *rest = &[];
        }
        Some((name, body))
    }
}

/// The number of frames and of channels that the op asks for. Otherwise it takes those of the file.
fn desired_sizes(op: &Operation) -> Option<[Option<usize>; 2]> {
    let size = |name| match op.attr(name)?.int()? {
        -1 => Some(None),
        size => usize::try_from(size).ok().map(Some),
    };
    Some([size("desired_samples")?, size("desired_channels")?])
}

fn recording_facts(node: &Inference) -> Option<Vec<Fact>> {
    Some(vec![Fact::shaped(Shape::new(desired_sizes(node.op)?)), scalar_fact()])
}

/// Frames beyond the file's are silent, and channels beyond its last repeat that.
fn decode(call: &Call) -> TensorResult<Vec<Tensor>> {
    call.valid(require(call.inputs[0].rank() == 0))?;
    let file = call.inputs[0].item::<Bytes>()?;
    let Some(wav) = Wav::parse(&file) else { fail!("the input is not a WAV file of 16-bit samples") };
    let (stored, [frames, channels]) = (wav.samples.len() / wav.channels, call.valid(desired_sizes(call.op))?);
    let dims = [frames.unwrap_or(stored), channels.unwrap_or(wav.channels)];
    let mut audio = f32::zeros(&dims)?;
    for (frame, samples) in audio.chunks_mut(dims[1].max(1)).zip(wav.samples.chunks_exact(wav.channels)) {
        for (channel, value) in frame.iter_mut().enumerate() {
            *value = f32::from(i16::from_le_bytes(samples[channel.min(wav.channels - 1)])) / 32768.0;
        }
    }
    Ok(vec![Tensor::new(&dims, audio)?, Tensor::scalar(wav.sample_rate as i32)])
}

/// The samples in a frame, and between the starts of two.
fn framing(op: &Operation) -> Option<(usize, usize)> {
    Some((positive(op.attr("window_size")?).filter(|&width| width >= 2)?, positive(op.attr("stride")?)?))
}

fn spectrogram_shape(node: &Inference) -> Option<Sizes> {
    let ([samples, channels], (width, stride)) = (node.ranked(0)?, framing(node.op)?);
    let frames = samples.known().map(|samples| samples.checked_sub(width).map_or(0, |spare| spare / stride + 1));
    Some(Sizes::new([channels, frames.into(), Size::from(width.next_power_of_two() / 2 + 1)]))
}

/// The periodic Hann window.
pub(crate) fn hann_window(width: usize) -> Vec<f64> {
    (0..width).map(|at| 0.5 - 0.5 * libm::cos(TAU * at as f64 / width as f64)).collect()
}

fn spectrogram(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (samples, (width, stride)) = (call.inputs[0].values::<f32>()?, call.valid(framing(call.op))?);
    let (channels, frames, length) = (dims[0], dims[1], width.next_power_of_two());
    let is_squared = call.op.required("magnitude_squared", Attr::bool)?;
    let mut spectra = Complex64::zeros(&[channels, frames, length])?;
    if !spectra.is_empty() {
        let window = hann_window(width);
        for (index, spectrum) in spectra.chunks_mut(length).enumerate() {
            let frame = samples[index % frames * stride * channels + index / frames..].iter().step_by(channels);
            for ((value, &sample), weight) in spectrum.iter_mut().zip(frame).zip(&window) {
                value.re = f64::from(sample) * weight;
            }
        }
        transform(&mut spectra, &[channels, frames, length], 2, FftDirection::Forward);
    }
    let powers = spectra.chunks(length).flat_map(|spectrum| &spectrum[..dims[2]]).map(|bin| bin.norm_sqr() as f32);
    Tensor::new(dims, powers.map(|power| if is_squared { power } else { power.sqrt() }).collect())
}

/// The two linear maps of an `Mfcc`, between which it takes logarithms.
pub(crate) struct Cepstrum {
    pub bands: usize,
    pub coefficients: usize,
    /// `[bins, bands]`: triangles that are evenly spaced in mel, each of which reaches its neighbours' peaks.
    pub mel_weights: Vec<f64>,
    /// `[bands, coefficients]`: a discrete cosine transform.
    pub cosines: Vec<f64>,
}

impl Cepstrum {
    /// TensorFlow takes the logarithm of no less.
    pub const LEAST_ENERGY: f64 = 1e-12;

    pub fn of(op: &Operation, bins: usize, sample_rate: f64) -> TensorResult<Self> {
        let bands = op.required("filterbank_channel_count", positive)?;
        let coefficients = op.required("dct_coefficient_count", positive)?;
        ensure!(coefficients <= bands, "it has more coefficients than bands");
        let limit = |name| op.required(name, Attr::float).map(f64::from);
        let (lower, upper) = (limit("lower_frequency_limit")?, limit("upper_frequency_limit")?);
        let is_sound = bins >= 2 && sample_rate > 0.0 && lower >= 0.0 && upper > lower;
        ensure!(is_sound, "its frequencies are not sound");

        let mel = |hertz: f64| 1127.0 * libm::log1p(hertz / 700.0);
        let hertz_per_bin = 0.5 * sample_rate / (bins - 1) as f64;
        let spacing = (mel(upper) - mel(lower)) / (bands + 1) as f64;
        let (first, last) = ((1.5 + lower / hertz_per_bin) as usize, (upper / hertz_per_bin) as usize);
        ensure!(last < bins, "its upper frequency is above half the sample rate");
        let mut mel_weights = f64::zeros(&[bins, bands])?;
        for bin in first..=last {
            let place = (mel(bin as f64 * hertz_per_bin) - mel(lower)) / spacing;
            for (band, weight) in mel_weights[bin * bands..][..bands].iter_mut().enumerate() {
                *weight = (1.0 - (place - (band + 1) as f64).abs()).max(0.0);
            }
        }
        let cosine = |at: usize| {
            let (band, coefficient) = ((at / coefficients) as f64, (at % coefficients) as f64);
            (2.0 / bands as f64).sqrt() * libm::cos(coefficient * PI / bands as f64 * (band + 0.5))
        };
        let cosines = (0..checked_len(DType::DOUBLE, &[bands, coefficients])?).map(cosine).collect();
        Ok(Self { bands, coefficients, mel_weights, cosines })
    }
}

fn cepstrum_shape(node: &Inference) -> Option<Sizes> {
    let [channels, frames, _] = node.ranked(0)?;
    node.require_rank(1, 0)?;
    Some(Sizes::new([channels, frames, positive(node.op.attr("dct_coefficient_count")?)?.into()]))
}

fn cepstrum_steps(node: &Inference, outputs: &[Fact]) -> Option<Vec<usize>> {
    let values = node.shape(0).element_count()?.saturating_add(outputs.first()?.shape.element_count()?);
    Some(vec![values, positive(node.op.attr("filterbank_channel_count")?)?])
}

fn cepstrum(call: &Call, dims: &[usize]) -> TensorResult<Tensor> {
    let (powers, bins) = (&call.inputs[0], call.inputs[0].dims()[2]);
    let maps = Cepstrum::of(call.op, bins, call.number(1)?)?;
    let mut results = f64::zeros(dims)?;
    for (spectrum, result) in powers.values::<f32>()?.chunks(bins).zip(results.chunks_mut(maps.coefficients)) {
        let mut energies = vec![0.0; maps.bands];
        for (&power, weights) in spectrum.iter().zip(maps.mel_weights.chunks(maps.bands)) {
            // The root of a negative power spoils only the bands that it falls in.
            for (energy, weight) in energies.iter_mut().zip(weights).filter(|&(_, &weight)| weight > 0.0) {
                *energy += f64::from(power).sqrt() * weight;
            }
        }
        for (energy, cosines) in energies.into_iter().zip(maps.cosines.chunks(maps.coefficients)) {
            let level = energy.clamp(Cepstrum::LEAST_ENERGY, f64::INFINITY).ln();
            result.iter_mut().zip(cosines).for_each(|(sum, cosine)| *sum += level * cosine);
        }
    }
    f64::write(DType::FLOAT, dims, results)
}

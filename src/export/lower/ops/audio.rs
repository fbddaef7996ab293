//! Spectrograms, and their mel-frequency cepstral coefficients.

use std::f64::consts::{PI, TAU};

use super::fourier::half_spectrum;
use super::window::{check_rank, number};
use crate::export::lower::site::{Lowering, Site};
use crate::ops::Attr;
use crate::program::{Term, Unary};
use crate::tensor::{DType, Tensor, TensorResult};

pub(super) const LOWERINGS: &[Lowering] =
    &[Lowering::single(&["AudioSpectrogram"], spectrogram), Lowering::single(&["Mfcc"], cepstrum)];

/// No window, stride or number of bins in real use comes near this.
const LARGEST_COUNT: usize = 1 << 16;
const MOST_BANDS: usize = 1 << 10;

fn count(node: &Site, name: &str, range: std::ops::RangeInclusive<usize>) -> TensorResult<usize> {
    node.op.required(name, |count| usize::try_from(count.int()?).ok().filter(|count| range.contains(count)))
}

fn floats<'b>(node: &Site<'_, 'b>, dims: &[usize], values: &[f64]) -> Term<'b> {
    node.builder.checked(Tensor::from_f64s(DType::FLOAT, dims, values))
}

fn spectrogram<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (samples, builder) = (node.input(0), node.builder);
    check_rank(samples, 2)?;
    let (width, stride) = (count(node, "window_size", 2..=LARGEST_COUNT)?, count(node, "stride", 1..=LARGEST_COUNT)?);
    let frames = (samples.size(0) + (number(stride) - number(width))).max(0) / number(stride);
    let places = (frames.count_up() * number(stride)).unsqueeze(&[1]) + builder.int(number(width)).count_up();
    let hann: Vec<_> = (0..width).map(|at| 0.5 - 0.5 * libm::cos(TAU * at as f64 / width as f64)).collect();
    let windowed = samples.transpose(&[1, 0]).gather(1, places) * floats(node, &[width], &hann);
    let bins = half_spectrum(windowed, builder.ints(&[number(width.next_power_of_two())]))?;
    Ok(if node.flag("magnitude_squared") { bins.squared_abs() } else { bins.abs() })
}

/// `[bins, bands]`: triangles that are evenly spaced in mel, each of which reaches its neighbours' peaks.
fn mel_weights(bins: usize, bands: usize, sample_rate: f64, [lower, upper]: [f64; 2]) -> TensorResult<Vec<f64>> {
    ensure!(bins >= 2 && sample_rate > 0.0 && lower >= 0.0 && upper > lower, "its frequencies are not sound");
    let mel = |hertz: f64| 1127.0 * libm::log1p(hertz / 700.0);
    let (hertz_per_bin, spacing) =
        (0.5 * sample_rate / (bins - 1) as f64, (mel(upper) - mel(lower)) / (bands + 1) as f64);
    let (first, last) = ((1.5 + lower / hertz_per_bin) as usize, (upper / hertz_per_bin) as usize);
    ensure!(last < bins, "its upper frequency is above half the sample rate");
    let mut weights = vec![0.0; bins * bands];
    for bin in first..=last {
        let place = (mel(bin as f64 * hertz_per_bin) - mel(lower)) / spacing;
        for (band, weight) in weights[bin * bands..][..bands].iter_mut().enumerate() {
            *weight = (1.0 - (place - (band + 1) as f64).abs()).max(0.0);
        }
    }
    Ok(weights)
}

fn cepstrum<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    /// TensorFlow takes the logarithm of no less.
    const LEAST_ENERGY: f64 = 1e-12;
    let powers = node.input(0);
    check_rank(powers, 3)?;
    let Some(bins @ ..=LARGEST_COUNT) = powers.known(2) else { fail!("the number of its bins must be known") };
    let bands = count(node, "filterbank_channel_count", 1..=MOST_BANDS)?;
    let coefficients = count(node, "dct_coefficient_count", 1..=bands)?;
    let limit = |name| node.op.required(name, Attr::float).map(f64::from);
    let limits = [limit("lower_frequency_limit")?, limit("upper_frequency_limit")?];
    let weights = mel_weights(bins, bands, node.int(1)? as f64, limits)?;
    let energies = powers.unary(Unary::Sqrt).matmul(floats(node, &[bins, bands], &weights));

    let cosine = |at: usize| {
        let (band, coefficient) = ((at / coefficients) as f64, (at % coefficients) as f64);
        (2.0 / bands as f64).sqrt() * libm::cos(coefficient * PI / bands as f64 * (band + 0.5))
    };
    let cosines: Vec<_> = (0..bands * coefficients).map(cosine).collect();
    Ok(energies.max(LEAST_ENERGY).unary(Unary::Log).matmul(floats(node, &[bands, coefficients], &cosines)))
}

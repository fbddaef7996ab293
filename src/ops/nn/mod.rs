//! The layers of neural networks, by family, and the arithmetic and geometry that they share.

#[macro_use]
pub(super) mod wide;
pub(super) mod classes;
pub(super) mod colour;
pub(super) mod conv;
pub(super) mod crop;
pub(super) mod decode;
pub(super) mod eight_bit;
pub(super) mod einsum;
mod flops;
pub(super) mod format;
pub(super) mod gradients;
pub(super) mod matmul;
pub(super) mod normalize;
pub(super) mod patches;
pub(super) mod pool;
pub(super) mod quantize;
pub(super) mod resample;
pub(super) mod resize;
pub(super) mod suppress;
pub(super) mod warp;
pub(super) mod window;

//! The layers of neural networks, by family, and the arithmetic and geometry that they share.

#[macro_use]
mod wide;
pub(super) mod conv;
pub(super) mod detect;
pub(super) mod einsum;
mod flops;
pub(super) mod format;
pub(super) mod matmul;
pub(super) mod normalize;
pub(super) mod pool;
pub(super) mod quantize;
pub(super) mod resize;
pub(super) mod window;

//! Gradient ops, for models that return a gradient, such as a saliency map. A *slope* is the gradient that comes back.

pub(in crate::ops) mod conv;
pub(in crate::ops) mod layers;
pub(in crate::ops) mod pool;

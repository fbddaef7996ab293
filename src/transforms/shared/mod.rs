//! What several transforms need.

pub(crate) mod affine;
pub(crate) mod broadcast;
pub(crate) mod linear_layer;
pub(crate) mod patches;
pub(crate) mod weights;

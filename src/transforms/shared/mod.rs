//! What several transforms need.

pub(crate) mod advice;
pub(crate) mod affine;
pub(crate) mod broadcast;
pub(crate) mod copies;
pub(crate) mod defaults;
pub(crate) mod joining;
pub(crate) mod linear_layer;
pub(crate) mod margins;
pub(crate) mod patches;
pub(crate) mod tables;
pub(crate) mod weights;

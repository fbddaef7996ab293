//! For TensorFlow 1 runtimes.

mod backport_concatv2;
mod backport_tensor_array_v3;
mod flatten_atrous_conv;
mod fuse_convolutions;
mod fuse_pad_and_conv;
mod fuse_resize_and_conv;
mod fuse_resize_pad_and_conv;
mod sparsify_gather;

use super::Group;

pub(super) const GROUP: Group = Group {
    title: "For TensorFlow 1 runtimes",
    about: "These respell ops for old versions of TensorFlow and for its mobile kernels.",
    transforms: &[
        backport_concatv2::TRANSFORM,
        backport_tensor_array_v3::TRANSFORM,
        flatten_atrous_conv::TRANSFORM,
        fuse_convolutions::TRANSFORM,
        fuse_pad_and_conv::TRANSFORM,
        fuse_resize_and_conv::TRANSFORM,
        fuse_resize_pad_and_conv::TRANSFORM,
        sparsify_gather::TRANSFORM,
    ],
};

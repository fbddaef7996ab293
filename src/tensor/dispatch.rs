//! Macros for code that is generic over element types.

/// Returns a `TensorError` with this message.
macro_rules! fail {
    ($($message:tt)+) => {
        return Err($crate::tensor::TensorError(format!($($message)+)).into())
    };
}

/// Returns a `TensorError` with this message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            fail!($($message)+);
        }
    };
}

/// `dispatch!(dtype, T in real => body)` evaluates `body`, a `TensorResult`, with `T` naming the Rust type that
/// stores `dtype`. A dtype outside the class gives an error. Quantized types count as the integers that store them.
///
/// The classes: `float`, `integer`, `complex`, `real` (float and integer), `number` (real and complex), and `any`
/// (number, bool and string).
macro_rules! dispatch {
    ($dtype:expr, $T:ident in $class:ident => $body:expr) => {
        dispatch!(@$class [] $dtype, $T, $body)
    };
    (@any [] $($rest:tt)+) => {
        dispatch!(@number [BOOL: bool, STRING: bytes::Bytes,] $($rest)+)
    };
    (@number [$($found:tt)*] $($rest:tt)+) => {
        dispatch!(@real [$($found)* COMPLEX64: num_complex::Complex32, COMPLEX128: num_complex::Complex64,] $($rest)+)
    };
    (@complex [] $($rest:tt)+) => {
        dispatch!(@arms [COMPLEX64: num_complex::Complex32, COMPLEX128: num_complex::Complex64,] $($rest)+)
    };
    (@real [$($found:tt)*] $($rest:tt)+) => {
        dispatch!(@integer [$($found)* HALF: half::f16, BFLOAT16: half::bf16, FLOAT: f32, DOUBLE: f64,] $($rest)+)
    };
    (@float [] $($rest:tt)+) => {
        dispatch!(@arms [HALF: half::f16, BFLOAT16: half::bf16, FLOAT: f32, DOUBLE: f64,] $($rest)+)
    };
    (@integer [$($found:tt)*] $($rest:tt)+) => {
        dispatch!(@arms [
            $($found)* INT8: i8, INT16: i16, INT32: i32, INT64: i64, UINT8: u8, UINT16: u16, UINT32: u32, UINT64: u64,
        ] $($rest)+)
    };
    (@arms [$($name:ident: $stored:ty,)+] $dtype:expr, $T:ident, $body:expr) => {{
        let dtype: $crate::tensor::DType = $dtype;
        match dtype.storage() {
            $($crate::tensor::DType::$name => {
                type $T = $stored;
                $body
            })+
            _ => Err($crate::tensor::TensorError(format!("{dtype} values are not supported here"))),
        }
    }};
}

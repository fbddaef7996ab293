//! Grammar for messages.

/// `1 node` or `2 nodes`, for a noun whose plural adds an `s`.
pub(crate) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

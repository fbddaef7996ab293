//! Grammar for messages.

/// `1 node` or `2 nodes`, for a noun whose plural adds an `s`.
pub(crate) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a Relu` or `an Identity`, going by the first letter.
pub(crate) fn with_article(name: &str) -> String {
    let starts_with_vowel = name.starts_with(|letter: char| "aeiou".contains(letter.to_ascii_lowercase()));
    format!("{} {name}", if starts_with_vowel { "an" } else { "a" })
}

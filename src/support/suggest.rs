//! "Did you mean" for misspelt names.

const MOST_SHOWN: usize = 3;
/// Edit distance is quadratic in the length, and no one types a longer name.
const LONGEST_COMPARED: usize = 256;

/// The candidates nearest to `typed`: first those that it starts or ends, then by edit distance.
pub(crate) fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let typed = typed.to_lowercase();
    let allowed = typed.len() / 3 + 1;
    let rank = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let extra = candidate.len().abs_diff(typed.len());
        if candidate.starts_with(&typed) || candidate.ends_with(&typed) {
            return Some((0, extra));
        }
        let comparable = extra <= allowed && typed.len() <= LONGEST_COMPARED;
        let distance = comparable.then(|| strsim::osa_distance(&typed, &candidate));
        let contained = || (candidate.contains(&typed) || typed.starts_with(&candidate)).then_some((2, extra));
        distance.filter(|&distance| distance <= allowed).map(|distance| (1, distance)).or_else(contained)
    };
    let mut ranked: Vec<_> = candidates.into_iter().filter_map(|name| Some((rank(name)?, name))).collect();
    ranked.sort_unstable();
    ranked.into_iter().take(MOST_SHOWN).map(|(_, name)| name).collect()
}

/// "; did you mean `a` or `b`?", or nothing when no candidate is near.
pub(crate) fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(typed, candidates).as_slice() {
        [] => String::new(),
        names => format!("; did you mean `{}`?", names.join("` or `")),
    }
}

/// The value that `text` names, in any case. The error lists the names, which it calls `kind`.
pub(crate) fn one_of<T: Copy>(kind: &str, choices: &[(&str, T)], text: &str) -> crate::Result<T> {
    let (name, names) = (text.trim().to_lowercase(), choices.iter().map(|(name, _)| *name));
    let found = choices.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);
    found.ok_or_else(|| {
        let (all, hint) = (names.clone().collect::<Vec<_>>().join(", "), did_you_mean(&name, names));
        crate::Error::Usage(format!("`{text}` is not one of the {kind} {all}{hint}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_and_suffixes_come_before_typos() {
        let names = ["logit", "head/logits", "logits_after_softmax", "unrelated"];
        assert_eq!(nearest("logits", names), ["head/logits", "logits_after_softmax", "logit"]);
    }

    #[test]
    fn nothing_is_offered_when_nothing_is_near() {
        assert_eq!(did_you_mean("banana", ["fold_constants"]), "");
    }
}

//! The structure in nodes' names: scopes between slashes, and words between underscores.

/// The longest start that all names share.
pub(super) fn common_start<'a>(names: impl IntoIterator<Item = &'a str>) -> &'a str {
    let shared = |start: &'a str, name: &'a str| {
        if name.starts_with(start) {
            return start;
        }
        let length = start.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
        &start[..start.floor_char_boundary(length)]
    };
    names.into_iter().reduce(shared).unwrap_or_default()
}

/// The innermost scope that holds all the names, or nothing.
pub(super) fn common_scope<'a>(mut names: impl Iterator<Item = &'a str> + Clone) -> &'a str {
    let start = common_start(names.clone());
    if names.all(|name| is_within(name, start)) { start } else { parent(start) }
}

/// As in TensorBoard, a node that has a scope's name is within that scope.
pub(super) fn is_within(name: &str, scope: &str) -> bool {
    name.strip_prefix(scope).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The name without its last part.
pub(super) fn parent(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(scope, _)| scope)
}

/// Each scope that the name is in, outermost first.
pub(super) fn scopes(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end])
}

/// The node or scope directly within `scope` that leads to `name`.
pub(super) fn child<'a>(name: &'a str, scope: &str) -> &'a str {
    let mut slashes = name[scope.len()..].match_indices('/').map(|(at, _)| scope.len() + at);
    slashes.find(|&at| at > scope.len()).map_or(name, |end| &name[..end])
}

/// The name up to this many words of its last part: `net/conv2_block1` of `net/conv2_block1_relu`, for two.
pub(super) fn stem(name: &str, words: usize) -> &str {
    let start = parent(name).len();
    name[start..].match_indices('_').nth(words - 1).map_or(name, |(end, _)| &name[..start + end])
}

/// Stems are tried up to this length.
pub(super) const MOST_WORDS: usize = 4;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_end_at_slashes() {
        let scope = |names: &[&'static str]| common_scope(names.iter().copied());
        assert_eq!(scope(&["net/conv/a", "net/conv_1/a"]), "net");
        assert_eq!(scope(&["net/conv/a", "net/conv"]), "net/conv");
        assert_eq!(scope(&["é", "è"]), "");
        assert_eq!([child("a/b/c", ""), child("a/b/c", "a"), child("a", "a")], ["a", "a/b", "a"]);
        assert_eq!([child("/a/b", ""), child("a//b", "a")], ["/a", "a/"]);
        assert_eq!(
            [stem("my_net/conv2_block1_relu", 2), stem("my_net/pool", 1)],
            ["my_net/conv2_block1", "my_net/pool"]
        );
    }
}

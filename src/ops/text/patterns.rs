//! Regular expressions. TensorFlow's are RE2's, which are spelt anew for the `regex` crate where the two differ.

use regex::{Captures, Regex};

use super::{check_length, utf8};
use crate::ops::declare::same_shape;
use crate::ops::{Attr, Call, Semantics};
use crate::tensor::{Tensor, TensorError, TensorResult};

pub(in crate::ops) const OPS: &[Semantics] = &[
    single!("StaticRegexFullMatch", same_shape, |call, _| full_matches(call, call.text_attr("pattern")?)),
    single!("RegexFullMatch", same_shape, |call, _| full_matches(call, utf8(&call.scalar_string(1)?)?)),
    single!("StaticRegexReplace", same_shape, |call, _| {
        replace(call, call.text_attr("pattern")?, call.text_attr("rewrite")?.as_bytes())
    }),
    single!("RegexReplace", same_shape, |call, _| replace(
        call,
        utf8(&call.scalar_string(1)?)?,
        &call.scalar_string(2)?
    )),
];

/// RE2 refuses to count further.
const MOST_REPEATS: u32 = 1000;

fn compile(pattern: &str, [before, after]: [&str; 2]) -> TensorResult<Regex> {
    let translated = Translator { rest: pattern, out: String::new() }.run();
    let compiled = translated.and_then(|inner| Regex::new(&format!("{before}(?:{inner}){after}")).ok());
    compiled.ok_or_else(|| TensorError(format!("the pattern `{pattern}` is not valid, or not supported here")))
}

fn full_matches(call: &Call, pattern: &str) -> TensorResult<Tensor> {
    let regex = compile(pattern, [r"\A", r"\z"])?;
    call.map_strings(|string| Ok(regex.is_match(utf8(string)?)))
}

enum Piece {
    Byte(u8),
    Group(usize),
}

fn parse_rewrite(rewrite: &[u8]) -> TensorResult<Vec<Piece>> {
    let (mut pieces, mut bytes) = (Vec::new(), rewrite.iter().copied());
    while let Some(byte) = bytes.next() {
        pieces.push(match (byte == b'\\').then(|| bytes.next()) {
            None | Some(Some(b'\\')) => Piece::Byte(byte),
            Some(Some(digit @ b'0'..=b'9')) => Piece::Group((digit - b'0').into()),
            Some(_) => fail!("a backslash in the replacement must come before a digit or another backslash"),
        });
    }
    Ok(pieces)
}

fn expand(pieces: &[Piece], found: &Captures, out: &mut Vec<u8>) -> TensorResult<()> {
    for piece in pieces {
        match *piece {
            Piece::Byte(byte) => out.push(byte),
            Piece::Group(number) => out.extend(found.get(number).map_or("", |group| group.as_str()).as_bytes()),
        }
        check_length(out.len())?;
    }
    Ok(())
}

fn replace(call: &Call, pattern: &str, rewrite: &[u8]) -> TensorResult<Tensor> {
    let (regex, pieces) = (compile(pattern, ["", ""])?, parse_rewrite(rewrite)?);
    // RE2 replaces nothing then, and TensorFlow does not look at its complaint.
    if pieces.iter().any(|piece| matches!(*piece, Piece::Group(number) if number >= regex.captures_len())) {
        return Ok(call.inputs[0].clone());
    }
    let most = if call.op.required("replace_global", Attr::bool)? { usize::MAX } else { 1 };
    call.rewrite_strings(|string| {
        let (mut out, mut copied) = (Vec::new(), 0);
        for found in regex.captures_iter(utf8(string)?).take(most) {
            out.extend(&string[copied..found.get_match().start()]);
            expand(&pieces, &found, &mut out)?;
            copied = found.get_match().end();
        }
        out.extend(&string[copied..]);
        Ok(out)
    })
}

/// Each method gives `None` for what RE2 refuses, and for `\C`, which matches a part of a character.
struct Translator<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Translator<'a> {
    fn run(mut self) -> Option<String> {
        let (mut depth, mut follows_repeat) = (0_usize, false);
        while !self.rest.is_empty() {
            let is_repeat = self.repeat()?;
            if is_repeat && follows_repeat {
                return None;
            }
            follows_repeat = is_repeat;
            if is_repeat || self.named_class() || self.anchor() {
                continue;
            }
            if self.eat(r"\Q") {
                let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                quoted.chars().for_each(|letter| self.literal(letter));
                self.rest = rest;
            } else if self.eat("[") {
                self.class()?;
            } else if self.eat("(") {
                depth += usize::from(self.group()?);
            } else if self.eat(")") {
                depth = depth.checked_sub(1)?;
                self.out.push(')');
            } else {
                let letter = self.character()?;
                self.literal(letter);
            }
        }
        Some(self.out)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    /// What stands before `end`, which is passed too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }

    /// Writes the meaning of the first spelling that comes next, if one does.
    fn translate(&mut self, spellings: &[(&str, &str)]) -> bool {
        let found = spellings.iter().find(|(spelling, _)| self.eat(spelling));
        found.map(|(_, meaning)| self.out.push_str(meaning)).is_some()
    }

    /// By its number, since the two differ in which characters are special.
    fn literal(&mut self, letter: char) {
        self.out.push_str(&format!(r"\x{{{:x}}}", u32::from(letter)));
    }

    fn anchor(&mut self) -> bool {
        let borders = [(r"\A", r"\A"), (r"\z", r"\z"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")];
        self.translate(&borders) || self.translate(&[("^", "^"), ("$", "$"), (".", "."), ("|", "|")])
    }

    /// Perl's classes hold only ASCII in RE2.
    fn named_class(&mut self) -> bool {
        let plain = [(r"\d", "[0-9]"), (r"\w", "[0-9A-Za-z_]"), (r"\s", r"[\t\n\f\r ]")];
        let negated = [(r"\D", "[^0-9]"), (r"\W", "[^0-9A-Za-z_]"), (r"\S", r"[^\t\n\f\r ]")];
        self.translate(&plain) || self.translate(&negated) || self.unicode_class().is_some()
    }

    fn unicode_class(&mut self) -> Option<()> {
        let is_negated = self.rest.starts_with(r"\P");
        let after = self.rest.strip_prefix(if is_negated { r"\P" } else { r"\p" })?;
        let (name, rest) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => after.split_at_checked(1)?,
        };
        let letter = if is_negated == name.starts_with('^') { 'p' } else { 'P' };
        let name = name.strip_prefix('^').unwrap_or(name);
        // Longer names than those of categories are scripts.
        let property = if name.len() <= 2 && name != "Yi" || name == "Any" { "gc" } else { "sc" };
        self.out.push_str(&format!(r"\{letter}{{{property}={name}}}"));
        self.rest = rest;
        Some(())
    }

    /// Whether a repetition came next. Braces that spell none stand for themselves.
    fn repeat(&mut self) -> Option<bool> {
        if !self.translate(&[("*", "*"), ("+", "+"), ("?", "?")]) {
            let Some(inner) = self.rest.strip_prefix('{') else { return Some(false) };
            let length = inner.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b',').count();
            let counts = &inner[..length];
            let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
            let most = if most.is_empty() { least } else { most };
            let count = |digits: &str| digits.parse::<u32>().ok().filter(|count| count.to_string() == digits);
            let (Some(_), Some(most), Some(rest)) = (count(least), count(most), inner[length..].strip_prefix('}'))
            else {
                return Some(false);
            };
            if most > MOST_REPEATS {
                return None;
            }
            self.out.push_str(&format!("{{{counts}}}"));
            self.rest = rest;
        }
        self.translate(&[("?", "?")]);
        Some(true)
    }

    /// After a `(`. Tells whether a group is now open, which it is not after flags alone.
    fn group(&mut self) -> Option<bool> {
        self.out.push('(');
        if self.eat("?P<") || self.eat("?<") {
            let name = self.until(">")?;
            return (!name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_')).then_some(true);
        }
        if !self.translate(&[("?", "?")]) {
            return Some(true);
        }
        loop {
            let letter = self.next().filter(|&letter| "imsU-:)".contains(letter))?;
            self.out.push(letter);
            if letter == ':' || letter == ')' {
                return Some(letter == ':');
            }
        }
    }

    /// After a `[`.
    fn class(&mut self) -> Option<()> {
        self.out.push('[');
        self.translate(&[("^", "^")]);
        // A `]` that comes first stands for itself.
        loop {
            if self.rest.starts_with("[:") && self.rest[2..].contains(":]") {
                let opening = self.until(":]")?;
                let name = opening.strip_prefix("[:^").or(opening.strip_prefix("[:"))?;
                let known = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
                known.split(' ').find(|&it| it == name)?;
                self.out.push_str(&format!("{opening}:]"));
            } else if !self.named_class() {
                let first = self.character()?;
                self.literal(first);
                if !self.rest.starts_with("-]") && self.translate(&[("-", "-")]) {
                    let last = self.character()?;
                    self.literal(last);
                }
            }
            if self.translate(&[("]", "]")]) {
                return Some(());
            }
        }
    }

    /// One character, perhaps escaped.
    fn character(&mut self) -> Option<char> {
        if !self.eat("\\") {
            return self.next();
        }
        let octal_digits = self.rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        // A single digit other than 0 would be a back reference.
        let (digits, radix) = if octal_digits > 1 || self.rest.starts_with('0') {
            let digits;
            (digits, self.rest) = self.rest.split_at(octal_digits);
            (digits, 8)
        } else if self.eat("x{") {
            (self.until("}")?, 16)
        } else if self.eat("x") {
            let digits;
            (digits, self.rest) = self.rest.split_at_checked(2)?;
            (digits, 16)
        } else {
            return match self.next()? {
                'a' => Some('\x07'),
                'f' => Some('\x0c'),
                'n' => Some('\n'),
                'r' => Some('\r'),
                't' => Some('\t'),
                'v' => Some('\x0b'),
                other => (other.is_ascii() && !other.is_ascii_alphanumeric()).then_some(other),
            };
        };
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    }
}

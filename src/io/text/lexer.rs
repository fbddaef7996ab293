//! The words, strings and punctuation of a text message.

use crate::{Error, Result};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const LONGEST_QUOTED: usize = 40;

pub(super) struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text: text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text), at: 0 }
    }

    /// The first byte of the next token.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                b' ' | b'\t'..=b'\r' => self.at += 1,
                b'#' => self.at += self.run(|byte| byte != b'\n' && byte != b'\r').len(),
                byte => return Some(byte),
            }
        }
    }

    /// Where the next token starts.
    pub fn offset(&mut self) -> usize {
        self.peek();
        self.at
    }

    /// Passes over `symbol` if it comes next.
    pub fn eat(&mut self, symbol: u8) -> bool {
        let found = self.peek() == Some(symbol);
        self.at += usize::from(found);
        found
    }

    fn run(&self, belongs: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.text[self.at..];
        &rest[..rest.iter().position(|&byte| !belongs(byte)).unwrap_or(rest.len())]
    }

    /// A name, a type URL or a number without its sign. `expected` describes it if there is none.
    pub fn word(&mut self, expected: &str) -> Result<&'a str> {
        self.peek();
        match str::from_utf8(self.run(is_in_word)) {
            Ok(word) if !word.is_empty() => {
                self.at += word.len();
                Ok(word)
            }
            _ => Err(self.unexpected(expected)),
        }
    }

    pub fn at_string(&mut self) -> bool {
        matches!(self.peek(), Some(b'"' | b'\''))
    }

    /// Appends the bytes that one string, or several in a row, stand for.
    pub fn strings(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if !self.at_string() {
            return Err(self.unexpected("a string in quotes"));
        }
        while self.at_string() {
            let (start, quote) = (self.at, self.text[self.at]);
            self.at += 1;
            loop {
                match self.text[self.at..] {
                    // Most of a text graph is weights, spelt like this.
                    [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                        out.push((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'));
                        self.at += 4;
                    }
                    [] | [b'\n', ..] | [b'\\'] => return Err(self.error(start, "this string is never closed")),
                    [b'\\', ..] => self.escape(out)?,
                    [byte, ..] => {
                        self.at += 1;
                        if byte == quote {
                            break;
                        }
                        out.push(byte);
                    }
                }
            }
        }
        Ok(())
    }

    fn escape(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let (start, letter) = (self.at, self.text[self.at + 1]);
        self.at += 2;
        let byte = match letter {
            b'a' => Some(7),
            b'b' => Some(8),
            b't' => Some(b'\t'),
            b'n' => Some(b'\n'),
            b'v' => Some(11),
            b'f' => Some(12),
            b'r' => Some(b'\r'),
            b'\\' | b'\'' | b'"' | b'?' => Some(letter),
            b'0'..=b'7' => {
                self.at -= 1;
                self.digits(8, 1, 3).and_then(|code| u8::try_from(code).ok())
            }
            b'x' | b'X' => self.digits(16, 1, 2).map(|code| code as u8),
            b'u' | b'U' => match self.code_point(if letter == b'u' { 4 } else { 8 }) {
                Some(character) => {
                    out.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
                    return Ok(());
                }
                None => None,
            },
            _ => None,
        };
        out.push(byte.ok_or_else(|| self.error(start, "this is not a valid escape; a backslash is written `\\\\`"))?);
        Ok(())
    }

    fn digits(&mut self, radix: u32, fewest: usize, most: usize) -> Option<u32> {
        let digits = self.text[self.at..].iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        let (count, value) = digits.fold((0, 0), |(count, value), digit| (count + 1, value * radix + digit));
        self.at += count;
        (count >= fewest).then_some(value)
    }

    fn code_point(&mut self, digits: usize) -> Option<char> {
        let first = self.digits(16, digits, digits)?;
        if (0xD800..0xDC00).contains(&first) && self.text[self.at..].starts_with(b"\\u") {
            self.at += 2;
            return char::decode_utf16([first as u16, self.digits(16, 4, 4)? as u16]).next()?.ok();
        }
        char::from_u32(first)
    }

    pub fn unexpected(&mut self, expected: &str) -> Error {
        if self.peek().is_none() {
            return self.error(self.at, &format!("expected {expected}, but the file ends; it may be truncated"));
        }
        let rest = &self.text[self.at..];
        let start = String::from_utf8_lossy(&rest[..rest.len().min(LONGEST_QUOTED)]);
        let found: String = match start.chars().take(self.run(is_in_word).len().max(1)).collect::<String>() {
            plain if plain.bytes().all(|byte| byte.is_ascii_graphic()) => plain,
            other => other.escape_unicode().collect(),
        };
        self.error(self.at, &format!("expected {expected}, found `{found}`"))
    }

    pub fn error(&self, offset: usize, problem: &str) -> Error {
        Error::File(format!("{}: {problem}", self.place(offset)))
    }

    /// "line 3, column 7". It reads the text up to there, so ask only for a message.
    pub fn place(&self, offset: usize) -> String {
        let before = &self.text[..offset];
        let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
        let starts_character = |byte: &&u8| **byte & 0xC0 != 0x80;
        let column = before.iter().rev().take_while(|&&byte| byte != b'\n').filter(starts_character).count() + 1;
        format!("line {line}, column {column}")
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'+' | b'-' | b'/')
}

/// A word of the file, cut to a length that suits a message.
pub(super) fn shortened(word: &str) -> &str {
    &word[..word.floor_char_boundary(2 * LONGEST_QUOTED)]
}

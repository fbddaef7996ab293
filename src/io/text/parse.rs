//! Text to wire bytes, in one pass.

use prost::encoding::{WireType, encode_key, encode_varint};

use super::lexer::{Lexer, shortened};
use super::schema::{Encoding, Field, Kind, Message, Number};
use crate::support::suggest::did_you_mean;
use crate::support::words::with_article;
use crate::support::{IndexMap, interrupt, limits, wire};
use crate::{Error, Result};

const ANY: &str = "google.protobuf.Any";
const ANY_TYPE_FIELD: u32 = 1;
const ANY_VALUE_FIELD: u32 = 2;
/// Different unknown fields that each get a warning. The rest are counted.
const MOST_NAMED: usize = 20;

/// Encodes the text of a message such as `tensorflow.GraphDef`. Each field that the schema lacks adds a warning.
pub(crate) fn to_wire(text: &[u8], message: &str, warnings: &mut Vec<String>) -> Result<Vec<u8>> {
    let message = Message::named(message).ok_or_else(|| Error::File(format!("the schema lacks {message}")))?;
    let mut parser = Parser::new(text);
    parser.fields(message, None)?;
    for ((_, name), Skipped { owner, offset, count }) in &parser.skipped {
        let (place, name) = (parser.lexer.place(*offset), shortened(name));
        let times = if *count > 1 { format!(" ({count} times)") } else { String::new() };
        let hint = did_you_mean(name, owner.fields.iter().map(|field| field.name.as_str()));
        warnings.push(format!(
            "{place}: left out `{name}`{times}, which is unknown in {}{hint}",
            with_article(&owner.name)
        ));
    }
    if parser.skipped_unnamed > 0 {
        warnings.push(format!("left out {} more unknown fields", parser.skipped_unnamed));
    }
    Ok(parser.out)
}

/// Which of `messages` has the first top-level field that any of them has.
pub(crate) fn first_known_field(text: &[u8], messages: &[&str]) -> Result<Option<usize>> {
    let mut parser = Parser::new(text);
    while parser.lexer.peek().is_some() {
        interrupt::check()?;
        let name = parser.field_name()?;
        let has_it =
            |message: &&str| Message::named(message).is_some_and(|it| it.fields.iter().any(|f| f.name == name));
        if let Some(index) = messages.iter().position(has_it) {
            return Ok(Some(index));
        }
        parser.skip_values()?;
    }
    Ok(None)
}

struct Skipped {
    owner: &'static Message,
    offset: usize,
    count: usize,
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    out: Vec<u8>,
    depth: usize,
    /// By the names of the message and of the field.
    skipped: IndexMap<(&'static str, &'a str), Skipped>,
    skipped_unnamed: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { lexer: Lexer::new(text), out: Vec::new(), depth: 0, skipped: IndexMap::default(), skipped_unnamed: 0 }
    }

    /// Reads fields up to the `closing` bracket, or to the end of the text.
    fn fields(&mut self, message: &'static Message, closing: Option<u8>) -> Result<()> {
        let mut filled_slots = 0;
        // Numbers of one field that follow each other share a packed list: its field and start.
        let mut packed: Option<(u32, usize)> = None;
        while !self.at_end(closing)? {
            let (offset, name) = (self.lexer.offset(), self.field_name()?);
            let field = message.fields.iter().find(|field| field.name == name);
            if let Some((_, start)) = packed.take_if(|(number, _)| field.is_none_or(|it| it.number != *number)) {
                self.end_delimited(start);
            }
            let Some(field) = field else {
                self.unknown_field(message, name, offset)?;
                continue;
            };
            if !field.repeated && filled_slots & field.slot != 0 {
                let problem = format!("`{name}` gives this {} a second value where it takes one", message.name);
                return Err(self.lexer.error(offset, &problem));
            }
            filled_slots |= field.slot;
            if !self.lexer.eat(b':') && !matches!(field.kind, Kind::Message(_)) {
                return Err(self.lexer.unexpected(&format!("`:` after `{name}`")));
            }
            if field.repeated && matches!(field.kind, Kind::Number(_)) && packed.is_none() {
                packed = Some((field.number, self.start_delimited(field.number)));
            }
            self.values(field.repeated, |parser| parser.value(field))?;
        }
        if let Some((_, start)) = packed {
            self.end_delimited(start);
        }
        Ok(())
    }

    fn at_end(&mut self, closing: Option<u8>) -> Result<bool> {
        match (closing, self.lexer.peek()) {
            (Some(bracket), _) if self.lexer.eat(bracket) => Ok(true),
            (Some(bracket), None | Some(b'}' | b'>')) => Err(self.lexer.unexpected(&format!("`{}`", bracket as char))),
            (None, None) => Ok(true),
            _ => Ok(false),
        }
    }

    /// A plain name, or the type URL or extension name between square brackets.
    fn field_name(&mut self) -> Result<&'a str> {
        let bracketed = self.lexer.eat(b'[');
        let name = self.lexer.word("a field name")?;
        if bracketed && !self.lexer.eat(b']') {
            return Err(self.lexer.unexpected("`]`"));
        }
        Ok(name)
    }

    /// One value, or a list of them in square brackets, and the separator that may follow.
    fn values(&mut self, may_be_list: bool, mut value: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if may_be_list && self.lexer.eat(b'[') {
            while !self.lexer.eat(b']') {
                value(self)?;
                if !self.lexer.eat(b',') && self.lexer.peek() != Some(b']') {
                    return Err(self.lexer.unexpected("`,` or `]`"));
                }
            }
        } else {
            value(self)?;
        }
        let _ = self.lexer.eat(b',') || self.lexer.eat(b';');
        Ok(())
    }

    fn value(&mut self, field: &Field) -> Result<()> {
        let (offset, before) = (self.lexer.offset(), self.out.len());
        let is_default = match &field.kind {
            Kind::Message(index) => return self.message(field.number, Message::at(*index)),
            Kind::String | Kind::Bytes => {
                let start = self.start_delimited(field.number);
                self.lexer.strings(&mut self.out)?;
                if matches!(field.kind, Kind::String) && str::from_utf8(&self.out[start..]).is_err() {
                    return Err(self.lexer.error(offset, "this string is not UTF-8; save the file as UTF-8"));
                }
                let is_empty = self.out.len() == start;
                self.end_delimited(start);
                is_empty
            }
            Kind::Number(kind) => {
                let bits = self.number(kind)?;
                self.put_number(field, kind.encoding(), bits);
                bits == 0
            }
        };
        if is_default && !field.keeps_default {
            self.out.truncate(before);
        }
        if self.out.len() > limits::GRAPH_BYTES {
            return Err(self.lexer.error(offset, "the message grows past protobuf's limit of 2 GiB"));
        }
        Ok(())
    }

    fn message(&mut self, number: u32, message: &'static Message) -> Result<()> {
        let start = self.start_delimited(number);
        self.nested(|parser, closing| parser.fields(message, Some(closing)))?;
        self.end_delimited(start);
        Ok(())
    }

    /// Opens a bracket and lets `contents` read up to and including its partner.
    fn nested(&mut self, contents: impl FnOnce(&mut Self, u8) -> Result<()>) -> Result<()> {
        interrupt::check()?;
        let offset = self.lexer.offset();
        let closing = match () {
            () if self.lexer.eat(b'{') => b'}',
            () if self.lexer.eat(b'<') => b'>',
            () => return Err(self.lexer.unexpected("`{`")),
        };
        if self.depth == limits::NESTING {
            return Err(self.lexer.error(offset, &format!("messages nest past the limit of {}", limits::NESTING)));
        }
        self.depth += 1;
        contents(self, closing)?;
        self.depth -= 1;
        Ok(())
    }

    /// The bits that stand for the next value on the wire.
    fn number(&mut self, kind: &Number) -> Result<u64> {
        let offset = self.lexer.offset();
        let negative = self.lexer.eat(b'-');
        let word = self.lexer.word("a value without quotes")?;
        let float = || {
            let magnitude: f64 = word.parse().ok().or_else(|| word.strip_suffix(['f', 'F'])?.parse().ok())?;
            Some(if negative { -magnitude } else { magnitude })
        };
        let bits = match kind {
            Number::Float => float().map(|value| (value as f32).to_bits().into()),
            Number::Double => float().map(f64::to_bits),
            Number::Bool => match (negative, word) {
                (false, "true" | "True" | "t" | "1") => Some(1),
                (false, "false" | "False" | "f" | "0") => Some(0),
                _ => None,
            },
            Number::Enum { values, .. } => match values.iter().find(|(name, _)| name == word && !negative) {
                Some(&(_, number)) => Some(number as u64),
                None => integer(negative, word, 32, true),
            },
            Number::Integer { bits, signed, .. } => integer(negative, word, *bits, *signed),
        };
        bits.ok_or_else(|| {
            let word = shortened(word);
            let expected = match kind {
                Number::Float | Number::Double => "a number".into(),
                Number::Bool => "`true` or `false`".into(),
                Number::Integer { bits, signed: true, .. } => format!("an integer of {bits} bits"),
                Number::Integer { bits, .. } => format!("an unsigned integer of {bits} bits"),
                Number::Enum { name, values } => {
                    format!("a known {name}{}", did_you_mean(word, values.iter().map(|(name, _)| name.as_str())))
                }
            };
            self.lexer.error(offset, &format!("`{}{word}` is not {expected}", if negative { "-" } else { "" }))
        })
    }

    fn put_number(&mut self, field: &Field, encoding: Encoding, bits: u64) {
        let wire_type = match encoding {
            Encoding::Varint | Encoding::ZigZag => WireType::Varint,
            Encoding::Fixed32 => WireType::ThirtyTwoBit,
            Encoding::Fixed64 => WireType::SixtyFourBit,
        };
        if !field.repeated {
            encode_key(field.number, wire_type, &mut self.out);
        }
        match encoding {
            Encoding::Varint => encode_varint(bits, &mut self.out),
            Encoding::ZigZag => encode_varint(bits << 1 ^ (bits as i64 >> 63) as u64, &mut self.out),
            Encoding::Fixed32 => self.out.extend((bits as u32).to_le_bytes()),
            Encoding::Fixed64 => self.out.extend(bits.to_le_bytes()),
        }
    }

    /// Leaves one byte for a length that is not known yet, and returns where the payload starts.
    fn start_delimited(&mut self, number: u32) -> usize {
        wire::put_header(number, 0, &mut self.out);
        self.out.len()
    }

    /// A long payload moves up to make room for its length: once for each level, and levels are limited.
    fn end_delimited(&mut self, start: usize) {
        match self.out.len() - start {
            length @ ..0x80 => self.out[start - 1] = length as u8,
            length => {
                let mut room = [0; 10];
                encode_varint(length as u64, &mut &mut room[..]);
                self.out.splice(start - 1..start, room.into_iter().take(prost::length_delimiter_len(length)));
            }
        }
    }

    fn unknown_field(&mut self, owner: &'static Message, name: &'a str, offset: usize) -> Result<()> {
        let type_name = if owner.full_name == ANY { name.rsplit_once('/') } else { None };
        if let Some(packed) = type_name.and_then(|(_, type_name)| Message::named(type_name)) {
            wire::put_delimited(ANY_TYPE_FIELD, name.as_bytes(), &mut self.out);
            self.lexer.eat(b':');
            return self.values(false, |parser| parser.message(ANY_VALUE_FIELD, packed));
        }
        let key = (owner.full_name.as_str(), name);
        if self.skipped.len() < MOST_NAMED || self.skipped.contains_key(&key) {
            self.skipped.entry(key).or_insert(Skipped { owner, offset, count: 0 }).count += 1;
        } else {
            self.skipped_unnamed += 1;
        }
        self.skip_values()
    }

    /// Passes over what follows the name of a field whose type is unknown.
    fn skip_values(&mut self) -> Result<()> {
        if !self.lexer.eat(b':') && !matches!(self.lexer.peek(), Some(b'{' | b'<' | b'[')) {
            return Err(self.lexer.unexpected("`:` or `{`"));
        }
        self.values(true, |parser| match parser.lexer.peek() {
            Some(b'"' | b'\'') => parser.lexer.strings(&mut Vec::new()),
            Some(b'{' | b'<') => parser.nested(|parser, closing| {
                while !parser.at_end(Some(closing))? {
                    parser.field_name()?;
                    parser.skip_values()?;
                }
                Ok(())
            }),
            _ => {
                parser.lexer.eat(b'-');
                parser.lexer.word("a value").map(drop)
            }
        })
    }
}

/// A decimal, hexadecimal or octal integer in two's complement, if it fits in `bits`.
fn integer(negative: bool, word: &str, bits: u32, signed: bool) -> Option<u64> {
    let magnitude = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&word[2..], 16),
        [b'0', ..] => u64::from_str_radix(word, 8),
        _ => word.parse(),
    };
    let value = i128::from(magnitude.ok()?) * if negative { -1 } else { 1 };
    let range = if signed { -(1 << (bits - 1))..1 << (bits - 1) } else { 0..1 << bits };
    range.contains(&value).then_some(value as u64)
}

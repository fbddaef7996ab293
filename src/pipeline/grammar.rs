//! The syntax of a transform string.

use winnow::combinator::{alt, delimited, opt};
use winnow::stream::Location;
use winnow::token::{take_till, take_while};
use winnow::{LocatingSlice, Parser};

/// How much of a long line is shown on each side of a mistake.
const CONTEXT_CHARS: usize = 50;

type Input<'a> = LocatingSlice<&'a str>;

/// A piece of the string, and where it starts.
pub(super) struct Word<'a> {
    pub text: &'a str,
    offset: usize,
}

pub(super) struct Call<'a> {
    pub name: Word<'a>,
    pub arguments: Vec<(Word<'a>, Word<'a>)>,
}

pub(super) struct Mistake {
    message: String,
    offset: usize,
}

impl Word<'_> {
    pub fn mistake(&self, message: String) -> Mistake {
        Mistake { message, offset: self.offset }
    }
}

impl Mistake {
    /// The message, and the line of `text` that it is about with a mark under the place.
    pub fn show(&self, text: &str) -> String {
        let (before, after) = text.split_at(self.offset);
        let (line, lead) = (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap_or_default());
        let column = lead.chars().count() + 1;
        let lead: String = lead.chars().skip(column.saturating_sub(CONTEXT_CHARS + 1)).collect();
        let rest: String = after.lines().next().unwrap_or_default().chars().take(CONTEXT_CHARS).collect();
        let (shown, indent) = (format!("{lead}{rest}").replace('\t', " "), " ".repeat(lead.chars().count()));
        format!("transforms, line {line}, column {column}: {}\n  {shown}\n  {indent}^", self.message)
    }
}

/// A shell keeps a backslash and line break that stand inside single quotes.
pub(super) fn without_line_continuations(text: &str) -> String {
    text.replace("\\\r\n", "").replace("\\\n", "")
}

pub(super) fn parse(text: &str) -> Result<Vec<Call<'_>>, Mistake> {
    let input = &mut Input::new(text);
    let mut calls = Vec::new();
    loop {
        while take(input, ',') {}
        if input.is_empty() {
            return Ok(calls);
        }
        let name = expect(input, identifier, "expected the name of a transform")?;
        let arguments = if take(input, '(') { arguments(input, name.text)? } else { Vec::new() };
        calls.push(Call { name, arguments });
    }
}

fn arguments<'a>(input: &mut Input<'a>, transform: &str) -> Result<Vec<(Word<'a>, Word<'a>)>, Mistake> {
    let closer = format!("the `)` that closes `{transform}(`");
    let (mut arguments, mut follows_blank) = (Vec::new(), false);
    while !take(input, ')') {
        let key = expect(input, identifier, &format!("expected an argument, or {closer}"))?;
        if !take(input, '=') {
            let hint = if follows_blank {
                format!("or else {closer} before it; a value that holds a blank needs quotes")
            } else {
                "a value that holds a comma needs quotes, as in shape=\"1,224,224,3\"".to_owned()
            };
            return Err(key.mistake(format!("expected `=` after `{}`; {hint}", key.text)));
        }
        arguments.push((key, expect(input, value, "expected a value; if it opens a quote, close that")?));
        follows_blank = !take(input, ',');
    }
    Ok(arguments)
}

fn is_blank(letter: char) -> bool {
    letter.is_whitespace() || letter == '\\'
}

fn skip_blanks(input: &mut Input) {
    let _: winnow::Result<_> = take_while(0.., is_blank).parse_next(input);
}

/// Skips blanks, then `symbol` if that is next.
fn take(input: &mut Input, symbol: char) -> bool {
    skip_blanks(input);
    let found: winnow::Result<_> = opt(symbol).parse_next(input);
    matches!(found, Ok(Some(_)))
}

fn expect<'a>(
    input: &mut Input<'a>,
    parser: fn(&mut Input<'a>) -> winnow::Result<&'a str>,
    message: &str,
) -> Result<Word<'a>, Mistake> {
    skip_blanks(input);
    let offset = input.current_token_start();
    parser(input).map(|text| Word { text, offset }).map_err(|_| Mistake { message: message.to_owned(), offset })
}

fn identifier<'a>(input: &mut Input<'a>) -> winnow::Result<&'a str> {
    take_while(1.., |letter: char| letter.is_alphanumeric() || letter == '_' || letter == '-').parse_next(input)
}

fn value<'a>(input: &mut Input<'a>) -> winnow::Result<&'a str> {
    let quoted = |quote: char| delimited(quote, take_till(0.., quote), quote);
    let bare = take_till(1.., |letter: char| letter.is_whitespace() || ",()\"'".contains(letter));
    alt((quoted('"'), quoted('\''), list, bare.map(|text: &str| text.trim_end_matches('\\')))).parse_next(input)
}

/// `[1, 2]` or `[[1], [2]]`, which needs no quotes.
fn list<'a>(input: &mut Input<'a>) -> winnow::Result<&'a str> {
    let depth = std::cell::Cell::new(1);
    let is_inside = |letter: char| {
        depth.set(depth.get() + i64::from(letter == '[') - i64::from(letter == ']'));
        depth.get() > 0
    };
    ('[', take_while(0.., is_inside), ']').take().parse_next(input)
}

//! Splits a query into words, operators and parentheses.

use super::ParseError;

#[derive(Debug, PartialEq)]
pub(super) enum Token {
    Open,
    Close,
    Minus,
    Or,
    /// A word without its quotes, and the prefix that it had.
    Word(Option<Prefix>, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Prefix {
    Archived,
    Branch,
    Case,
    Content,
    File,
    Fork,
    Language,
    Meta,
    Public,
    Regex,
    Repo,
    Symbol,
    Type,
}

const PREFIXES: [(&str, Prefix); 18] = [
    ("archived:", Prefix::Archived),
    ("b:", Prefix::Branch),
    ("branch:", Prefix::Branch),
    ("c:", Prefix::Content),
    ("case:", Prefix::Case),
    ("content:", Prefix::Content),
    ("f:", Prefix::File),
    ("file:", Prefix::File),
    ("fork:", Prefix::Fork),
    ("lang:", Prefix::Language),
    ("meta.", Prefix::Meta),
    ("public:", Prefix::Public),
    ("r:", Prefix::Repo),
    ("regex:", Prefix::Regex),
    ("repo:", Prefix::Repo),
    ("sym:", Prefix::Symbol),
    ("t:", Prefix::Type),
    ("type:", Prefix::Type),
];

pub(super) fn tokens(query: &str) -> Result<Vec<Token>, ParseError> {
    let mut tokens = Vec::new();
    let mut rest = query.trim_start_matches(is_space);
    while !rest.is_empty() {
        let (token, length) = first_token(rest)?;
        tokens.push(token);
        rest = rest[length..].trim_start_matches(is_space);
    }
    Ok(tokens)
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r')
}

fn prefix_of(input: &str) -> Option<(&'static str, Prefix)> {
    PREFIXES.into_iter().find(|(spelling, _)| input.starts_with(spelling))
}

fn first_token(input: &str) -> Result<(Token, usize), ParseError> {
    if input.starts_with('-') {
        return Ok((Token::Minus, 1));
    }
    if input.starts_with(')') {
        return Ok((Token::Close, 1));
    }
    let word = Word::scan(input)?;
    // A parenthesis that closes within its word belongs to a regex, unless a filter follows it: `(lang:go)`.
    if input.starts_with('(') && (word.left_open || prefix_of(input.trim_start_matches(['(', '-'])).is_some()) {
        return Ok((Token::Open, 1));
    }
    let token = match prefix_of(input) {
        Some((spelling, prefix)) => Token::Word(Some(prefix), word.text[spelling.len()..].to_owned()),
        None if &input[..word.length] == "or" => Token::Or,
        None if word.text.is_empty() => return Err(ParseError::EmptyQuotes),
        None => Token::Word(None, word.text),
    };
    Ok((token, word.length))
}

struct Word {
    text: String,
    /// Bytes of input used.
    length: usize,
    left_open: bool,
}

impl Word {
    fn scan(input: &str) -> Result<Self, ParseError> {
        let mut text = String::new();
        let mut depth = 0_usize;
        let mut quoted = false;
        let mut chars = input.char_indices();
        while let Some((at, c)) = chars.next() {
            match c {
                '"' => quoted = !quoted,
                '\\' => {
                    // Quotes use up one level of backslashes; outside them the regex gets the backslash.
                    if !quoted {
                        text.push(c);
                    }
                    text.push(chars.next().ok_or(ParseError::TrailingBackslash)?.1);
                }
                _ if quoted => text.push(c),
                _ if is_space(c) || (c == ')' && depth == 0) => {
                    return Ok(Self { text, length: at, left_open: depth > 0 });
                }
                _ => {
                    depth = depth + usize::from(c == '(') - usize::from(c == ')');
                    text.push(c);
                }
            }
        }
        if quoted {
            return Err(ParseError::UnclosedQuote);
        }
        Ok(Self { text, length: input.len(), left_open: depth > 0 })
    }
}

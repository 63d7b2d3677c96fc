//! `cjson.decode`. Unlike a strict parser, it passes any bytes in a string and any number that C reads.

use mlua::{Lua, LuaString, Result, Value};

use super::json_encode::MAX_DEPTH;
use super::native::{Text, fail};
use crate::resp::number;
use crate::scripting::meter;

pub(super) fn decode(lua: &Lua, text: LuaString) -> Result<Value> {
    let mut decoder = Decoder { lua, text: &text.as_bytes(), at: 0, token_start: 0 };
    let first = decoder.token()?;
    let value = decoder.value(first, 1)?;
    match decoder.token()? {
        Token::End => Ok(value),
        other => decoder.unexpected("the end", &other),
    }
}

enum Token {
    /// One of `{}[]:,`.
    Mark(u8),
    Scalar(Value),
    End,
    /// What is wrong with the text.
    Invalid(&'static str),
}

struct Decoder<'a> {
    lua: &'a Lua,
    text: &'a [u8],
    at: usize,
    token_start: usize,
}

impl<'a> Decoder<'a> {
    fn value(&mut self, first: Token, depth: usize) -> Result<Value> {
        let (close, after_item) = match first {
            Token::Scalar(value) => return Ok(value),
            Token::Mark(b'[') => (b']', "comma or array end"),
            Token::Mark(b'{') => (b'}', "comma or object end"),
            other => return self.unexpected("value", &other),
        };
        if depth > MAX_DEPTH {
            return fail(format!("Found too many nested data structures ({depth}) at character {}", self.at));
        }
        let (table, mut token) = (self.lua.create_table()?, self.token()?);
        if matches!(token, Token::Mark(mark) if mark == close) {
            return Ok(Value::Table(table));
        }
        for index in 1.. {
            let key;
            (key, token) = if close == b']' { (Value::Integer(index), token) } else { self.key(token)? };
            table.raw_set(key, self.value(token, depth + 1)?)?;
            token = match self.token()? {
                Token::Mark(b',') => self.token()?,
                Token::Mark(mark) if mark == close => break,
                other => return self.unexpected(after_item, &other),
            };
        }
        Ok(Value::Table(table))
    }

    /// An object's key, and the first token of its value.
    fn key(&mut self, token: Token) -> Result<(Value, Token)> {
        let Token::Scalar(key @ Value::String(_)) = token else { return self.unexpected("object key string", &token) };
        match self.token()? {
            Token::Mark(b':') => Ok((key, self.token()?)),
            other => self.unexpected("colon", &other),
        }
    }

    fn unexpected<T>(&self, expected: &str, token: &Token) -> Result<T> {
        let found = match token {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::Scalar(Value::String(_)) => "T_STRING",
            Token::Scalar(Value::Number(_)) => "T_NUMBER",
            Token::Scalar(Value::Boolean(_)) => "T_BOOLEAN",
            Token::Scalar(_) => "T_NULL",
            Token::End => "T_END",
            Token::Invalid(fault) => fault,
        };
        fail(format!("Expected {expected} but found {found} at character {}", self.token_start + 1))
    }

    fn take_while(&mut self, accepts: impl Fn(u8) -> bool) -> Result<&'a [u8]> {
        let rest = &self.text[self.at..];
        let len = rest.iter().take_while(|&&byte| accepts(byte)).count();
        meter::spend(8 + len)?;
        self.at += len;
        Ok(&rest[..len])
    }

    fn token(&mut self) -> Result<Token> {
        self.take_while(|byte| b" \t\r\n".contains(&byte))?;
        self.token_start = self.at;
        match self.text.get(self.at) {
            None => Ok(Token::End),
            Some(b'"') => self.string(),
            Some(&mark) if b"{}[]:,".contains(&mark) => {
                self.at += 1;
                Ok(Token::Mark(mark))
            }
            Some(_) => Ok(word(self.take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))?)),
        }
    }

    fn string(&mut self) -> Result<Token> {
        let mut string = Text::default();
        self.at += 1;
        loop {
            string.push(self.take_while(|byte| !b"\"\\\0".contains(&byte))?)?;
            let rest = &self.text[self.at..];
            let escape = match rest {
                [b'"', ..] => break,
                [b'\\', b'u', ..] => unicode_escape(rest).ok_or("invalid unicode escape code"),
                [b'\\', letter, ..] => match memchr::memchr(*letter, b"\"\\/bfnrt") {
                    Some(index) => Ok((char::from(b"\"\\/\x08\x0c\n\r\t"[index]), 2)),
                    None => Err("invalid escape code"),
                },
                _ => Err("unexpected end of string"),
            };
            match escape {
                Ok((character, len)) => {
                    string.push(character.encode_utf8(&mut [0; 4]).as_bytes())?;
                    self.at += len;
                }
                Err(fault) => {
                    self.token_start = self.at;
                    return Ok(Token::Invalid(fault));
                }
            }
        }
        self.at += 1;
        Ok(Token::Scalar(Value::String(self.lua.create_string(string.0)?)))
    }
}

fn word(word: &[u8]) -> Token {
    Token::Scalar(match (word, number::parse_float(word)) {
        (b"true", _) => Value::Boolean(true),
        (b"false", _) => Value::Boolean(false),
        (b"null", _) => Value::NULL,
        ([first, ..], Some(number)) if *first != b'.' => Value::Number(number),
        _ if word.eq_ignore_ascii_case(b"nan") => Value::Number(f64::NAN),
        ([b'+' | b'-' | b'0'..=b'9', ..], _) => return Token::Invalid("invalid number"),
        _ => return Token::Invalid("invalid token"),
    })
}

/// The character that one `\uXXXX` or a pair of them stands for, and the length of its escape.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
    Some((character, character.len_utf16() * 6))
}

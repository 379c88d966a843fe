//! Which names of options, variables, headers and keys mark a secret.

/// How much a name says about its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    /// Such as `key`. The value must also look random.
    Faint,
    /// Such as `token`, which parsers use too. The value must not be a small number or punctuation.
    Likely,
    Sure,
}

#[derive(Clone, Copy)]
pub(super) struct Name {
    pub sign: Sign,
    pub noun: Noun,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Noun {
    /// Its value may be a pair of user and password.
    Auth,
    /// Its value has spaces in it.
    Header,
    /// Its value may as well be a path.
    Place,
    Other,
}

const LONGEST: usize = 80;
/// These count at the end of a word too, as in `PGPASSWORD`.
const SURE: &str =
    "password passwd passphrase secret apikey secretkey accesskey privatekey requirepass sshpass";
const SURE_KEYS: &str =
    "api secret access private auth encryption signing license master account subscription";
const PLAIN_KEYS: &str =
    "sort cache primary foreign partition public group object s3 row hash index lookup routing";
const PLAIN_TOKENS: &str =
    "bos eos eot pad unk sep cls mask special start stop end first last next prev max min per";
/// First words of switches, and of functions that fetch a secret.
const VERBS: &str = "no ask use show has is with without skip prompt get read load fetch enable disable";
/// Last words of what only describes a secret.
const ABOUT: &str = "file files filename path dir folder stdin fd env var name names id ids type kind length len size \
    count prompt field label url uri command cmd policy mode method format header prefix pattern regex error message \
    timeout ttl expiry required store manager provider backend arn encryption";

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

pub(super) fn is_among(word: &[u8], list: &str) -> bool {
    list.split(' ').any(|known| known.as_bytes().eq_ignore_ascii_case(word))
}

/// Nearly every name fails this, which is far quicker than [`classify`].
fn has_stem(name: &[u8]) -> bool {
    let pair = |at: &[u8]| [at[0] | 0x20, at[1] | 0x20];
    name.windows(2).any(|at| &pair(at) == b"pw")
        || name.windows(3).any(|at| {
            let stem = [at[0] | 0x20, at[1] | 0x20, at[2] | 0x20];
            matches!(&stem, b"pas" | b"ecr" | b"tok" | b"key" | b"aut" | b"cre" | b"coo" | b"sig" | b"bea")
        })
}

/// Of `DB_PASSWORD2`, `x-api-key` or `APIToken`, in small letters.
fn words(name: &[u8]) -> Vec<String> {
    let mut text = String::new();
    for (at, &byte) in name.iter().enumerate() {
        let is_small = |at: usize| name.get(at).is_some_and(u8::is_ascii_lowercase);
        if byte.is_ascii_uppercase() && at > 0 && (is_small(at - 1) || is_small(at + 1)) {
            text.push(' ');
        }
        text.push(if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase().into() } else { ' ' });
    }
    text.trim_end_matches(|c: char| !c.is_alphabetic()).split_whitespace().map(str::to_owned).collect()
}

pub(super) fn classify(whole: &[u8]) -> Option<Name> {
    if !has_stem(whole) {
        return None;
    }
    // `token.text` is no token, but `api.key` is a key.
    let last_part = whole.rsplit(|&byte| byte == b'.').next()?;
    let name = if last_part == b"key" { whole } else { last_part };
    let words = words(&name[name.len().saturating_sub(LONGEST)..]);
    let (last, earlier) = words.split_last()?;
    let among = |word: &str, list| is_among(word.as_bytes(), list);
    if among(last, ABOUT) || earlier.first().is_some_and(|first| among(first, VERBS)) {
        return None;
    }
    let follows = |list| earlier.last().is_some_and(|word| among(word, list));
    let is_sure = words.iter().any(|word| SURE.split(' ').any(|sure| word.ends_with(sure)))
        || words.windows(2).any(|pair| pair[1] == "key" && among(&pair[0], SURE_KEYS));
    let is_variable = !name.iter().any(u8::is_ascii_lowercase) && !earlier.is_empty();
    let (sign, noun) = match last.as_str() {
        _ if is_sure => (Sign::Sure, Noun::Other),
        "authorization" => (Sign::Sure, Noun::Header),
        "cookie" => (Sign::Likely, Noun::Header),
        "auth" => (Sign::Likely, Noun::Auth),
        "pwd" | "credential" | "credentials" | "creds" => (Sign::Likely, Noun::Place),
        "bearer" | "pass" | "pw" | "dbpass" | "storepass" | "keypass" | "passin" | "passout" => {
            (Sign::Likely, Noun::Other)
        }
        "key" if follows(PLAIN_KEYS) => return None,
        "key" if is_variable => (Sign::Likely, Noun::Place),
        "key" | "sig" | "signature" => (Sign::Faint, Noun::Other),
        "token" if follows(PLAIN_TOKENS) => (Sign::Faint, Noun::Other),
        _ if last.ends_with("token") => (Sign::Likely, Noun::Other),
        _ if earlier.iter().any(|word| word == "token") => {
            (if is_variable { Sign::Likely } else { Sign::Faint }, Noun::Other)
        }
        _ => return None,
    };
    Some(Name { sign, noun })
}

/// An option that holds a password in some programs only.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Short {
    /// `-pPASSWORD`. After a space comes something else.
    Joined,
    /// `-p PASSWORD`, or joined.
    Apart,
    /// `-u USER:PASSWORD`.
    Pair,
    /// `-b NAME=VALUE`. Without the sign it is a file.
    Cookies,
}

pub(super) type Options = &'static [(&'static str, Short)];

/// The options of a program that hold a password without saying so.
pub(super) fn options_of(program: &[u8]) -> Option<Options> {
    use Short::*;
    Some(match program {
        b"curl" => &[
            ("-u", Pair),
            ("-U", Pair),
            ("-su", Pair),
            ("--user", Pair),
            ("--proxy-user", Pair),
            ("-b", Cookies),
        ],
        b"mysql" | b"mysqldump" | b"mysqladmin" | b"mariadb" | b"mariadb-dump" => &[("-p", Joined)],
        // As in `docker login`.
        b"sshpass" | b"login" | b"mongo" | b"mongosh" | b"mongodump" => &[("-p", Apart)],
        b"redis-cli" | b"redis-benchmark" | b"valkey-cli" => &[("-a", Apart)],
        b"sqlcmd" => &[("-P", Apart)],
        _ => return None,
    })
}

//! Fitting an SQL statement into a row.

use unicode_width::UnicodeWidthStr;

use super::shorten;

/// Its verb, table and conditions say what a statement is, so all else goes first, for as long as it is too wide.
pub fn brief_statement(statement: &str, width: usize) -> String {
    let steps: [fn(&str) -> String; 5] =
        [without_columns, without_quotes, without_joins, without_qualifiers, without_from_list];
    let mut text = statement.to_owned();
    for step in steps {
        if text.width() > width {
            text = step(&text);
        }
    }
    shorten(&text, width)
}

/// The offsets of the words that are outside brackets and quotes, and are one of these.
fn keywords<'a>(text: &'a str, wanted: &'a [&str]) -> impl Iterator<Item = usize> + 'a {
    let (mut depth, mut quote, mut before) = (0usize, None, ' ');
    text.char_indices().filter_map(move |(at, c)| {
        let is_start = depth == 0 && quote.is_none() && matches!(before, ' ' | ')');
        before = c;
        match (quote, c) {
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (None, '"' | '`' | '\'') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') => depth = depth.saturating_sub(1),
            _ => {}
        }
        let word = text[at..].split([' ', '(']).next().filter(|_| is_start)?;
        wanted.iter().any(|it| it.eq_ignore_ascii_case(word)).then_some(at)
    })
}

/// With `…` between two offsets, if that is shorter.
fn elided(text: &str, start: Option<usize>, end: Option<usize>) -> String {
    match start.zip(end).filter(|(start, end)| start + "count(*)".len() + 2 < *end) {
        Some((start, end)) => {
            format!("{} … {}", text[..start].trim_end(), &text[end..]).trim_end().to_owned()
        }
        None => text.to_owned(),
    }
}

fn without_columns(text: &str) -> String {
    let first = |word| keywords(text, &[word]).next();
    let after = |word: &'static str| first(word).map(|at| at + word.len());
    match (first("insert"), first("update")) {
        (Some(0), _) => elided(text, text.find('('), first("values").or(first("select"))),
        (_, Some(0)) => elided(text, after("set"), first("where")),
        _ => elided(text, after("select"), first("from")),
    }
}

fn without_quotes(text: &str) -> String {
    text.replace(['"', '`'], "")
}

fn without_joins(text: &str) -> String {
    let join = keywords(text, &["inner", "left", "right", "full", "cross", "join"]).next();
    elided(text, join, keywords(text, &["where", "group", "order"]).next())
}

/// `order.id` as `id`. A table keeps its name, and loses its schema's.
fn without_qualifiers(text: &str) -> String {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_qualifier = |part: &&str| part.len() > 1 && part.ends_with('.');
    text.split_inclusive(|c| !is_name(c)).filter(|part| !is_qualifier(part)).collect()
}

/// Of several tables, or one with an alias, the first word.
fn without_from_list(text: &str) -> String {
    let table = keywords(text, &["from"]).next().map(|at| at + "from ".len());
    let end = table.and_then(|at| Some(at + text.get(at..)?.find(' ')?));
    elided(text, end, keywords(text, &["where"]).next())
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOINED: &str = r#"SELECT "shop_order"."id", (SELECT 1 FROM t) FROM "shop_order" INNER JOIN "shop_user" ON ("shop_order"."user_id" = "shop_user"."id") WHERE "shop_user"."name" = ?"#;

    #[test]
    fn the_verb_the_table_and_the_condition_stay() {
        assert_eq!(brief_statement(JOINED, 200), JOINED);
        assert!(brief_statement(JOINED, 140).starts_with(r#"SELECT … FROM "shop_order" INNER JOIN"#));
        assert_eq!(brief_statement(JOINED, 60), "SELECT … FROM shop_order … WHERE shop_user.name = ?");
        assert_eq!(brief_statement(JOINED, 42), "SELECT … FROM shop_order … WHERE name = ?");
        for (statement, brief) in [
            ("update item set name = ?, price = ? where id = ?", "update item set … where id = ?"),
            ("insert into item (name, price, weight) values (?)", "insert into item … values (?)"),
        ] {
            assert_eq!(brief_statement(statement, 32), brief);
        }
    }

    #[test]
    fn any_text_fits() {
        for text in ["", "from", "select from", "where é from 日本語 join ((", "update \"é where set", JOINED]
        {
            assert!((1..60).all(|width| brief_statement(text, width).width() <= width), "{text}");
        }
    }
}

//! Fitting the names of functions, whose end says the most.

use unicode_width::UnicodeWidthStr;

use super::{shorten, shorten_middle};

/// Longer names lose their type arguments, however much room there is.
const LONG: usize = 40;
/// The brackets in these open and close nothing.
const OPERATORS: [&str; 10] = [
    "operator<=>",
    "operator<<=",
    "operator>>=",
    "operator<<",
    "operator>>",
    "operator<=",
    "operator>=",
    "operator<",
    "operator>",
    "->",
];

/// A name within `width` columns. It loses its type arguments first, then its outer scopes, and never its method.
pub fn function_name(name: &str, width: usize) -> String {
    if let Some((bare, parameters)) = split_parameters(name) {
        // They tell overloads apart, so they may take half of the room.
        let parameters = match name.width() > width.min(LONG) {
            true => {
                without_type_arguments(parameters).replace("std::__cxx11::basic_", "").replace("std::", "")
            }
            false => parameters.to_owned(),
        };
        let bare = function_name(bare, width - parameters.width().min(width / 2));
        return shorten(&(bare + &parameters), width);
    }
    let separator = if name.contains("::") { "::" } else { "." };
    let is_typed = separator == "::" || name.ends_with('>') && !name.starts_with('<') && !name.contains(".<");
    let name = if is_typed && name.width() > width.min(LONG) {
        without_type_arguments(name)
    } else {
        name.to_owned()
    };
    if name.width() <= width {
        return name;
    }
    if name.contains("+0x") || name.contains(' ') && !is_typed {
        return shorten_middle(&name, width);
    }
    let is_closure = |end: &&str| end[separator.len()..].starts_with(['{', '<']);
    let mut ends = name.match_indices(separator).map(|(at, _)| &name[at..]).filter(|end| !is_closure(end));
    let end = ends.clone().find(|end| end.width() < width).or(ends.by_ref().last());
    shorten(&end.map_or(name.clone(), |end| format!("…{}", &end[separator.len()..])), width)
}

/// A C++ overload's name, and its parameters with what follows them.
fn split_parameters(name: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let list = name.trim_end_matches(['&', ' ']).trim_end_matches(" const");
    let (start, _) = list.strip_suffix(')')?.char_indices().rev().find(|&(_, letter)| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth < 0
    })?;
    let (bare, parameters) = name.split_at(start);
    (!bare.is_empty() && !bare.ends_with(' ') && !bare.ends_with("operator")).then_some((bare, parameters))
}

/// `a::B<c::D>::f<E>` as `a::B::f`, and `<a::B<C> as d::E>::f` as `a::B::f`.
fn without_type_arguments(name: &str) -> String {
    let (mut brief, mut rest) = (String::new(), name);
    // Inside this many brackets, text is kept: they open the name, around the type that has the method.
    let (mut depth, mut kept_depth, mut is_trait) = (0usize, 0, false);
    while let Some(next) = rest.chars().next() {
        let operator = OPERATORS.iter().find(|operator| rest.starts_with(**operator));
        let (token, after) = rest.split_at(operator.map_or(next.len_utf8(), |operator| operator.len()));
        match token {
            "<" => {
                kept_depth += usize::from(brief.is_empty());
                depth += 1;
            }
            ">" if depth > 0 => {
                is_trait &= depth > kept_depth;
                depth -= 1;
                kept_depth = kept_depth.min(depth);
            }
            " " if depth > 0 && depth == kept_depth && rest.starts_with(" as ") => is_trait = true,
            _ if depth == kept_depth && !is_trait => brief.push_str(token),
            _ => {}
        }
        rest = after;
    }
    let brief = brief.replace("::::", "::");
    if depth > 0 || brief.is_empty() {
        name.to_owned()
    } else {
        brief.trim_end_matches([':', ' ']).to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_lose_their_type_arguments() {
        for (name, brief) in [
            (
                "std::map<std::string, std::vector<int, std::allocator<int> > >::operator[]",
                "std::map::operator[]",
            ),
            ("std::operator<< <char, std::char_traits<char>, std::allocator<char> >", "std::operator<<"),
            (
                "std::__shared_ptr_access<Node, (__gnu_cxx::_Lock_policy)2>::operator->",
                "std::__shared_ptr_access::operator->",
            ),
            (
                "<alloc::vec::Vec<T, A> as core::iter::Extend<fn(u8) -> u8>>::extend",
                "alloc::vec::Vec::extend",
            ),
            ("core::slice::<impl [T]>::sort_by::<words::main::{closure#0}>", "core::slice::sort_by"),
            ("a::Short<int>::f", "a::Short<int>::f"),
            (
                "a_function_with_a_long_name.<locals>.<genexpr>",
                "a_function_with_a_long_name.<locals>.<genexpr>",
            ),
        ] {
            assert_eq!(function_name(name, 80), brief);
        }
    }

    #[test]
    fn the_method_is_the_last_to_go() {
        assert_eq!(function_name("one::two::three::Four<five::Six>::method", 16), "…Four::method");
        assert_eq!(function_name("one::two::three::method::{{closure}}", 14), "…method::{{cl…");
        assert_eq!(function_name("StochasticMux._next_sample_index", 20), "…_next_sample_index");
    }

    #[test]
    fn overloads_stay_apart() {
        let name = "shop::Store<int>::put(std::__cxx11::basic_string<char, std::char_traits<char> > const&, int) const";
        assert_eq!(function_name(name, 60), "shop::Store<int>::put(string const&, int) const");
        assert_eq!(function_name("warehouse::Store::put(shop::Row)", 24), "…Store::put(shop::Row)");
        assert_eq!(function_name("warehouse::Less::operator()", 19), "…Less::operator()");
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_name_fits(name in "(<|>|\\(|\\)|::|\\.| as |operator<|é|日|a){0,60}", width in 1usize..60) {
            proptest::prop_assert!(function_name(&name, width).width() <= width);
        }
    }
}

//! Names a request by its route, or by its path without the ids.

use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::model::{LabelId, REQUEST};
use tare_wire::python::requests::{Fact, Noted};

use crate::outbox::{Outbox, Quota};

/// Anyone can make up paths, and must not crowd out the routes.
const ROUTES: Quota = Quota { key: REQUEST, of: "routes", most: 2048 };
const PATHS: Quota = Quota { key: REQUEST, of: "paths", most: 256 };
const ID: &str = "*";

/// Of one process.
#[derive(Default)]
pub struct Names {
    /// By the text that the framework has.
    routes: FxHashMap<String, String>,
    /// The labels that were given for want of a route, each with its method and path.
    unrouted: FxHashMap<LabelId, (String, String)>,
    /// Routes that ASGI applications have below a prefix.
    mounted: FxHashSet<String>,
}

impl Names {
    pub fn label(&mut self, notes: Noted, outbox: &mut Outbox) -> Option<LabelId> {
        let text = |fact| notes.get(fact).map(String::from_utf8_lossy);
        let Some(method) = text(Fact::Method) else {
            return Some(outbox.label_within(ROUTES, format!("task {}", text(Fact::Job)?)));
        };
        // What is read from outside may have been freed meanwhile, and be any other text by now.
        let is_method = |method: &str| {
            (3..=16).contains(&method.len()) && method.bytes().all(|it| it.is_ascii_uppercase())
        };
        let path = text(Fact::Path)
            .filter(|path| is_method(&method) && (path.starts_with('/') || path.is_empty()))?;
        let route = match (text(Fact::Route), text(Fact::RouteEnd)) {
            (Some(declared), _) => self.whole(&declared, &path, outbox),
            (_, Some(end)) => self.with_prefix(&end, &path, outbox),
            _ => None,
        };
        // Middleware runs before any route has matched.
        if let Some(route) = route.or_else(|| self.likeliest(&path)) {
            return Some(outbox.label_within(ROUTES, format!("{method} {route}")));
        }
        let path = without_ids(&path);
        let label = outbox.label_within(PATHS, format!("{method} {path}"));
        if !outbox.is_other(label) {
            self.unrouted.entry(label).or_insert((method.into_owned(), path));
        }
        Some(label)
    }

    fn whole(&mut self, declared: &str, path: &str, outbox: &mut Outbox) -> Option<String> {
        if !self.routes.contains_key(declared) {
            let route = Some(plain(declared)).filter(|route| !takes_any_path(route))?;
            let literal =
                route.find(|letter: char| !letter.is_ascii_alphanumeric() && !"/-_".contains(letter));
            // The last letter may be optional.
            let start = route.get(..literal.unwrap_or(route.len()).saturating_sub(1))?;
            (path.starts_with(start) && self.routes.len() < ROUTES.most).then_some(())?;
            self.learn(&route, outbox);
            self.routes.insert(declared.to_owned(), route);
        }
        self.routes.get(declared).cloned()
    }

    /// Nothing if it is only the prefix, as that of a mount is.
    fn with_prefix(&mut self, end: &str, path: &str, outbox: &mut Outbox) -> Option<String> {
        let start = path.match_indices('/').map(|(at, _)| at).find(|&at| matches(end, &path[at..]))?;
        let route = format!("{}{end}", if start == 0 { String::new() } else { without_ids(&path[..start]) });
        if self.mounted.len() < ROUTES.most && self.mounted.insert(route.clone()) {
            self.learn(&route, outbox);
        }
        Some(route)
    }

    fn learn(&mut self, route: &str, outbox: &mut Outbox) {
        for (label, (method, _)) in self.unrouted.extract_if(|_, (_, path)| matches(route, path)) {
            outbox.rename(label, format!("{method} {route}"));
        }
    }

    fn likeliest(&self, path: &str) -> Option<String> {
        let routes = self.routes.values().chain(&self.mounted).filter(|route| matches(route, path));
        let literal = |route: &&String| route.split('/').filter(|part| !is_variable(part)).count();
        routes.max_by_key(|route| (literal(route), *route)).cloned()
    }
}

/// Django's routes lack the first slash, and its regular expressions keep only the names of their groups.
fn plain(declared: &str) -> String {
    let (mut route, mut rest) = (String::new(), declared.trim_start_matches('^').trim_end_matches('$'));
    while let Some((before, group)) = rest.split_once("(?P<") {
        let mut depth = 1;
        let closes = |&(at, letter): &(usize, char)| {
            let is_escaped = group[..at].ends_with('\\');
            depth += if is_escaped { 0 } else { i32::from(letter == '(') - i32::from(letter == ')') };
            depth == 0
        };
        let Some(((end, _), (name, _))) = group.char_indices().find(closes).zip(group.split_once('>')) else {
            break;
        };
        route += &format!("{before}<{name}>");
        rest = &group[end + 1..];
    }
    let route = (route + rest.trim_end_matches("\\Z")).replace("\\.", ".").replace("\\-", "-");
    if route.starts_with('/') { route } else { format!("/{route}") }
}

/// Whether it has a group without a name that spans segments. All of a Wagtail site's pages have one such route.
fn takes_any_path(route: &str) -> bool {
    route.replace("[^/", "[^").split('/').any(|part| part.matches('(').count() != part.matches(')').count())
}

fn is_variable(part: &str) -> bool {
    part.contains(['<', '{', '(', '[', '\\', '*'])
}

fn matches(route: &str, path: &str) -> bool {
    let (route, path) = route.strip_suffix("/?").map_or((route, path), |it| (it, path.trim_end_matches('/')));
    let mut segments = path.split('/');
    for part in route.replace("[^/", "[^").split('/') {
        let Some(segment) = segments.next() else { return false };
        if part.contains("<path:") || part.contains(":path}") {
            return true;
        }
        let is_number = || segment == ID || segment.bytes().all(|it| it.is_ascii_digit());
        let wants_number = part.starts_with("<int:") && part.ends_with('>') || part.ends_with(":int}");
        let fills = is_variable(part) && !segment.is_empty() && (!wants_number || is_number());
        if part != segment && !fills {
            return false;
        }
    }
    segments.next().is_none()
}

fn without_ids(path: &str) -> String {
    let is_id = |segment: &str| {
        let digits = segment.bytes().filter(u8::is_ascii_digit).count();
        let capitals = segment.bytes().filter(u8::is_ascii_uppercase).count();
        segment.starts_with(|letter: char| letter.is_ascii_digit())
            || digits >= 3
            || segment.len() >= 8 && (digits >= 2 || capitals >= 4)
            || segment.len() >= 32
            || segment.contains(|letter: char| "@=;?&%:".contains(letter) || letter.is_control())
    };
    // WSGI has each byte of a path as a letter.
    let bytes: Option<Vec<u8>> = path.chars().map(|letter| letter.try_into().ok()).collect();
    let path = bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_else(|| path.to_owned());
    let segments: Vec<_> = path.split('/').map(|segment| if is_id(segment) { ID } else { segment }).collect();
    if path.is_empty() { "/".into() } else { segments.join("/") }
}

#[cfg(test)]
mod tests {
    use tare_core::model::OTHER_VALUES;
    use tare_wire::python::requests::Notes;

    use super::*;
    use crate::event::Event;

    /// The name that each request has in the end.
    fn names(requests: impl IntoIterator<Item = (String, Option<(Fact, &'static str)>)>) -> Vec<String> {
        let (sender, batches) = std::sync::mpsc::sync_channel(1 << 10);
        let (mut names, mut outbox) = (Names::default(), Outbox::new(sender, false));
        let label = |(path, route): (String, Option<(Fact, &str)>)| {
            let mut notes = Notes::default();
            [(Fact::Method, "GET"), (Fact::Path, &path)]
                .into_iter()
                .chain(route)
                .for_each(|(fact, text)| _ = notes.put(fact, text.bytes()));
            names.label(Noted(notes.bytes()), &mut outbox).unwrap()
        };
        let labels: Vec<_> = requests.into_iter().map(label).collect();
        outbox.close();
        let mut table = Vec::new();
        for event in batches.try_iter().flatten() {
            match event {
                Event::Label(label) => table.push(label.name),
                Event::Renamed(label, name) => table[label as usize] = name,
                _ => unreachable!(),
            }
        }
        labels.into_iter().map(|label| table[label as usize].clone()).collect()
    }

    fn name(path: &str, route: Option<(Fact, &'static str)>) -> String {
        names([(path.to_owned(), route)]).remove(0)
    }

    #[test]
    fn a_path_loses_its_ids() {
        let path = "/api/v2/users/4711/ann@example.org/123e4567-e89b-12d3-a456-426614174000/xKfQwErT/oauth2/gr\u{c3}\u{b6}\u{c3}\u{9f}e";
        assert_eq!(name(path, None), "GET /api/v2/users/*/*/*/*/oauth2/größe");
    }

    #[test]
    fn a_route_is_shown_as_it_was_declared() {
        let route = |declared| Some((Fact::Route, declared));
        assert_eq!(name("/orders/7", route("orders/<int:number>")), "GET /orders/<int:number>");
        assert_eq!(
            name("/a/7.json", route(r"^a/(?P<pk>[^/.]+)\.(?P<format>(json|x\)))$")),
            "GET /a/<pk>.<format>"
        );
        assert_eq!(name("/orders/7", route("text of another object")), "GET /orders/*");
        assert_eq!(name("/v1/7/items/a", Some((Fact::RouteEnd, "/items/{name}"))), "GET /v1/*/items/{name}");
        assert_eq!(name("/static/a.css", Some((Fact::RouteEnd, "/static"))), "GET /static/a.css");
    }

    #[test]
    fn time_before_routing_goes_to_the_route() {
        let requests =
            [("/users/ann", None), ("/users/bob", Some("/users/<name>")), ("/users/new", Some("/users/new"))];
        let requests =
            requests.into_iter().chain([("/users/eve", None), ("/users/new", None), ("/nowhere", None)]);
        assert_eq!(
            names(requests.map(|(path, route)| (path.to_owned(), route.map(|it| (Fact::Route, it))))),
            ["<name>", "<name>", "new", "<name>", "new"]
                .map(|end| format!("GET /users/{end}"))
                .into_iter()
                .chain(["GET /nowhere".into()])
                .collect::<Vec<_>>()
        );
    }

    #[test]
    fn a_route_that_takes_any_path_is_none() {
        assert_eq!(name("/a/b/7/", Some((Fact::Route, r"^((?:\w+/)*)$"))), "GET /a/b/*/");
        let routes = [None, Some((Fact::Route, "^a/([^/]+)/?$")), None];
        assert_eq!(names(routes.map(|route| ("/a/b/".to_owned(), route))), ["GET /a/([^/]+)/?"; 3]);
    }

    #[test]
    fn endless_paths_end_in_one_row_and_leave_room_for_routes() {
        let word = |number: u32| {
            number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect::<String>()
        };
        let paths = (0..100_000).map(|number| (format!("/{}", word(number)), None));
        let names = names(paths.chain([("/last/7".into(), Some((Fact::Route, "/last/<id>")))]));
        assert_eq!(FxHashSet::from_iter(&names).len(), PATHS.most + 2);
        assert_eq!(names[99_999..], [OTHER_VALUES, "GET /last/<id>"]);
    }
}
